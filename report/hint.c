/* Advice for the shapes whose fix is evident. */
#include "report/frames.h"
#include "report/function_name.h"
#include "report/phrases.h"
#include "report/verdict.h"

#include <string.h>

static const char REENTRY_HINT[] =
    "libc was re-entered; a signal handler may make only async-signal-safe calls";

static bool is_inside(const FindingThread *thread, const char *function_prefix)
{
    enum { NEAR_THE_TOP = 8 };
    for (size_t i = 0; thread->stack && i < MIN(thread->stack->count, NEAR_THE_TOP); i++) {
        const char *function = thread->stack->frames[i].function;
        if (function && g_str_has_prefix(function, function_prefix))
            return true;
    }
    return false;
}

/* Whether library frames lie between two of the program's own. */
static bool is_called_back(const Trace *trace)
{
    bool own_seen = false;
    for (size_t i = 0; trace && i < trace->count; i++) {
        if (own_seen && !trace->frames[i].library && trace->frames[i - 1].library)
            return true;
        own_seen |= !trace->frames[i].library;
    }
    return false;
}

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
        return REENTRY_HINT;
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

static const char *brief(Outline *outline, const Frame *frame)
{
    return phrase_text(outline, outline_keep(outline, function_brief(frame->function)));
}

/* The reader cannot reorder a lock that a packaged library holds around a callback. */
static const char *callback_hint(Outline *outline, const FindingThread *thread)
{
    const FindingHold *hold = outline_key_hold(outline, thread);
    const Frame *taker = NULL, *own = NULL, *entry = NULL;
    if (!hold || !trace_telling_frames(hold->taken, &taker, 1) || !frame_is_packaged(taker) ||
        !trace_telling_frames(thread->stack, &own, 1) || frame_is_packaged(own) || !own->function)
        return NULL;
    for (const Frame *frame = own; frame < thread->stack->frames + thread->stack->count; frame++)
        if (g_strcmp0(frame->module, taker->module) == 0)
            entry = frame;
    if (!entry || !entry->function)
        return NULL;
    const char *wanted = phrase_object(outline, thread->object), *call = brief(outline, entry);
    return outline_printf(outline,
                          "%s holds %s while it calls back; take %s before calling %s, "
                          "and not in %s",
                          call, phrase_object(outline, hold->object), wanted, call,
                          brief(outline, own));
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
    EACH_POINTER (const FindingThread, thread, cycle) {
        const char *callback = callback_hint(outline, thread);
        if (callback)
            return callback;
    }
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
    /* Ids wrap around, so this is no proof. */
    if (!waiter->object->variety || strcmp(waiter->object->variety, "recursive") == 0) {
        const FindingThread *owner = thread_gone_blocker(waiter);
        if (owner->tid < waiter->pid && !owner->name)
            return "the owner's id is lower than the process's, so fork probably copied the lock "
                   "while it was held; use pthread_atfork, or exec at once";
    }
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
    return "check that the barrier's count is the number of parties, and that none returns early";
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

static bool wants_gil(const FindingThread *thread)
{
    return is_inside(thread, "PyEval_RestoreThread") || is_inside(thread, "PyGILState_Ensure") ||
           is_inside(thread, "PyEval_AcquireThread") || is_inside(thread, "take_gil");
}

static const char *python_hint(Outline *outline)
{
    EACH_POINTER (const FindingThread, thread, outline->principals) {
        const FindingHold *hold = outline_key_hold(outline, thread);
        if (hold && wants_gil(thread))
            return outline_printf(outline,
                                  "%s needs Python's GIL; release the GIL "
                                  "(Py_BEGIN_ALLOW_THREADS) around every wait for %s",
                                  phrase_thread(outline, thread),
                                  phrase_object(outline, hold->object));
    }
    EACH_POINTER (const FindingThread, thread, outline->principals)
        if (is_inside(thread, "PyThread_acquire_lock"))
            return "Python's locks record no owner; faulthandler.dump_traceback_later() or "
                   "`py-spy dump` shows the Python lines that wait";
    return NULL;
}

static bool lacks_owner(const FindingThread *thread)
{
    const ObjectKind kind = thread_object_kind(thread);
    return thread->blockers->len == 0 &&
           (kind == OBJECT_FUTEX || kind == OBJECT_SEMAPHORE || is_plain_lock(kind));
}

/* For proven waits that name nobody to wait for. */
static const char *ownerless_hint(Outline *outline)
{
    const FindingThread *subject = outline->subject;
    if (thread_object_kind(subject) == OBJECT_LIBC_LOCK && is_called_back(subject->stack))
        return REENTRY_HINT;
    if (thread_object_kind(subject) == OBJECT_CONDVAR && outline->principals->len == 1)
        return outline_printf(outline,
                              "signal %s wherever its condition changes, shutdown included",
                              phrase_object(outline, subject->object));
    if (is_plain_lock(thread_object_kind(subject)) && outline->principals->len == 1)
        return outline_printf(outline,
                              "%s records no owner; check whether this thread already "
                              "holds it, or run the program under dlwatch to see who took it",
                              phrase_object(outline, subject->object));
    EACH_POINTER (const FindingThread, other, outline->principals)
        if (lacks_owner(subject) && lacks_owner(other) && other->object != subject->object)
            return "these objects record no owner; if they are locks, check whether each thread "
                   "already holds the one that another waits for";
    return NULL;
}

static const char *sleep_hint(Outline *outline)
{
    const char *hint = python_hint(outline);
    hint = hint ? hint : release_hint(outline);
    return hint || outline->shape != SHAPE_ASLEEP ? hint : ownerless_hint(outline);
}

static bool has_function(const Frame *from, const Frame *end, const char *function)
{
    for (; from < end; from++)
        if (g_strcmp0(from->function, function) == 0)
            return true;
    return false;
}

/* The stack of a hold may end before its signal frame; then its last function has to tell. */
static bool was_taken_in_handler(const Trace *taken, const Trace *stack, const Frame *signal)
{
    if (trace_is_empty(taken))
        return false;
    const char *last = taken->frames[taken->count - 1].function;
    return trace_signal_frame(taken) || (last && has_function(stack->frames, signal, last) &&
                                         !has_function(signal, stack->frames + stack->count, last));
}

/* No order of locking helps a handler, which may run while its thread holds anything. */
static const char *handler_hint(Outline *outline)
{
    EACH_POINTER (const FindingThread, thread, outline->principals) {
        const Frame *signal = trace_signal_frame(thread->stack);
        const FindingHold *hold = outline_key_hold(outline, thread);
        if (!signal || !is_plain_lock(thread_object_kind(thread)) ||
            (hold && was_taken_in_handler(hold->taken, thread->stack, signal)))
            continue;
        const char *lock = phrase_object(outline, thread->object);
        return outline_printf(outline,
                              "do not lock %s in a signal handler, which can interrupt a thread "
                              "that holds locks; set a flag or write to a pipe there, or take the "
                              "signal with sigwait",
                              lock);
    }
    return NULL;
}

const char *verdict_hint(Outline *outline)
{
    const bool is_circular = outline->shape == SHAPE_CYCLE || outline->shape == SHAPE_SELF_WAIT ||
                             outline->shape == SHAPE_ASLEEP || outline->shape == SHAPE_MUTUAL;
    const bool has_lasted = outline->finding->kind == FINDING_STALL;
    const char *in_handler = is_circular || has_lasted ? handler_hint(outline) : NULL;
    if (in_handler)
        return in_handler;
    switch (outline->shape) {
    case SHAPE_CYCLE:
        return order_hint(outline);
    case SHAPE_SELF_WAIT:
        return self_wait_hint(outline, outline->subject);
    case SHAPE_ABANDONED:
        return abandoned_hint(outline);
    case SHAPE_DESTROY:
        return outline_printf(outline, "wake or join every waiter before destroying %s",
                              phrase_object(outline, outline->subject->object));
    case SHAPE_BARRIER:
        return barrier_hint(outline);
    case SHAPE_RACE:
        return race_hint(outline);
    case SHAPE_ASLEEP:
    case SHAPE_MUTUAL:
        return sleep_hint(outline);
    case SHAPE_UNPROVEN:
        /* One look cannot tell a long wait from a passing one. */
        return outline->finding->kind == FINDING_SNAPSHOT ? python_hint(outline)
                                                          : sleep_hint(outline);
    }
    g_assert_not_reached();
}
