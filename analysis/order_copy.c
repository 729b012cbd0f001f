/* Copies occurrences onto chains of other locks: without a lock that is being removed, or with a
 * fork's locks in place of its parent's. */
#include "analysis/order_store.h"

typedef struct {
    Path path;
    bool lost_gate;
} Copy;

static gpointer path_key(Path path)
{
    return GSIZE_TO_POINTER((uint64_t)path.chain << 32 | path.sites);
}

static bool is_long(const Copier *copier, Path path)
{
    return chain_at(copier->graph, path.chain)->length > LONGEST_SHORT_CHAIN;
}

static Path without_last(const OrderGraph *graph, Path path)
{
    return (Path){chain_at(graph, path.chain)->parent, site_list_at(graph, path.sites)->rest};
}

/* Gives the copy of a path's last lock, unless it is left out. */
static bool copy_last(const Copier *copier, Path path, PathLock *copy, bool *lost_gate)
{
    const Chain last = *chain_at(copier->graph, path.chain);
    *copy = (PathLock){copier->replace(last.lock, copier->context), (LockMode)last.mode, last.tried,
                       site_list_at(copier->graph, path.sites)->site};
    *lost_gate |= !copy->lock && last.mode != MODE_READ;
    return copy->lock != 0;
}

/* Returns how many locks the copy has. */
static size_t copy_short_path(const Copier *copier, Path path, PathLock *locks, bool *lost_gate)
{
    if (!path.chain)
        return 0;
    const size_t count =
        copy_short_path(copier, without_last(copier->graph, path), locks, lost_gate);
    return count + copy_last(copier, path, &locks[count], lost_gate);
}

/* Each prefix of a long path has occurrences of its own, so the copies of prefixes are kept. */
static Copy copy_long_path(Copier *copier, Path path)
{
    if (!copier->copied)
        copier->copied = g_hash_table_new_full(hash_word, NULL, NULL, g_free);
    g_autoptr(GArray) pending = g_array_new(false, false, sizeof(Path));
    const Copy *known = NULL;
    for (; is_long(copier, path) && !(known = g_hash_table_lookup(copier->copied, path_key(path)));
         path = without_last(copier->graph, path))
        g_array_append_val(pending, path);
    Copy copy = known ? *known : (Copy){0};
    PathLock locks[LONGEST_SHORT_CHAIN];
    const size_t count = known ? 0 : copy_short_path(copier, path, locks, &copy.lost_gate);
    for (size_t i = 0; i < count; i++)
        copy.path = store_extend(copier->graph, copy.path, &locks[i]);
    for (guint i = pending->len; i-- > 0;) {
        path = g_array_index(pending, Path, i);
        if (copy_last(copier, path, locks, &copy.lost_gate))
            copy.path = store_extend(copier->graph, copy.path, locks);
        g_hash_table_insert(copier->copied, path_key(path), g_memdup2(&copy, sizeof copy));
    }
    return copy;
}

/* Returns how many paths the copy is to be recorded on. */
static size_t copy_path(Copier *copier, Path path, Path copies[MOST_MERGED_HOLDS], bool *lost_gate)
{
    if (is_long(copier, path)) {
        const Copy copy = copy_long_path(copier, path);
        copies[0] = copy.path;
        *lost_gate |= copy.lost_gate;
        return chain_at(copier->graph, copy.path.chain)->parent != 0;
    }
    ShortRequest request;
    const size_t count = copy_short_path(copier, path, request.locks, lost_gate);
    request.holds = count - 1;
    return count < 2 ? 0 : merge_request(copier->graph, &request, copies);
}

void copy_occurrences(Copier *copier, ChainNo chain, uint64_t until)
{
    OrderGraph *graph = copier->graph;
    OccurrenceNo newest_first[MOST_OCCURRENCES];
    size_t count = 0;
    EACH_OCCURRENCE_OF (graph, number, chain)
        if (occurrence_at(graph, number)->sequence <= until && count < MOST_OCCURRENCES)
            newest_first[count++] = number;
    while (count-- > 0) {
        Occurrence occurrence = *occurrence_at(graph, newest_first[count]);
        Path copies[MOST_MERGED_HOLDS];
        const size_t paths =
            copy_path(copier, (Path){chain, occurrence.sites}, copies, &occurrence.lost_gate);
        occurrence.inherited |= copier->inherits;
        for (size_t i = 0; i < paths; i++) {
            occurrence.sites = copies[i].sites;
            store_occurrence(graph, copies[i].chain, &occurrence);
        }
    }
}

void copier_clear(Copier *copier)
{
    g_clear_pointer(&copier->copied, g_hash_table_unref);
}
