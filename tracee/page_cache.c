#include "tracee/page_cache.h"

#include <string.h>

void page_cache_init(PageCache *cache, Target *target)
{
    cache->target = target;
    memset(cache->numbers, 0, sizeof cache->numbers);
}

const void *page_cache_bytes(PageCache *cache, Address address, size_t size)
{
    const uint64_t number = address_value(address) / PAGE_BYTES;
    const size_t within = address_value(address) % PAGE_BYTES, slot = number % CACHED_PAGES;
    if (number == 0 || within + size > PAGE_BYTES)
        return NULL;
    if (cache->numbers[slot] != number) {
        const bool read = target_read(cache->target, address_add(address, -(int64_t)within),
                                      cache->pages[slot], PAGE_BYTES);
        cache->numbers[slot] = read ? number : 0;
    }
    return cache->numbers[slot] ? cache->pages[slot] + within : NULL;
}

bool page_cache_word(PageCache *cache, uint64_t address, uint64_t *word)
{
    const void *cached = page_cache_bytes(cache, address_of(address), sizeof *word);
    return cached ? memcpy(word, cached, sizeof *word) != NULL
                  : target_read(cache->target, address_of(address), word, sizeof *word);
}
