/* A copy of the few pages of a target that one unwinding reads. */
#pragma once

#include "arch/arch.h"
#include "tracee/target.h"

enum { CACHED_PAGES = 16 };

typedef struct {
    Target *target;
    uint64_t numbers[CACHED_PAGES]; /* 0: empty */
    uint8_t pages[CACHED_PAGES][PAGE_BYTES];
} PageCache;

void page_cache_init(PageCache *cache, Target *target);
bool page_cache_word(PageCache *cache, uint64_t address, uint64_t *word);
/* NULL if they are unreadable or cross a page. Valid until the next call. */
const void *page_cache_bytes(PageCache *cache, Address address, size_t size);
