/* An instruction such as mov (%rax,%rdi,4),%eax overwrites what its address was computed from.
 * The instructions just before it can often compute that again. */
#pragma once

#include "arch/arch.h"
#include "symbolize/elf/module.h"
#include "tracee/target.h"

/* The last few instructions that always run in a row up to this one, itself included. This decodes
 * the whole function. */
Extent lost_address_lead_up(Module *module, Extent function, uint64_t instruction);

/* The address that the last of them used, for a thread that is stopped just after it; or NULL. */
Address lost_address_find(Module *module, Extent extent, Target *target, const MachineState *after);
