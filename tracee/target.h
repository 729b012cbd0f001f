/* One address space, live or dumped. Everything read from it may be garbage. */
#pragma once

#include "base/address.h"

#include <glib.h>
#include <sys/types.h>

typedef struct {
    Address start, end;
    uint64_t offset;
    dev_t device; /* with the inode, 0 in a core */
    ino_t inode;
    bool readable, writable, executable, shared;
    bool deleted;
    /* Without " (deleted)"; "" if anonymous; "[vdso]" and the like. It lasts as long as its list
     * of mappings, in which equal paths are one pointer. */
    const char *path;
} Mapping;

/* What is stored there reaches a file. Shared anonymous memory is listed as /dev/zero. */
static inline bool mapping_is_shared_file(const Mapping *mapping)
{
    return mapping->shared && !g_str_equal(mapping->path, "/dev/zero");
}

typedef struct Target Target;

typedef struct {
    size_t (*read)(Target *target, Address from, void *to, size_t size);
    void (*list_mappings)(Target *target, GArray *mappings);
    int (*open_file)(Target *target, const Mapping *mapping);
    uint64_t (*auxv)(Target *target, uint64_t type);
    void (*free)(Target *target);
} TargetOps;

struct Target {
    const TargetOps *ops;
    pid_t pid;
    bool live;
    GArray *mappings; /* a cache; NULL until asked for */
};

void target_free(Target *target);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Target, target_free)

/* Returns how many leading bytes could be read. */
size_t target_read_some(Target *target, Address from, void *to, size_t size);
bool target_read(Target *target, Address from, void *to, size_t size);
/* These give 0 for unreadable memory. */
uint32_t target_read_u32(Target *target, Address from);
uint64_t target_read_u64(Target *target, Address from);

/* Sorted by address; valid until target_refresh_mappings(). */
const GArray *target_mappings(Target *target);
const Mapping *target_mapping_at(Target *target, Address address);
/* Keeps the old list if the process is gone. */
void target_refresh_mappings(Target *target);

/* A descriptor for the very file that is mapped, or -1. */
int target_open_file(Target *target, const Mapping *mapping);
/* An AT_* value, or 0. */
uint64_t target_auxv(Target *target, uint64_t type);
uint64_t target_page_size(Target *target);
