#include "analysis/race.h"

/* Only threads that are never joined can fill this; the oldest of them then make way. */
enum { MOST_ACCESSES = 4096 };

Access access_ref(const Access *access)
{
    moment_ref(access->moment);
    if (access->holds)
        g_array_ref(access->holds);
    return *access;
}

void access_clear(Access *access)
{
    moment_unref(access->moment);
    g_clear_pointer(&access->holds, g_array_unref);
}

AccessLog *access_log_new(void)
{
    AccessLog *log = g_array_new(false, false, sizeof(Access));
    g_array_set_clear_func(log, (GDestroyNotify)access_clear);
    return log;
}

/* An atomic load is an ordinary instruction, so only its size can show that a read is not one. */
static bool may_be_atomic_pair(const Access *locked, const Access *other)
{
    return locked->locked &&
           (other->locked ||
            (!other->writes && other->size && other->size <= MAX(sizeof(uint64_t), locked->size)));
}

static bool conflict(const Access *a, const Access *b)
{
    return a->bytes & b->bytes && (a->writes || b->writes) && !may_be_atomic_pair(a, b) &&
           !may_be_atomic_pair(b, a);
}

static bool covers(const Access *whole, const Access *part)
{
    return !whole->inexact && !(part->bytes & ~whole->bytes);
}

static bool surely_overlap(const Access *a, const Access *b)
{
    return (!a->inexact && !b->inexact) || covers(a, b) || covers(b, a);
}

void access_log_add(AccessLog *log, const Access *access, RaceListener *found, void *context)
{
    for (guint i = log->len; i-- > 0;) {
        const Access *old = &g_array_index(log, Access, i);
        const bool ordered = moment_precedes(old->moment, access->moment);
        if (!ordered && conflict(old, access))
            found(old, access, surely_overlap(old, access), context);
        /* Whatever races with the old one races with its successor from the same site too. */
        if (ordered && old->site == access->site && old->writes == access->writes &&
            old->bytes == access->bytes && old->inexact == access->inexact)
            g_array_remove_index(log, i);
    }
    if (access->published)
        return;
    if (log->len == MOST_ACCESSES)
        g_array_remove_index(log, 0);
    const Access kept = access_ref(access);
    g_array_append_val(log, kept);
}
