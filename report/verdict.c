#include "report/verdict.h"

#include "report/frames.h"
#include "report/function_name.h"
#include "report/phrases.h"
#include "report/vocabulary.h"

const char *verdict_title(Outline *outline)
{
    const Finding *finding = outline->finding;
    const char *title = outline_printf(outline, "%s in %s", finding_words(finding->kind)->title,
                                       phrase_process(outline, finding->pid));
    if (finding->kind != FINDING_TIMEOUT && finding->kind != FINDING_STALL)
        return title;
    return outline_printf(outline, "%s %s %s, no deadlock proven", title,
                          finding->kind == FINDING_TIMEOUT ? "after" : "for",
                          phrase_duration(outline, finding->elapsed_ms));
}

static const char *thread_count(Outline *outline, size_t count)
{
    return phrase_count(outline, count, "thread", "threads");
}

/* Everyone who waits for what `waiter` does. */
static const char *queue_clause(Outline *outline, const FindingThread *waiter)
{
    g_autoptr(GPtrArray) waiters = outline_waiters(outline, waiter->object);
    if (waiters->len < 2 || !waiter->object || thread_awaits_exit(waiter))
        return outline_printf(outline, "%s %s %s", phrase_thread(outline, waiter),
                              phrase_wait_verb(outline, waiter, false),
                              phrase_awaited(outline, waiter));
    return outline_printf(outline, "%u threads %s %s", waiters->len,
                          phrase_wait_verb(outline, waiter, true), phrase_awaited(outline, waiter));
}

static const char *blocker_state(Outline *outline, const FindingThread *blocker)
{
    if (thread_object_kind(blocker) == OBJECT_BARRIER)
        return outline_printf(outline, "waits at a barrier: %s",
                              phrase_arrivals(outline, blocker->object));
    return phrase_activity(outline, blocker);
}

/* 5 threads wait for M1; its owner main (12) is in read() on a socket */
static const char *chain_claim(Outline *outline, const FindingThread *waiter,
                               const FindingThread *blocker)
{
    const char *queue = queue_clause(outline, waiter);
    const char *state = blocker_state(outline, blocker);
    const char *name = phrase_thread(outline, blocker);
    if (thread_object_kind(waiter) == OBJECT_THREAD ||
        (thread_awaits_exit(waiter) && waiter->blockers->len == 1))
        return outline_printf(outline, "%s, which %s", queue, state);
    if (thread_awaits_exit(waiter))
        return outline_printf(outline, "%s; %s %s", queue, name, state);
    if (!waiter->blockers_hold)
        return outline_printf(outline, "%s; that depends on %s, which %s", queue, name, state);
    return outline_printf(outline, "%s; %s, %s, %s", queue,
                          waiter->blockers->len == 1 ? "its owner" : "one owner", name, state);
}

static const char *largest_group_claim(Outline *outline, const GPtrArray *threads)
{
    g_autoptr(GPtrArray) groups = outline_group(outline, threads);
    const GPtrArray *largest = g_ptr_array_index(groups, 0);
    EACH_POINTER (const GPtrArray, group, groups)
        if (group->len > largest->len)
            largest = group;
    const FindingThread *first = g_ptr_array_index(largest, 0);
    return outline_printf(outline, "%s%s", phrase_group(outline, largest),
                          phrase_place(outline, first->stack, 0));
}

static const char *destroy_claim(Outline *outline)
{
    const FindingThread *destroyer = outline->subject;
    g_autoptr(GPtrArray) waiters = outline_waiters(outline, destroyer->object);
    return outline_printf(outline, "%s destroys %s while %s still %s there",
                          phrase_thread(outline, destroyer),
                          phrase_object(outline, destroyer->object),
                          waiters->len ? phrase_threads(outline, waiters) : "another thread",
                          waiters->len > 1 ? "wait" : "waits");
}

static const char *likeliest_cause(Outline *outline)
{
    if (outline->subject && outline->subject->destroys)
        return destroy_claim(outline);
    const GPtrArray *threads = outline->finding->threads;
    const FindingThread *waiter = outline->held_up;
    if (waiter && waiter->object->kind == OBJECT_BARRIER)
        return phrase_arrivals(outline, waiter->object);
    if (waiter)
        return chain_claim(outline, waiter, thread_blocking_cause(waiter));
    if (outline->principals->len)
        return largest_group_claim(outline, outline->principals);
    if (threads->len == 0)
        return "no thread could be examined";
    if (threads->len == 1)
        return largest_group_claim(outline, threads);
    return outline_printf(outline, "no likely cause among %u threads", threads->len);
}

static const char *self_wait_claim(Outline *outline, const FindingThread *thread)
{
    const ObjectKind kind = thread_object_kind(thread);
    const char *why = thread->blockers_hold ? "it holds itself" : "only it could make ready";
    if (kind == OBJECT_ONCE || kind == OBJECT_STATIC_GUARD)
        why = "it is itself running";
    else if (kind == OBJECT_PIPE)
        why = thread->mode == MODE_READ ? "only it could write to" : "only it could read";
    else if (kind == OBJECT_RWLOCK && thread->mode != MODE_READ)
        why = "it holds for reading";
    return outline_printf(outline, "%s %s %s, which %s", phrase_thread(outline, thread),
                          phrase_wait_verb(outline, thread, false), phrase_awaited(outline, thread),
                          why);
}

