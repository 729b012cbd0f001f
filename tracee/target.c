#include "tracee/target.h"

#include "arch/arch.h"

#include <elf.h>
#include <stdlib.h>

void target_free(Target *target)
{
    if (!target)
        return;
    g_clear_pointer(&target->mappings, g_array_unref);
    target->ops->free(target);
}

size_t target_read_some(Target *target, Address from, void *to, size_t size)
{
    return target->ops->read(target, from, to, size);
}

bool target_read(Target *target, Address from, void *to, size_t size)
{
    return target_read_some(target, from, to, size) == size;
}

uint32_t target_read_u32(Target *target, Address from)
{
    uint32_t value;
    return target_read(target, from, &value, sizeof value) ? value : 0;
}

uint64_t target_read_u64(Target *target, Address from)
{
    uint64_t value;
    return target_read(target, from, &value, sizeof value) ? value : 0;
}

void target_refresh_mappings(Target *target)
{
    GArray *fresh = g_array_new(false, false, sizeof(Mapping));
    target->ops->list_mappings(target, fresh);
    if (fresh->len == 0 && target->mappings) {
        g_array_unref(fresh);
        return;
    }
    g_clear_pointer(&target->mappings, g_array_unref);
    target->mappings = fresh;
}

const GArray *target_mappings(Target *target)
{
    if (!target->mappings)
        target_refresh_mappings(target);
    return target->mappings;
}

static int compare_to_mapping(const void *key, const void *element)
{
    const Address address = *(const Address *)key;
    const Mapping *mapping = element;
    return address < mapping->start ? -1 : address >= mapping->end;
}

const Mapping *target_mapping_at(Target *target, Address address)
{
    const GArray *mappings = target_mappings(target);
    if (mappings->len == 0)
        return NULL;
    return bsearch(&address, mappings->data, mappings->len, sizeof(Mapping), compare_to_mapping);
}

int target_open_file(Target *target, const Mapping *mapping)
{
    return target->ops->open_file(target, mapping);
}

uint64_t target_auxv(Target *target, uint64_t type)
{
    return target->ops->auxv(target, type);
}

uint64_t target_page_size(Target *target)
{
    const uint64_t stated = LARGEST_PAGE_BYTES > PAGE_BYTES ? target_auxv(target, AT_PAGESZ) : 0;
    return CLAMP(stated, PAGE_BYTES, LARGEST_PAGE_BYTES);
}
