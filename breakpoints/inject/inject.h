/* Maps and unmaps the recorder's memory in a target, by borrowing one of its threads. */
#pragma once

#include "breakpoints/channel/arena.h"
#include "symbolize/elf/layout.h"
#include "tracee/ptrace/remote.h"

typedef struct {
    Layout *layout;
    unsigned trace_options;
    Stop *stop; /* a thread that is stopped already; if NULL, one that will not notice is paused */
} Injector;

/* Whether these map anything is up to the target's limits and seccomp filter; NULL if not. */
/* An image without roots is not mapped below its name. */
Address inject_code(const Injector *injector, Address near, size_t size, bool with_roots);
Address inject_arena(const Injector *injector, Arena *arena, Address name, size_t size);

/* What inject_at_exec() has mapped. Without a view there is no arena, but there may be code. */
typedef struct {
    Address code, view; /* the view has FIRST_VIEW bytes */
    Arena *arena;
} ExecMappings;

/* Both of the above at a fraction of the cost, if the new program can open a file of ours. */
ExecMappings inject_at_exec(const Injector *injector, const ProcStatus *status, Address near,
                            size_t code_size);

/* Unmaps every view of every arena, an earlier dlwatch's too. */
void inject_remove_arenas(const Injector *injector);

/* Unused bytes after a module's code, less those kept for making calls. */
Extent inject_spare_code(const Module *module);
