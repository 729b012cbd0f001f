/* A Dump is what a core file itself says, before any file that it names is consulted. */
#pragma once

#include "tracee/core/core.h"

typedef struct {
    Address start;
    uint64_t size;
    uint64_t position, dumped; /* where its leading bytes are in the core, and how many */
    uint32_t flags;            /* PF_* */
} DumpSegment;

typedef struct {
    int fd;
    pid_t pid;
    GArray *segments; /* of DumpSegment, sorted and disjoint */
    GArray *files;    /* of Mapping, sorted and disjoint, without permissions */
    GArray *auxv;     /* of Elf64_auxv_t */
} Dump;

/* Also fills the core's threads, name and command line. Close the dump even after an error. */
Error *dump_open(const char *path, Dump *dump, Core *core);
void dump_close(Dump *dump);

const DumpSegment *dump_segment_at(const Dump *dump, Address address);
/* Reads from one segment; returns how many leading bytes the dump holds. */
size_t dump_read(const Dump *dump, Address from, void *to, size_t size);
uint64_t dump_auxv(const Dump *dump, uint64_t type);
