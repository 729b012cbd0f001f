#include "analysis/order_tables.h"

#include <errno.h>
#include <glib.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE = 4096, HUGE_PAGE = 2 << 20, FIRST_SLOTS = 16 };

/* LeakSanitizer looks for pointers in a mapping only if it is told to. Without it these are NULL.
 */
__attribute__((weak)) void __lsan_register_root_region(const void *start, size_t size);
__attribute__((weak)) void __lsan_unregister_root_region(const void *start, size_t size);

static void show_to_leak_check(const Pool *pool)
{
    if (__lsan_register_root_region)
        __lsan_register_root_region(pool->items, pool->mapped);
}

static void hide_from_leak_check(const Pool *pool)
{
    if (__lsan_unregister_root_region)
        __lsan_unregister_root_region(pool->items, pool->mapped);
}

static void *checked(void *mapping, size_t size)
{
    if (mapping == MAP_FAILED)
        g_error("cannot map %zu bytes of lock history: %s", size, g_strerror(errno));
    /* Records are reached in no order, so a large table would miss the TLB at nearly every one. */
    if (size >= HUGE_PAGE)
        madvise(mapping, size, MADV_HUGEPAGE);
    return mapping;
}

static void *map_zeros(size_t size)
{
    return checked(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                   size);
}

/* A mapping grows without a copy, and costs nothing beyond the last record. It is copied just once,
 * to move the oldest records onto a huge page. */
static void pool_resize(Pool *pool, size_t size)
{
    void *old = pool->items;
    hide_from_leak_check(pool);
    if (pool->mapped < size && size == HUGE_PAGE) {
        pool->items = memcpy(map_zeros(size), old, pool->mapped);
        munmap(old, pool->mapped);
    } else {
        pool->items = checked(mremap(old, pool->mapped, size, MREMAP_MAYMOVE), size);
    }
    pool->mapped = size;
    show_to_leak_check(pool);
}

Pool pool_new(size_t item_size)
{
    const Pool pool = {.items = map_zeros(PAGE), .item_size = item_size, .mapped = PAGE, .end = 1};
    show_to_leak_check(&pool);
    return pool;
}

void pool_clear(Pool *pool)
{
    hide_from_leak_check(pool);
    munmap(pool->items, pool->mapped);
}

static void *item_at(const Pool *pool, uint32_t number)
{
    return (char *)pool->items + number * pool->item_size;
}

uint32_t pool_take(Pool *pool)
{
    const uint32_t number = pool->spare;
    pool->used++;
    if (number) {
        memcpy(&pool->spare, item_at(pool, number), sizeof pool->spare);
        return number;
    }
    if ((pool->end + 1) * pool->item_size > pool->mapped)
        pool_resize(pool, pool->mapped * 2);
    return pool->end++;
}

void pool_give(Pool *pool, uint32_t number)
{
    memcpy(item_at(pool, number), &pool->spare, sizeof pool->spare);
    pool->spare = number;
    pool->used--;
}

void pool_trim(Pool *pool)
{
    g_autofree bool *is_spare = g_new0(bool, pool->end);
    for (uint32_t number = pool->spare; number;
         memcpy(&number, item_at(pool, number), sizeof number))
        is_spare[number] = true;
    while (is_spare[pool->end - 1])
        pool->end--;
    /* The lowest numbers are given out first, so that the next trim can go further. */
    pool->spare = 0;
    pool->used = pool->end - 1;
    for (uint32_t number = pool->end - 1; number > 0; number--)
        if (is_spare[number])
            pool_give(pool, number);
    size_t size = PAGE;
    while (size < pool->end * pool->item_size)
        size *= 2;
    pool_resize(pool, size);
}

static void place(Index *index, IndexSlot entry)
{
    uint32_t slot = index_home(index, entry.hash);
    while (index->slots[slot].number)
        slot = (slot + 1) & (index->size - 1);
    index->slots[slot] = entry;
}

static bool is_mapped(const Index *index)
{
    return index->size * sizeof(IndexSlot) >= HUGE_PAGE;
}

static void resize(Index *index, uint32_t size)
{
    Index old = *index;
    index->size = MAX(size, FIRST_SLOTS);
    index->slots = is_mapped(index) ? map_zeros(index->size * sizeof(IndexSlot))
                                    : g_new0(IndexSlot, index->size);
    for (uint32_t slot = 0; slot < old.size; slot++)
        if (old.slots[slot].number)
            place(index, old.slots[slot]);
    index_clear(&old);
}

void index_add(Index *index, uint32_t hash, uint32_t number)
{
    if (++index->used > index->size / 4 * 3)
        resize(index, index->size * 2);
    place(index, (IndexSlot){hash, number});
}

void index_remove(Index *index, uint32_t hash, uint32_t number)
{
    const uint32_t mask = index->size - 1;
    uint32_t gap = index_home(index, hash);
    while (index->slots[gap].number != number)
        gap = (gap + 1) & mask;
    /* Later entries move back, unless that would put them before their home. */
    for (uint32_t slot = (gap + 1) & mask; index->slots[slot].number; slot = (slot + 1) & mask) {
        if (((slot - index_home(index, index->slots[slot].hash)) & mask) >= ((slot - gap) & mask)) {
            index->slots[gap] = index->slots[slot];
            gap = slot;
        }
    }
    index->slots[gap].number = 0;
    index->used--;
}

void index_trim(Index *index)
{
    if (index->used < index->size / 8)
        resize(index, 2U << g_bit_storage(index->used));
}

void index_clear(Index *index)
{
    if (is_mapped(index))
        munmap(index->slots, index->size * sizeof(IndexSlot));
    else
        g_free(index->slots);
    *index = (Index){0};
}
