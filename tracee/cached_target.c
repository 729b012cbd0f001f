#include "tracee/cached_target.h"

#include "arch/arch.h"

#include <string.h>

enum { MOST_PAGES = 4096 };

typedef struct {
    Target target;
    Target *source;
    GHashTable *pages; /* address -> CachedPage */
} CachedTarget;

typedef struct {
    size_t readable;
    uint8_t bytes[PAGE_BYTES];
} CachedPage;

static const CachedPage *page_at(CachedTarget *cache, Address start)
{
    CachedPage *page = g_hash_table_lookup(cache->pages, start);
    if (page)
        return page;
    if (g_hash_table_size(cache->pages) == MOST_PAGES)
        g_hash_table_remove_all(cache->pages);
    page = g_new(CachedPage, 1);
    page->readable = target_read_some(cache->source, start, page->bytes, PAGE_BYTES);
    g_hash_table_insert(cache->pages, (gpointer)start, page);
    return page;
}

static size_t read_cached(Target *target, Address from, void *to, size_t size)
{
    size_t done = 0;
    while (done < size) {
        const uint64_t at = address_value(from) + done, offset = at % PAGE_BYTES;
        const CachedPage *page = page_at((CachedTarget *)target, address_of(at - offset));
        if (offset >= page->readable)
            break;
        const size_t part = MIN(size - done, page->readable - offset);
        memcpy((uint8_t *)to + done, page->bytes + offset, part);
        done += part;
    }
    return done;
}

static void copy_mappings(Target *target, GArray *mappings)
{
    const GArray *original = target_mappings(((CachedTarget *)target)->source);
    g_array_append_vals(mappings, original->data, original->len);
}

static void free_cache(Target *target)
{
    g_hash_table_unref(((CachedTarget *)target)->pages);
    g_free(target);
}

Target *cached_target_new(Target *source)
{
    static const TargetOps ops = {read_cached, copy_mappings, .free = free_cache};
    CachedTarget *cache = g_new(CachedTarget, 1);
    *cache = (CachedTarget){{&ops, source->pid, source->live, NULL},
                            source,
                            g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    return &cache->target;
}
