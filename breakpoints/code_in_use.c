/* Tells a collection which modules and stacks the probes refer to. */
#include "breakpoints/probes_state.h"

#include "base/each.h"
#include "symbolize/unwind/stacks.h"

/* A lock may be held for longer than the code that took it is loaded. */
static void mark_holds(const ThreadProbes *track)
{
    size_t count;
    const HoldEntry *holds = track_holds(track, &count);
    for (size_t i = 0; i < count; i++)
        stack_mark(GPOINTER_TO_UINT(
            g_hash_table_lookup(track->channel->stacks, GSIZE_TO_POINTER(holds[i].site))));
}

static gboolean was_collected(void *hash G_GNUC_UNUSED, void *stack, void *context G_GNUC_UNUSED)
{
    return !stack_exists(GPOINTER_TO_UINT(stack));
}

void probes_mark_code(void)
{
    g_autoptr(GHashTable) pruned = g_hash_table_new(NULL, NULL); /* forks share their table */
    EACH_POINTER (const Arena, arena, arenas()) {
        EACH_POINTER (const Channel, channel, arena->channels) {
            /* A fork has its parent's sites before its own layout has opened their modules. */
            EACH (const Site, site, channel->probes->map.sites)
                module_mark(site->place.module);
            EACH_POINTER (const ThreadProbes, track, channel->tracks)
                mark_holds(track);
            if (g_hash_table_add(pruned, channel->stacks))
                g_hash_table_foreach_remove(channel->stacks, was_collected, NULL);
        }
    }
}
