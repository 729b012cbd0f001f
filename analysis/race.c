#include "analysis/race.h"

/* Only threads that are never joined can fill this; the oldest of them then make way. */
enum { MOST_ACCESSES = 4096 };

struct AccessLog {
    GArray *accesses;
};

static void clear_access(void *data)
{
    Access *access = data;
    moment_unref(access->moment);
    g_clear_pointer(&access->holds, g_array_unref);
}

AccessLog *access_log_new(void)
{
    AccessLog *log = g_new(AccessLog, 1);
    log->accesses = g_array_new(false, false, sizeof(Access));
    g_array_set_clear_func(log->accesses, clear_access);
    return log;
}

void access_log_free(AccessLog *log)
{
    g_array_unref(log->accesses);
    g_free(log);
}

static bool conflict(const Access *a, const Access *b)
{
    return a->bytes & b->bytes && (a->writes || b->writes) && !(a->locked && b->locked);
}

void access_log_add(AccessLog *log, const Access *access, RaceListener *found, void *context)
{
    for (guint i = log->accesses->len; i-- > 0;) {
        const Access *old = &g_array_index(log->accesses, Access, i);
        const bool ordered = moment_precedes(old->moment, access->moment);
        if (!ordered && conflict(old, access))
            found(old, access, context);
        /* Whatever races with the old one races with its successor from the same site too. */
        if (ordered && old->site == access->site && old->writes == access->writes &&
            old->bytes == access->bytes)
            g_array_remove_index(log->accesses, i);
    }
    if (access->published)
        return;
    if (log->accesses->len == MOST_ACCESSES)
        g_array_remove_index(log->accesses, 0);
    Access kept = *access;
    moment_ref(kept.moment);
    kept.holds = kept.holds ? g_array_ref(kept.holds) : NULL;
    g_array_append_val(log->accesses, kept);
}
