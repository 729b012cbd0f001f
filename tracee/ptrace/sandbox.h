/* Runs a target's code on a copy of its memory, in a helper process where no system call of that
 * code ever executes. The helper has no capability, descriptor or shared mapping, and gets pages as
 * it touches them. The target is only read, and may be hostile. */
#pragma once

#include "arch/arch.h"
#include "tracee/target.h"

typedef struct Sandbox Sandbox;

/* Mappings of the file at `blank_path` are zeros in the copy. NULL if no helper can be traced. */
Sandbox *sandbox_new(Target *source, const char *blank_path);
void sandbox_free(Sandbox *sandbox);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sandbox, sandbox_free)

/* Undoes all changes to the copy, and renews the allowance of time. */
void sandbox_reset(Sandbox *sandbox);
/* Runs until the code makes a system call, which it then leaves to the caller to answer. Fails if
 * it crashes first, or uses up its time or its pages. */
bool sandbox_run_to_call(Sandbox *sandbox, MachineState *machine);

bool sandbox_read(Sandbox *sandbox, Address from, void *to, size_t size);
bool sandbox_write(Sandbox *sandbox, Address to, const void *from, size_t size);
/* Zeroed memory that the target does not have; NULL if there is no more. */
Address sandbox_allocate(Sandbox *sandbox, uint64_t size);
/* The address in the copy of a function that returns 0. */
Address sandbox_idle_function(const Sandbox *sandbox);
