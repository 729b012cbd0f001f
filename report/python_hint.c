#include "report/python_hint.h"

#include "report/frames.h"
#include "report/phrases.h"

/* The innermost such frame. Either name may be NULL, for any. */
static const Frame *find_frame(const FindingThread *thread, const char *module,
                               const char *function)
{
    for (size_t i = 0; thread->stack && i < thread->stack->count; i++) {
        const Frame *frame = &thread->stack->frames[i];
        if (frame->interpreted && (!module || g_strcmp0(frame->module, module) == 0) &&
            (!function || g_strcmp0(frame->function, function) == 0))
            return frame;
    }
    return NULL;
}

static bool waits_for_python_lock(const FindingThread *thread)
{
    return thread_object_kind(thread) == OBJECT_MUTEX && thread->object->variety &&
           g_str_has_prefix(thread->object->variety, "Python ");
}

static const char *gil_hint(FindingView *view, const FindingThread *thread)
{
    const FindingThread *holder = thread_first_blocker(thread);
    if (!waits_for_python_lock(thread) || !holder || thread->timed ||
        !g_str_has_prefix(thread->object->variety, "Python interpreter"))
        return NULL;
    /* A pause that the holder has asked for waits for a third thread. */
    if (holder->object == thread->object && thread_first_blocker(holder))
        holder = thread_first_blocker(holder);
    const char *wait = holder->object
                           ? view_printf(view, "its wait for %s", phrase_awaited(view, holder))
                           : "calls that can take long";
    return view_printf(view, "%s must release the GIL (Py_BEGIN_ALLOW_THREADS) around %s",
                       phrase_thread(view, holder), wait);
}

static const char *reentry_hint(FindingView *view, const FindingThread *thread)
{
    if (!waits_for_python_lock(thread))
        return NULL;
    const char *lock = phrase_object(view, thread->object);
    const FindingHold *hold = view_key_hold(view, thread);
    const FindingThread holder = {.stack = hold ? hold->taken : NULL};
    if (trace_signal_frame(thread->stack) && !trace_signal_frame(holder.stack))
        return view_printf(view,
                           "a signal handler can run while its thread holds any lock, so it must "
                           "not take %s; set a flag there, or put to a queue.SimpleQueue",
                           lock);
    if (find_frame(thread, NULL, "__del__") && !find_frame(&holder, NULL, "__del__"))
        return view_printf(view,
                           "the garbage collector can run __del__ while its thread holds any lock, "
                           "so __del__ must not take %s; pass the work on through a "
                           "queue.SimpleQueue",
                           lock);
    return NULL;
}

static const char *fork_hint(FindingView *view, const FindingThread *thread)
{
    const FindingThread *owner = thread_first_blocker(thread);
    if (!waits_for_python_lock(thread) || !thread->is_in_fork || (owner && !thread_is_gone(owner)))
        return NULL;
    return view_printf(
        view,
        "fork copies a held lock but not the thread that holds it; use the \"spawn\" "
        "or \"forkserver\" start method, or renew %s with os.register_at_fork",
        phrase_object(view, thread->object));
}

static bool any_awaits_room_in_pipe(const FindingView *view, pid_t except)
{
    EACH_POINTER (const FindingThread, thread, view->finding->threads)
        if (thread->pid != except && thread_object_kind(thread) == OBJECT_PIPE &&
            thread->mode != MODE_READ)
            return true;
    return false;
}

/* With a timeout, these two poll instead of waiting for the child. */
static const char *child_hint(FindingView *view, const FindingThread *thread)
{
    const bool joins = find_frame(thread, "multiprocessing.process", "join");
    const bool waits = find_frame(thread, "subprocess", "wait");
    if ((!joins && !waits) || !any_awaits_room_in_pipe(view, thread->pid))
        return NULL;
    return joins ? "a process cannot end until all that it has put in a queue is read; drain the "
                   "queue before join()"
                 : "the child has filled a pipe that nothing reads; call communicate() in place of "
                   "wait(), or read its output first";
}

static const char *pool_hint(FindingView *view G_GNUC_UNUSED, const FindingThread *thread)
{
    const bool is_worker = find_frame(thread, "concurrent.futures.thread", "_worker") ||
                           find_frame(thread, "multiprocessing.pool", "worker");
    return is_worker && thread_object_kind(thread) == OBJECT_FUTURE && thread->role == ROLE_CAUSE
               ? "a task waits for another task, which may have no worker left to run it; submit "
                 "the inner tasks to a pool of their own, or wait for them outside the pool"
               : NULL;
}

static const char *self_wait_hint(FindingView *view, const FindingThread *thread)
{
    return waits_for_python_lock(thread) && thread_first_blocker(thread) == thread
               ? view_printf(view,
                             "a Lock cannot be taken twice; release %s first, or make it an RLock",
                             phrase_object(view, thread->object))
               : NULL;
}

const char *python_hint(FindingView *view)
{
    static const struct {
        const char *(*give)(FindingView *view, const FindingThread *thread);
        bool of_any_thread; /* and not only of those that the report is about */
    } hints[] = {{gil_hint, true},   {reentry_hint, false}, {fork_hint, false},
                 {child_hint, true}, {pool_hint, false},    {self_wait_hint, false}};
    for (size_t i = 0; i < G_N_ELEMENTS(hints); i++) {
        const GPtrArray *threads =
            hints[i].of_any_thread ? view->finding->threads : view->key_threads;
        EACH_POINTER (const FindingThread, thread, threads) {
            const char *hint = hints[i].give(view, thread);
            if (hint)
                return hint;
        }
    }
    return NULL;
}
