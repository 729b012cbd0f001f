/* Advice for the shapes whose fix is evident. */
#include "report/phrases.h"
#include "report/verdict.h"

static bool is_plain_lock(ObjectKind kind)
{
    return kind == OBJECT_MUTEX || kind == OBJECT_RWLOCK || kind == OBJECT_SPINLOCK ||
           kind == OBJECT_FILE_LOCK;
}

static const char *self_wait_hint(Outline *outline, const FindingThread *thread)
{
    switch (thread_object_kind(thread)) {
    case OBJECT_MUTEX:
    case OBJECT_SPINLOCK:
        return outline_printf(outline, "unlock %s first, or call a variant that does not lock it",
                              phrase_object(outline, thread->object));
    case OBJECT_RWLOCK:
        return thread->mode == MODE_READ
                   ? "a nested read waits behind any queued writer; take the read lock only once"
                   : "a read lock cannot be upgraded; release it before taking the write lock";
    case OBJECT_ONCE:
    case OBJECT_STATIC_GUARD:
        return "an initialiser must not call the code that triggers it";
    case OBJECT_LIBC_LOCK:
        return "libc was re-entered; a signal handler may make only async-signal-safe calls";
    case OBJECT_FILE_LOCK:
        return "each open() of a file locks on its own; reuse the descriptor that holds the lock";
    default:
        return NULL;
    }
}

/* For a thread that holds a wanted lock through a wait of another sort. */
static const char *release_hint(Outline *outline)
{
    static const char *const waits[OBJECT_VARIABLE + 1] = {
        [OBJECT_THREAD] = "joining",
        [OBJECT_CHILD] = "waiting for the child",
        [OBJECT_BARRIER] = "waiting at the barrier",
        [OBJECT_CONDVAR] = "waiting: a condition wait gives up only its own mutex",
        [OBJECT_SEMAPHORE] = "waiting on the semaphore",
        [OBJECT_PIPE] = "blocking on the pipe",
        [OBJECT_ONCE] = "running the one-time initialiser",
        [OBJECT_STATIC_GUARD] = "the first use of the static",
    };
    EACH_POINTER (const FindingThread, thread, outline->principals) {
        const char *wait = waits[thread_object_kind(thread)];
        const FindingHold *hold = wait ? outline_key_hold(outline, thread) : NULL;
        if (hold && is_plain_lock(hold->object->kind))
            return outline_printf(outline, "release %s before %s",
                                  phrase_object(outline, hold->object), wait);
    }
    return NULL;
}

static const char *order_hint(Outline *outline)
{
    const GPtrArray *cycle = outline->principals;
    EACH_POINTER (const FindingThread, thread, cycle) {
        if (!is_plain_lock(thread_object_kind(thread)))
            return release_hint(outline);
        if (thread->activity != ACTIVITY_REQUESTED && !thread->blockers_hold)
            return NULL;
    }
    if (cycle->len < 2)
        return cycle->len ? self_wait_hint(outline, outline->subject) : NULL;
    const FindingThread *first = g_ptr_array_index(cycle, 0), *second = g_ptr_array_index(cycle, 1);
    if (first->stack && first->stack == second->stack)
        return "take these locks in one fixed order, such as by address";
    if (cycle->len > 2)
        return "take these locks in the same order everywhere";
    return outline_printf(outline, "take %s and %s in the same order everywhere",
                          phrase_object(outline, second->object),
                          phrase_object(outline, first->object));
}

static const char *abandoned_hint(Outline *outline)
{
    const FindingThread *waiter = outline->subject;
    if (thread_gone_blocker(waiter)->activity == ACTIVITY_LEFT_AT_FORK)
        return "fork copies locks but not owners; use pthread_atfork, or exec at once";
    if (!is_plain_lock(thread_object_kind(waiter)))
        return NULL;
    return outline_printf(
        outline, "unlock %s on every way out%s", phrase_object(outline, waiter->object),
        waiter->object->kind == OBJECT_MUTEX ? ", or make it a robust mutex" : "");
}

static const char *barrier_hint(Outline *outline)
{
    const char *release = release_hint(outline);
    if (release)
        return release;
    EACH_POINTER (const FindingThread, missing, outline->subject->object->barrier.missing)
        if (missing->activity == ACTIVITY_EXITED)
            return "every party must reach the barrier in every round, even on its way out";
    return NULL;
}

static const char *race_hint(Outline *outline)
{
    const FindingHold *only = NULL;
    EACH_POINTER (const FindingThread, access, outline->principals) {
        if (access->holds->len == 0)
            continue;
        if (only)
            return "hold one and the same lock at both accesses, exclusively for a write";
        only = &g_array_index(access->holds, FindingHold, access->holds->len - 1);
    }
    if (!only || only->mode == MODE_READ)
        return "hold one lock at both accesses, or make the variable atomic";
    return outline_printf(outline, "hold %s at both accesses",
                          phrase_object(outline, only->object));
}

const char *verdict_hint(Outline *outline)
{
    switch (outline->shape) {
    case SHAPE_CYCLE:
        return order_hint(outline);
    case SHAPE_SELF_WAIT:
        return self_wait_hint(outline, outline->subject);
    case SHAPE_ABANDONED:
        return abandoned_hint(outline);
    case SHAPE_BARRIER:
        return barrier_hint(outline);
    case SHAPE_RACE:
        return race_hint(outline);
    case SHAPE_ASLEEP:
    case SHAPE_KNOT:
        return release_hint(outline);
    case SHAPE_UNPROVEN:
        return NULL;
    }
    g_assert_not_reached();
}
