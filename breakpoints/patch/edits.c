#include "breakpoints/patch/edits.h"

#include "tracee/live.h"

#include <string.h>

GArray *edits_new(void)
{
    return g_array_sized_new(false, false, sizeof(Edit), SLOTS);
}

static gint compare_edits(gconstpointer a, gconstpointer b)
{
    const Address first = ((const Edit *)a)->at, second = ((const Edit *)b)->at;
    return (first > second) - (first < second);
}

static uint64_t page_of(Address address)
{
    return address_value(address) / PAGE_BYTES;
}

static bool apply_run(const Edit *first, const Edit *last, Target *target)
{
    if (first == last)
        return live_write(target, first->at, first->bytes, first->size);
    const size_t size = address_value(last->at) + last->size - address_value(first->at);
    g_autofree uint8_t *bytes = g_malloc(size);
    if (!target_read(target, first->at, bytes, size))
        return false;
    for (const Edit *edit = first; edit <= last; edit++)
        memcpy(bytes + (address_value(edit->at) - address_value(first->at)), edit->bytes,
               edit->size);
    return live_write(target, first->at, bytes, size);
}

bool edits_apply(GArray *edits, Target *target)
{
    g_array_sort(edits, compare_edits);
    const Edit *all = (const Edit *)(void *)edits->data;
    bool applied = true;
    for (guint first = 0, next = 1; first < edits->len; next++) {
        /* A page without an edit stays shared with its file. */
        if (next < edits->len && page_of(all[next].at) <= page_of(all[next - 1].at) + 1)
            continue;
        applied &= apply_run(&all[first], &all[next - 1], target);
        first = next;
    }
    return applied;
}
