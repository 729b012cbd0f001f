/* The two containers that hold the order graph's records. GLib's hash table takes three cache
 * misses for a look-up where an Index takes one, and a large graph's time is all cache misses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Records of one size, known by numbers from 1. Record 0 exists, and is all zero at first. */
typedef struct {
    void *items;
    size_t item_size, mapped;
    uint32_t end;   /* above every number that was ever given out */
    uint32_t used;  /* how many are out now */
    uint32_t spare; /* the first free record, which starts with the number of the next */
} Pool;

Pool pool_new(size_t item_size);
void pool_clear(Pool *pool);
/* The record holds garbage, and the others may have moved. */
uint32_t pool_take(Pool *pool);
/* Overwrites the record's first four bytes. */
void pool_give(Pool *pool, uint32_t number);
/* Gives the system the memory above the last record in use. It takes time for every record. */
void pool_trim(Pool *pool);

typedef struct {
    uint32_t hash, number;
} IndexSlot;

/* Finds the numbers of records by a hash of their keys. All zero is an empty one. */
typedef struct {
    IndexSlot *slots;
    uint32_t size, used;
} Index;

/* The most that an entry costs, which is while a full table is copied to one of twice the size. */
enum { INDEX_ENTRY_BYTES = 4 * sizeof(IndexSlot) };

static inline uint32_t index_hash(uint64_t key)
{
    key *= 0x9e3779b97f4a7c15;
    return (uint32_t)((key ^ key >> 32) * 0x9e3779b97f4a7c15 >> 32);
}

/* Slots are in the order of their hashes, so growing reads and writes them in sequence. */
static inline uint32_t index_home(const Index *index, uint32_t hash)
{
    return (uint32_t)((uint64_t)hash * index->size >> 32);
}

/* The next record with this hash at or after `*slot`, or 0. */
static inline uint32_t index_next(const Index *index, uint32_t hash, uint32_t *slot)
{
    while (index->size) {
        const IndexSlot found = index->slots[(*slot)++ & (index->size - 1)];
        if (!found.number || found.hash == hash)
            return found.number;
    }
    return 0;
}

/* The caller compares each record's key with the one that it wants. */
#define EACH_WITH_HASH(index, number, hash)                                                        \
    for (uint32_t number##_slot = index_home(index, hash), number;                                 \
         ((number) = index_next(index, hash, &number##_slot));)

void index_add(Index *index, uint32_t hash, uint32_t number);
/* The entry must be there. */
void index_remove(Index *index, uint32_t hash, uint32_t number);
/* Shrinks one that is nearly empty. */
void index_trim(Index *index);
void index_clear(Index *index);
