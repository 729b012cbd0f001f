/* A wrapper is known by its name, by having taken both of a thread's locks, or by its code. */
#include "report/lock_wrappers.h"

#include "base/lock_functions.h"
#include "report/frames.h"

enum { MOST_WRAPPER_LINES = 256 };

typedef enum { USE_OTHER, USE_LOCK, USE_ACCESS } StackUse;

static bool is_same_function(const Frame *a, const Frame *b)
{
    return a->function ? g_strcmp0(a->function, b->function) == 0 : frame_is_same_line(a, b);
}

static bool has_line(const GPtrArray *lines, const Frame *frame)
{
    EACH_POINTER (const Frame, line, lines)
        if (frame_is_same_line(line, frame))
            return true;
    return false;
}

/* The program's next frame at or after `*at`, or NULL. */
static const Frame *next_own(const Trace *trace, size_t *at)
{
    while (*at < trace->count && trace->frames[*at].library)
        ++*at;
    return *at < trace->count ? &trace->frames[(*at)++] : NULL;
}

static bool recurs(const Trace *trace, size_t from, const Frame *frame)
{
    for (size_t i = from; i < trace->count; i++)
        if (is_same_function(&trace->frames[i], frame))
            return true;
    return false;
}

/* Lines that took both locks, on behalf of two different lines, say nothing of either. A function
 * that is still running further out holds the first lock for its own sake. */
static void compare_stacks(FindingView *view, const Trace *asked, const Trace *taken)
{
    GPtrArray *lines = view->wrapper_lines;
    const guint known = lines->len;
    guint before_second_call = G_MAXUINT;
    for (size_t in_asked = 0, in_taken = 0; lines->len < MOST_WRAPPER_LINES;) {
        const Frame *asker = next_own(asked, &in_asked), *taker = next_own(taken, &in_taken);
        if (!asker || !taker)
            break;
        if (!frame_is_same_line(asker, taker) || recurs(asked, in_asked, asker)) {
            if (is_same_function(asker, taker) && !has_line(view->nesting_lines, asker))
                g_ptr_array_add(view->nesting_lines, (void *)asker);
            return;
        }
        if (asker->offset != taker->offset)
            before_second_call = MIN(before_second_call, lines->len);
        if (!has_line(lines, asker))
            g_ptr_array_add(lines, (void *)asker);
    }
    /* One line took both: in a loop, or with two calls, as a macro may. */
    g_ptr_array_set_size(lines,
                         (gint)(before_second_call == G_MAXUINT ? known : before_second_call));
}

static void note_use(FindingView *view, const Trace *trace, StackUse use)
{
    g_hash_table_insert(view->stack_uses, (void *)trace, GINT_TO_POINTER(use));
}

static bool is_in_lock_call(const FindingThread *thread)
{
    const ObjectKind kind = thread_object_kind(thread);
    return kind == OBJECT_MUTEX || kind == OBJECT_RWLOCK || kind == OBJECT_SPINLOCK ||
           kind == OBJECT_BARRIER || object_is_idle(kind);
}

void wrappers_find(FindingView *view)
{
    EACH_POINTER (const FindingObject, object, view->finding->objects)
        note_use(view, object->first_taken, USE_LOCK);
    EACH_POINTER (const FindingThread, thread, view->finding->threads) {
        EACH (const FindingHold, hold, thread->holds)
            note_use(view, hold->taken, USE_LOCK);
        if (thread->activity == ACTIVITY_ACCESSED)
            note_use(view, thread->stack, USE_ACCESS);
        else if (is_in_lock_call(thread))
            note_use(view, thread->stack, USE_LOCK);
    }
    EACH_POINTER (const FindingThread, thread, view->key_threads) {
        const FindingHold *hold = view_key_hold(view, thread);
        if (view->shape != SHAPE_RACE && thread->stack && hold && hold->taken)
            compare_stacks(view, thread->stack, hold->taken);
        /* Nothing records where a semaphore was taken, but the next waiter's stack serves. */
        const FindingThread *next = thread_blocking_cause(thread);
        if (thread_object_kind(thread) == OBJECT_SEMAPHORE && thread->stack && next &&
            thread_object_kind(next) == OBJECT_SEMAPHORE && next->stack)
            compare_stacks(view, thread->stack, next->stack);
    }
}

bool frame_is_wrapper(const FindingView *view, const Frame *frame)
{
    return has_line(view->wrapper_lines, frame) || lock_naming(frame->function) >= NAMED_PRIMITIVE;
}

static Trace skip(const FindingView *view, const Trace *trace, bool by_code)
{
    if (!trace)
        return (Trace){0};
    const StackUse use = GPOINTER_TO_INT(g_hash_table_lookup(view->stack_uses, trace));
    size_t start = 0;
    bool guarded = false, in_system_code = false;
    for (size_t i = 0; use != USE_ACCESS && i < trace->count && !trace->frames[i].signal; i++) {
        const Frame *frame = &trace->frames[i];
        const LockNaming naming = lock_naming(frame->function);
        /* Whatever it is called, a function that uses a guard or nests locks has its own ends. */
        const bool by_name =
            naming == NAMED_LOCKING && !guarded && !has_line(view->nesting_lines, frame);
        const bool forwards = by_code && use == USE_LOCK && frame->forwards && !in_system_code;
        if (!frame->library && (frame_is_wrapper(view, frame) || by_name || forwards)) {
            const Trace rest = {frame + 1, trace->count - i - 1};
            if (!trace_has_own_frame(&rest) || rest.frames->signal)
                break;
            start = i + 1;
            in_system_code = false;
        } else if (!frame->library) {
            if (!frame_is_system_code(frame))
                break;
            in_system_code = true;
        }
        guarded |= naming == NAMED_GUARD;
    }
    return (Trace){trace->frames + start, trace->count - start};
}

Trace wrappers_skip(const FindingView *view, const Trace *trace)
{
    return skip(view, trace, true);
}

Trace wrappers_skip_without_code(const FindingView *view, const Trace *trace)
{
    return skip(view, trace, false);
}
