/* These functions find what a thread did to memory just before a watchpoint stopped it. */
#pragma once

#include "symbolize/elf/module.h"
#include "tracee/target.h"

/* The last few instructions that always run in a row up to the one with this last byte, itself
 * included; empty if there is no such one. This decodes the whole function, so keep the result. */
Extent trapped_lead_up(Place last_byte);

/* What the last of them did, for a thread that is stopped just after it; false if nothing. */
bool trapped_access(Module *module, Extent lead_up, Target *target, const MachineState *after,
                    MemoryUse *use);
