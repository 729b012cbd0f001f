/* Tells a collection which modules and stacks the probes refer to. */
#include "breakpoints/probes_state.h"

#include "base/each.h"
#include "symbolize/unwind/stacks.h"

/* A lock may be held for longer than the code that took it is loaded. */
static void mark_holds(const ThreadProbes *thread)
{
    size_t count;
    const HoldEntry *holds = channel_holds(thread, &count);
    for (size_t i = 0; i < count; i++)
        stack_mark(GPOINTER_TO_UINT(
            g_hash_table_lookup(thread->channel->stacks, GSIZE_TO_POINTER(holds[i].site))));
}

static gboolean was_collected(void *hash G_GNUC_UNUSED, void *stack, void *context G_GNUC_UNUSED)
{
    return !stack_exists(GPOINTER_TO_UINT(stack));
}

/* A fork has its parent's sites before its own layout has opened their modules. */
static void mark_channel(const Channel *channel, GHashTable *done)
{
    if (!channel || !g_hash_table_add(done, (gpointer)channel))
        return;
    EACH (const Site, site, channel->probes->map.sites)
        module_mark(site->place.module);
    if (channel->owner)
        EACH_POINTER (const ThreadProbes, thread, channel->threads)
            if (thread->owner)
                mark_holds(thread);
    if (g_hash_table_add(done, channel->stacks)) /* forks share their table */
        g_hash_table_foreach_remove(channel->stacks, was_collected, NULL);
}

void probes_mark_code(void)
{
    g_autoptr(GHashTable) done = g_hash_table_new(NULL, NULL);
    EACH_POINTER (const Family, family, families()) {
        GHashTableIter each;
        g_hash_table_iter_init(&each, family->channels);
        for (gpointer channel; g_hash_table_iter_next(&each, NULL, &channel);)
            mark_channel(channel, done);
        for (const GList *link = family->forks.head; link; link = link->next)
            mark_channel(((const ForkPoint *)link->data)->parent, done);
        mark_channel(family->founder, done);
    }
}
