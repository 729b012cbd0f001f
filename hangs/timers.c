#include "hangs/timers.h"

#include "base/each.h"
#include "base/locks.h"

#include <signal.h>

/* Deleting a timer is not seen. Forgetting the others only delays a proof. */
enum { MOST_KEPT = 1024 };

typedef struct {
    int64_t due_us; /* counted from when its event arrived, so never early; 0 if it is off */
    int64_t interval_us;
} Setting;

struct Timers {
    Setting alarm;
    GHashTable *posix; /* id -> Setting */
};

Timers *timers_new(void)
{
    const Timers fresh = {.posix = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    return g_memdup2(&fresh, sizeof fresh);
}

void timers_free(Timers *timers)
{
    g_hash_table_unref(timers->posix);
    g_free(timers);
}

void timers_set(Timers *timers, int32_t id, int64_t delay_us, int64_t interval_us)
{
    const int64_t longest = INT64_MAX / 4;
    const Setting setting = {delay_us ? g_get_monotonic_time() + CLAMP(delay_us, 0, longest) : 0,
                             CLAMP(interval_us, 0, longest)};
    if (id == ALARM_TIMER) {
        timers->alarm = setting;
        return;
    }
    if (g_hash_table_size(timers->posix) >= MOST_KEPT)
        g_hash_table_remove_all(timers->posix);
    g_hash_table_insert(timers->posix, GINT_TO_POINTER(id), g_memdup2(&setting, sizeof setting));
}

void timers_exec(Timers *timers)
{
    g_hash_table_remove_all(timers->posix);
}

static void count_timer(NextTimer *next, const Setting *setting, SignalSet signal)
{
    int64_t left = setting ? setting->due_us - g_get_monotonic_time() : 0;
    if (!signal || (setting && (!setting->due_us || (left < 0 && !setting->interval_us))))
        return;
    if (left < 0)
        left = setting->interval_us + left % setting->interval_us;
    next->due_in_us = next->signals ? MIN(next->due_in_us, left) : left;
    next->signals |= signal;
}

NextTimer timers_next(const Timers *timers, const GArray *existing, SignalSet ignored)
{
    NextTimer next = {0};
    if (timers)
        count_timer(&next, &timers->alarm, signal_bit(SIGALRM) & ~ignored);
    if (existing)
        EACH (const ProcTimer, timer, existing)
            count_timer(&next,
                        timers ? g_hash_table_lookup(timers->posix, GINT_TO_POINTER(timer->id))
                               : NULL,
                        signal_bit(timer->signo) & ~ignored);
    return next;
}