static const char *asleep_claim(Outline *outline)
{
    if (outline->principals->len == 1)
        return outline_printf(outline, "%s, and no thread is left to wake it",
                              queue_clause(outline, outline->subject));
    EACH_POINTER (const FindingThread, thread, outline->principals)
        if (thread_object_kind(thread) == OBJECT_SPINLOCK)
            return outline_printf(outline, "%u threads are stuck, and none is left to free them",
                                  outline->principals->len);
    return outline_printf(outline, "%u threads are asleep, and none is left to wake them",
                          outline->principals->len);
}

static const char *spread(const Outline *outline)
{
    const FindingThread *first = outline->subject;
    EACH_POINTER (const FindingThread, thread, outline->principals)
        if (thread->pid != first->pid)
            return " across processes";
    return "";
}

static const char *deadlock_claim(Outline *outline)
{
    const FindingThread *subject = outline->subject;
    const char *count = thread_count(outline, outline->principals->len);
    switch (outline->shape) {
    case SHAPE_CYCLE:
        return outline_printf(outline, "%s in a cycle%s", count, spread(outline));
    case SHAPE_SELF_WAIT:
        return self_wait_claim(outline, subject);
    case SHAPE_ABANDONED:
        return chain_claim(outline, subject, thread_gone_blocker(subject));
    case SHAPE_DESTROY:
        return destroy_claim(outline);
    case SHAPE_BARRIER:
        return outline_printf(outline, "%s, and no other thread can",
                              phrase_arrivals(outline, subject->object));
    case SHAPE_ASLEEP:
        return asleep_claim(outline);
    default:
        return outline_printf(outline, "%s wait for one another%s", count, spread(outline));
    }
}

static const char *prediction_claim(Outline *outline)
{
    const GPtrArray *edges = outline->principals;
    if (edges->len == 1)
        return outline_printf(outline, "%s is requested while already held",
                              phrase_object(outline, outline->subject->object));
    if (edges->len != 2)
        return outline_printf(outline, "%u locks are taken in a cycle%s", edges->len,
                              spread(outline));
    const FindingThread *first = g_ptr_array_index(edges, 0), *second = g_ptr_array_index(edges, 1);
    const char *held = phrase_object(outline, second->object);
    return outline_printf(outline, "%s and %s are taken in both orders%s", held,
                          phrase_object(outline, first->object), spread(outline));
}

static const char *race_claim(Outline *outline)
{
    bool reads = false;
    EACH_POINTER (const FindingThread, access, outline->principals)
        reads |= access->mode == MODE_READ;
    return outline_printf(
        outline, "nothing orders %s of %s", reads ? "a read and a write" : "two writes",
        phrase_object(outline, outline->subject ? outline->subject->object : NULL));
}

const char *verdict_claim(Outline *outline)
{
    if (outline->shape == SHAPE_UNPROVEN)
        return likeliest_cause(outline);
    if (outline->shape == SHAPE_RACE)
        return race_claim(outline);
    if (outline->finding->kind == FINDING_POTENTIAL_DEADLOCK)
        return prediction_claim(outline);
    const char *claim = deadlock_claim(outline);
    if (outline->behind->len == 0)
        return claim;
    if (outline->shape == SHAPE_CYCLE)
        return outline_printf(outline, "%s, %u stuck behind it", claim, outline->behind->len);
    return outline_printf(outline, "%s; %u more stuck behind", claim, outline->behind->len);
}

const char *verdict_message(Outline *outline)
{
    const char *title = verdict_title(outline);
    return outline_printf(outline, "%s: %s", title, verdict_claim(outline));
}

const char *verdict_caveat(Outline *outline)
{
    const Finding *finding = outline->finding;
    if (finding->kind != FINDING_POTENTIAL_DEADLOCK)
        return NULL;
    switch (finding->cycle) {
    case CYCLE_CONCURRENT:
        return NULL;
    case CYCLE_ONE_THREAD:
        return "The cycle needs one thread twice: a second thread running that code would close "
               "it (--cycles=concurrent leaves such cycles out)";
    case CYCLE_GATED:
        return outline_printf(outline,
                              "The sides are kept apart by %s: the cycle cannot close while they "
                              "all hold it",
                              finding->gate ? phrase_object(outline, finding->gate)
                                            : "a common lock");
    case CYCLE_ORDERED:
        return "The sides are ordered by a thread's creation, a join or a barrier: the cycle "
               "cannot close while that order stands";
    }
    g_assert_not_reached();
}

const char *verdict_summary(Outline *outline)
{
    const FindingWords *words = finding_words(outline->finding->kind);
    if (outline->finding->kind == FINDING_SNAPSHOT)
        return words->title;
    const Frame *top = outline->subject ? outline_top(outline, outline->subject->stack) : NULL;
    if (!top)
        return outline_printf(outline, "%s in %s", words->key,
                              phrase_process(outline, outline->finding->pid));
    const char *place =
        outline_printf(outline, "%s %s", words->key, outline_keep(outline, frame_location(top)));
    if (!top->function)
        return place;
    g_autofree char *function = function_brief(top->function);
    return outline_printf(outline, "%s in %s", place, phrase_text(outline, function));
}
