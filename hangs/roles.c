/* Which threads a finding is about, and which of them are its cause. */
#include "hangs/roles.h"

#include "base/each.h"
#include "hangs/hang_finding.h"

/* Where anyone could end a wait, every thread is in the knot; but a thread that merely joins one
 * of the others, and holds nobody up itself, is better told as stuck behind them. */
static void cast_knot(const Scene *scene, const Knot *knot, Cast *cast)
{
    g_autofree bool *blocks_another = g_new0(bool, scene->threads->len);
    EACH (const uint32_t, index, knot->causes)
        EACH_POINTER (const SeenThread, blocker, scene_thread(scene, *index)->blockers)
            blocks_another[blocker->index] = true;
    EACH (const uint32_t, index, knot->causes) {
        SeenThread *thread = scene_thread(scene, *index);
        const bool is_behind = thread->wait.kind == OBJECT_THREAD && thread->blockers->len > 0 &&
                               !blocks_another[*index];
        g_ptr_array_add(is_behind ? cast->behind : cast->causes, thread);
    }
    /* An idle pool is stuck too once nobody is left to give it work, but it waits for no one. */
    EACH (const uint32_t, index, knot->behind) {
        SeenThread *thread = scene_thread(scene, *index);
        const bool is_idle =
            thread->wait.kind == OBJECT_CONDVAR || thread->wait.kind == OBJECT_SEMAPHORE;
        g_ptr_array_add(is_idle ? cast->bystanders : cast->behind, thread);
    }
}

Finding *explain_deadlock(const Scene *scene, const Knot *knot)
{
    g_auto(Cast) cast = cast_new();
    g_autofree bool *involved = g_new0(bool, scene->processes->len);
    cast_knot(scene, knot, &cast);
    EACH_POINTER (const SeenThread, thread, cast.causes)
        involved[thread->process->index] = true;
    EACH_POINTER (SeenThread, thread, scene->threads)
        if (!thread->proof.deadlocked && involved[thread->process->index])
            g_ptr_array_add(cast.bystanders, thread);
    return portray(scene, FINDING_DEADLOCK, &cast);
}

static bool waits_for_lock(const SeenThread *thread)
{
    return wait_is_for_lock(&thread->wait) && thread->wakeups == 0;
}

static bool waits_for_another(const SeenThread *thread)
{
    return thread->blockers->len > 0 || (thread->wait.kind == OBJECT_PIPE && thread->doubt);
}

static void choose_seeds(const Scene *scene, bool *chosen)
{
    bool any = false;
    EACH_POINTER (const SeenThread, thread, scene->threads)
        any |= chosen[thread_index] = waits_for_lock(thread);
    for (guint i = 0; !any && i < scene->processes->len; i++) {
        const SeenProcess *process = g_ptr_array_index(scene->processes, i);
        if (seen_process_is_asleep_in_futexes(process, INT64_MAX))
            EACH_POINTER (const SeenThread, thread, process->threads)
                any = chosen[thread->index] = true;
    }
    EACH_POINTER (const SeenThread, thread, scene->threads)
        chosen[thread_index] |= !any && waits_for_another(thread);
}

/* Adds whom the chosen wait for, and then whoever waits for the chosen. */
static void follow_waits(const Scene *scene, bool *chosen)
{
    g_autoptr(GPtrArray) reached = g_ptr_array_new();
    g_autofree GSList **waiters = g_new0(GSList *, scene->threads->len);
    EACH_POINTER (SeenThread, thread, scene->threads) {
        if (chosen[thread_index])
            g_ptr_array_add(reached, thread);
        EACH_POINTER (const SeenThread, blocker, thread->blockers)
            waiters[blocker->index] = g_slist_prepend(waiters[blocker->index], thread);
    }
    EACH_POINTER (const SeenThread, thread, reached) {
        EACH_POINTER (SeenThread, blocker, thread->blockers) {
            if (!chosen[blocker->index])
                g_ptr_array_add(reached, blocker);
            chosen[blocker->index] = true;
        }
    }
    EACH_POINTER (const SeenThread, thread, reached) {
        for (const GSList *link = waiters[thread->index]; link; link = link->next) {
            SeenThread *waiter = link->data;
            if (!chosen[waiter->index])
                g_ptr_array_add(reached, waiter);
            chosen[waiter->index] = true;
        }
    }
    for (guint i = 0; i < scene->threads->len; i++)
        g_slist_free(waiters[i]);
}

Finding *explain_suspicion(const Scene *scene, FindingKind kind, const bool *stalled)
{
    g_auto(Cast) cast = cast_new();
    g_autofree bool *chosen = g_new0(bool, scene->threads->len);
    g_autofree bool *involved = g_new0(bool, scene->processes->len);
    for (guint i = 0; stalled && i < scene->threads->len; i++)
        chosen[i] = stalled[i];
    if (!stalled)
        choose_seeds(scene, chosen);
    follow_waits(scene, chosen);
    g_autoptr(GArray) knots = scene_knots(scene, chosen, false);
    EACH (const Knot, knot, knots)
        cast_knot(scene, knot, &cast);
    EACH_POINTER (const SeenThread, thread, scene->threads)
        involved[thread->process->index] |= chosen[thread_index] || !stalled;
    EACH_POINTER (SeenThread, thread, scene->threads)
        if (!chosen[thread_index] && involved[thread->process->index])
            g_ptr_array_add(cast.bystanders, thread);
    return portray(scene, kind, &cast);
}
