#include "breakpoints/channel/family.h"

#include "breakpoints/channel/channel.h"

/* A child that only exits never says so, and nor does a pthread_create that fails. */
enum { FORKS_KEPT = 2048, CREATES_PER_PURGE = 1 << 16 };

const GPtrArray *families(void)
{
    static GPtrArray *all;
    if (!all)
        all = g_ptr_array_new();
    return all;
}

Family *family_new(Arena *arena, const ProbeHandlers *handlers)
{
    Family *family = g_new(Family, 1);
    *family = (Family){
        arena,
        handlers,
        g_hash_table_new(NULL, NULL),
        .threads = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .unread = g_ptr_array_new(),
        .unborn = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)handlers->drop_origin),
        .wakeups_seen = arena->header->wakeups,
    };
    g_ptr_array_add((GPtrArray *)families(), family);
    return family;
}

static void free_family(Family *family)
{
    while (family->forks.length > 0)
        family_free_fork(family, g_queue_pop_head(&family->forks));
    g_clear_pointer(&family->founder, channel_unref);
    g_hash_table_unref(family->channels);
    g_hash_table_unref(family->threads);
    g_hash_table_unref(family->unborn);
    g_ptr_array_unref(family->unread);
    arena_free(family->arena);
    g_free(family);
}

void families_collect(bool even_if_mapped)
{
    GPtrArray *all = (GPtrArray *)families();
    for (guint i = all->len; i-- > 0;) {
        const Family *family = g_ptr_array_index(all, i);
        if (g_hash_table_size(family->channels) == 0 &&
            (even_if_mapped || !arena_is_mapped(family->arena)))
            free_family(g_ptr_array_steal_index_fast(all, i));
    }
}

static gboolean is_before(gpointer ticket, gpointer origin G_GNUC_UNUSED, gpointer limit)
{
    return GPOINTER_TO_SIZE(ticket) < GPOINTER_TO_SIZE(limit);
}

void family_expect_thread(Family *family, uint64_t ticket, ThreadHistory *origin)
{
    if (++family->creates % CREATES_PER_PURGE == 0) {
        g_hash_table_foreach_remove(family->unborn, is_before, GSIZE_TO_POINTER(family->purged_at));
        family->purged_at = ticket;
    }
    g_hash_table_insert(family->unborn, GSIZE_TO_POINTER(ticket), origin);
}

ThreadHistory *family_take_thread(Family *family, uint64_t ticket)
{
    gpointer origin = NULL;
    g_hash_table_steal_extended(family->unborn, GSIZE_TO_POINTER(ticket), NULL, &origin);
    return origin;
}

/* Other threads may have raised the count while this one was forking, but it cannot have. */
ForkPoint *family_take_fork(Family *family, uint32_t channel, Address handle, uint32_t forks)
{
    GList *latest = NULL;
    for (GList *link = family->forks.tail; link; link = link->prev) {
        const ForkPoint *fork = link->data;
        if (fork->parent->id != channel || fork->handle != handle || fork->number > forks)
            continue;
        if (!latest || fork->number > ((const ForkPoint *)latest->data)->number)
            latest = link;
        if (fork->number == forks)
            break;
    }
    ForkPoint *fork = latest ? latest->data : NULL;
    if (latest)
        g_queue_delete_link(&family->forks, latest);
    return fork;
}

ForkPoint *family_claim_fork(Family *family, uint32_t channel, Address handle, uint32_t forks,
                             uint32_t loads)
{
    ForkPoint *fork = family_take_fork(family, channel, handle, forks);
    if (!fork) {
        Channel *parent = g_hash_table_lookup(family->channels, GUINT_TO_POINTER(channel));
        fork = g_new(ForkPoint, 1);
        *fork = (ForkPoint){g_rc_box_acquire(parent ? parent : family->founder), .handle = handle};
    }
    fork->loads = loads;
    fork->has_same_code = fork->parent->id == channel && fork->parent->loads == loads;
    return fork;
}

void family_expect_fork(Family *family, ForkPoint *fork, bool is_unlikely)
{
    (is_unlikely ? g_queue_push_head : g_queue_push_tail)(&family->forks, fork);
    if (family->forks.length > FORKS_KEPT)
        family_free_fork(family, g_queue_pop_head(&family->forks));
}

void family_free_fork(Family *family, ForkPoint *fork)
{
    arena_give(family->arena, fork->holds);
    g_clear_pointer(&fork->origin, family->handlers->drop_origin);
    channel_unref(fork->parent);
    g_free(fork);
}
