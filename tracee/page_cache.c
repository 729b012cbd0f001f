#include "tracee/page_cache.h"

#include <string.h>

void page_cache_init(PageCache *cache, Target *target)
{
    cache->target = target;
    memset(cache->numbers, 0, sizeof cache->numbers);
}

bool page_cache_word(PageCache *cache, uint64_t address, uint64_t *word)
{
    const uint64_t number = address / PAGE_BYTES, within = address % PAGE_BYTES;
    if (number == 0 || within > PAGE_BYTES - sizeof *word)
        return target_read(cache->target, address_of(address), word, sizeof *word);
    const size_t slot = number % CACHED_PAGES;
    if (cache->numbers[slot] != number) {
        cache->numbers[slot] = 0;
        if (!target_read(cache->target, address_of(address - within), cache->pages[slot],
                         PAGE_BYTES))
            return false;
        cache->numbers[slot] = number;
    }
    memcpy(word, cache->pages[slot] + within, sizeof *word);
    return true;
}
