#include "hangs/proof.h"

#include "analysis/wait_graph.h"
#include "base/each.h"

/* What can still run, as seen from one process. */
typedef struct {
    bool itself;
    bool below;     /* it, or a descendant in the foreground */
    bool relatives; /* `below` of it or of any ancestor */
} Running;

typedef struct {
    const Facts *facts;
    Proof *proofs;
    WaitNode *nodes;
    Running *running;
    GPtrArray *shortened; /* lists of awaited threads that an escape has taken one from */
} Prover;

/* Healthy programs rest in these for days. */
static bool is_idle(const ThreadFacts *thread)
{
    return object_is_idle(thread->kind) || thread->handed_off ||
           (thread->kind == OBJECT_PIPE && thread->mode == MODE_READ);
}

static bool ends_at_a_signal(const ThreadFacts *thread)
{
    return thread->kind == OBJECT_FILE_LOCK || thread->kind == OBJECT_PIPE ||
           thread->kind == OBJECT_CHILD;
}

static WaitNode plain_node(const ThreadFacts *thread)
{
    WaitNode node = {thread->process, NEEDS_NOTHING, NULL, false};
    if (thread->kind == OBJECT_NONE || thread->timed || thread->ends_unseen)
        return node;
    node.need = thread->awaited ? NEEDS_THREADS : NEEDS_ANYONE;
    node.others = thread->awaited ? thread->awaited : thread->sharers;
    if (thread->owner_is_gone || !node.others)
        node.need = NEEDS_GONE_THREAD;
    return node;
}

static void solve(const Prover *prover)
{
    wait_graph_solve(prover->nodes, prover->facts->thread_count, prover->facts->process_count);
}

/* With `counting_timers`, a process also runs if a timer will call a handler of its own. */
static void find_running(const Prover *prover, bool counting_timers)
{
    const Facts *facts = prover->facts;
    Running *running = prover->running;
    for (size_t i = 0; i < facts->process_count; i++) {
        const ProcessFacts *process = &facts->processes[i];
        running[i] =
            (Running){.below = counting_timers && process->has_timer && process->timer_has_handler};
    }
    for (size_t i = 0; i < facts->thread_count; i++)
        running[facts->threads[i].process].itself |= !prover->nodes[i].stuck;
    for (size_t i = facts->process_count; i-- > 0;) {
        const ProcessFacts *process = &facts->processes[i];
        running[i].below |= running[i].itself;
        if (process->parent != NO_PARENT && !process->in_background)
            running[process->parent].below |= running[i].below;
    }
    for (size_t i = 0; i < facts->process_count; i++) {
        const uint32_t parent = facts->processes[i].parent;
        running[i].relatives =
            running[i].below || (parent != NO_PARENT && running[parent].relatives);
    }
}

static bool awaits_itself(const WaitNode *node, uint32_t index)
{
    if (node->need == NEEDS_THREADS)
        EACH (const uint32_t, other, node->others)
            if (*other == index)
                return true;
    return false;
}

static bool awaits_foreign_unlock(const Prover *prover, uint32_t index)
{
    const ThreadFacts *thread = &prover->facts->threads[index];
    const WaitNode *node = &prover->nodes[index];
    return (thread->owner_is_gone && node->need == NEEDS_GONE_THREAD) ||
           (thread->anyone_may_unlock && awaits_itself(node, index));
}

static bool a_sharer_runs(const Prover *prover, const ThreadFacts *thread)
{
    if (thread->sharers)
        EACH (const uint32_t, process, thread->sharers)
            if (prover->running[*process].itself)
                return true;
    return prover->running[thread->process].itself;
}

/* The only unusual means by which a stuck thread is taken to get free. */
static Escape find_escape(const Prover *prover, uint32_t index)
{
    const ThreadFacts *thread = &prover->facts->threads[index];
    const ProcessFacts *process = &prover->facts->processes[thread->process];
    const Running *running = &prover->running[thread->process];
    if (process->has_timer && process->timer_due_in_us <= prover->facts->stall_us &&
        !prover->facts->is_exiting)
        return ESCAPE_TIMER;
    if (thread->at_cancellation_point && process->uses_cancellation && running->itself)
        return ESCAPE_CANCEL;
    if (ends_at_a_signal(thread) && running->relatives)
        return ESCAPE_SIGNAL;
    if (awaits_foreign_unlock(prover, index) && a_sharer_runs(prover, thread))
        return ESCAPE_UNLOCK;
    return ESCAPE_NONE;
}

/* An unlock on its behalf still leaves a writer waiting for the other readers. */
static void take_escape(const Prover *prover, uint32_t index, Escape escape)
{
    const GArray *awaited = prover->facts->threads[index].awaited;
    WaitNode *node = &prover->nodes[index];
    prover->proofs[index].escape = escape;
    node->need = NEEDS_NOTHING;
    if (!awaited || (escape != ESCAPE_UNLOCK && escape != ESCAPE_SHUTDOWN))
        return;
    GArray *rest = g_array_new(false, false, sizeof(uint32_t));
    EACH (const uint32_t, other, awaited)
        if (*other != index || escape == ESCAPE_SHUTDOWN)
            g_array_append_val(rest, *other);
    g_ptr_array_add(prover->shortened, rest);
    node->need = NEEDS_THREADS;
    node->others = rest;
}

/* Returns whether any thread got a new way out, which may in turn give others one. */
static bool allow_for_escapes(const Prover *prover)
{
    const Facts *facts = prover->facts;
    bool changed = false;
    find_running(prover, false);
    for (uint32_t i = 0; i < facts->thread_count; i++) {
        const ThreadFacts *thread = &facts->threads[i];
        if (!prover->nodes[i].stuck)
            continue;
        const bool shuts_down = facts->is_exiting && thread->owner_is_gone &&
                                prover->nodes[i].need == NEEDS_GONE_THREAD;
        const Escape escape = shuts_down ? ESCAPE_SHUTDOWN : find_escape(prover, i);
        const bool waited_out = facts->is_final || thread->waited_us >= facts->stall_us;
        if (escape != ESCAPE_NONE && (shuts_down || !waited_out)) {
            take_escape(prover, i, escape);
            changed = true;
        } else if (escape != ESCAPE_NONE) {
            prover->proofs[i].escape = escape;
        }
    }
    return changed;
}

static void excuse_idle_waits(const Prover *prover)
{
    const Facts *facts = prover->facts;
    find_running(prover, true);
    for (uint32_t i = 0; i < facts->thread_count; i++) {
        const ThreadFacts *thread = &facts->threads[i];
        if (!prover->nodes[i].stuck || !is_idle(thread))
            continue;
        if (facts->processes[thread->process].has_handler)
            take_escape(prover, i, ESCAPE_HANDLER);
        else if (prover->running[thread->process].relatives)
            take_escape(prover, i, ESCAPE_RELATIVE);
    }
}

static bool rests_on_tree(const Prover *prover, uint32_t index)
{
    const ThreadFacts *thread = &prover->facts->threads[index];
    const bool may_be_cancelled = thread->at_cancellation_point &&
                                  prover->facts->processes[thread->process].uses_cancellation;
    return is_idle(thread) ||
           (prover->proofs[index].escape == ESCAPE_NONE &&
            (ends_at_a_signal(thread) || may_be_cancelled || awaits_foreign_unlock(prover, index)));
}

size_t prove_deadlocks(const Facts *facts, Proof *proofs)
{
    const size_t count = facts->thread_count;
    g_autofree WaitNode *plain = g_new(WaitNode, count);
    g_autofree Running *running = g_new(Running, facts->process_count);
    g_autofree bool *deadlocked = g_new(bool, count);
    g_autoptr(GPtrArray) shortened = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    for (size_t i = 0; i < count; i++)
        plain[i] = plain_node(&facts->threads[i]);
    const size_t stuck = wait_graph_solve(plain, count, facts->process_count);
    for (size_t i = 0; i < count; i++)
        proofs[i] = (Proof){.stuck = plain[i].stuck};
    if (stuck == 0)
        return 0;

    g_autofree WaitNode *nodes = g_memdup2(plain, count * sizeof *plain);
    const Prover prover = {facts, proofs, nodes, running, shortened};
    while (allow_for_escapes(&prover))
        solve(&prover);
    excuse_idle_waits(&prover);
    solve(&prover);

    for (size_t i = 0; i < count; i++)
        deadlocked[i] = nodes[i].stuck;
    const size_t total = wait_graph_add_waiters(plain, count, facts->process_count, deadlocked);
    for (uint32_t i = 0; i < count; i++) {
        proofs[i].deadlocked = deadlocked[i];
        proofs[i].rests_on_tree = nodes[i].stuck && rests_on_tree(&prover, i);
        /* One that is merely behind a deadlock adds no assumption to it. */
        if (deadlocked[i] && !nodes[i].stuck)
            proofs[i].escape = ESCAPE_NONE;
    }
    return total;
}
