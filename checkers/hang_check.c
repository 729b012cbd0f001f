#include "checkers/checker.h"

#include "base/each.h"
#include "checkers/exit_watch.h"
#include "checkers/prediction.h"
#include "hangs/inspect.h"
#include "hangs/roles.h"
#include "history/history.h"
#include "supervisor/release.h"

enum {
    /* Sweeps take this small a share of one core, except that few threads are looked at often. */
    SWEEP_COST_FACTOR = 150,
    FEW_THREADS = 64,
    SLOWEST_FOR_FEW_US = 30000,
    SLOWEST_US = 5000000,
    OTHER_CYCLES_US = 50000,
    DISMISSED_FOR_US = 1000000,
    SPIN_SAMPLE_US = 40000,
};

static bool is_news(const TreeSample *tree, const WaitGroup *group)
{
    EACH (const uint32_t, index, group->causes)
        if (tree_sample_thread(tree, *index)->reported &&
            wait_is_for_lock(&tree_sample_thread(tree, *index)->wait))
            return false;
    EACH (const uint32_t, index, group->causes)
        if (!tree_sample_thread(tree, *index)->reported)
            return true;
    return false;
}

/* Adds the processes of the new deadlocks to `culprits`. */
static void report_deadlocks(Session *session, const TreeSample *tree, GPtrArray *culprits)
{
    g_autofree bool *stuck = g_new(bool, tree->threads->len);
    EACH_POINTER (const ThreadSample, thread, tree->threads)
        stuck[thread_index] = thread->proof.deadlocked;
    predictions_drop_come_true(session->predictions, tree);
    g_autoptr(GArray) groups = tree_sample_groups(tree, stuck, true);
    EACH (const WaitGroup, group, groups) {
        if (!is_news(tree, group))
            continue;
        g_autoptr(Finding) finding = roles_explain_deadlock(tree, group);
        finding->provoked = session->steering != NULL;
        report_finding(session->report, finding);
        session->deadlocked = true;
        EACH (const uint32_t, index, group->causes)
            if (!g_ptr_array_find(culprits, process_of(tree_sample_thread(tree, *index)), NULL))
                g_ptr_array_add(culprits, process_of(tree_sample_thread(tree, *index)));
    }
    EACH_POINTER (ThreadSample, thread, tree->threads)
        thread->reported |= thread->proof.deadlocked;
}

static void act_on(Session *session, const TreeSample *tree, const GPtrArray *culprits)
{
    const DeadlockAction action = session->options->on_deadlock;
    const bool all_stuck = tree->deadlocked == tree->threads->len;
    if (culprits->len == 0 || action == ON_DEADLOCK_CONTINUE)
        return;
    if (action != ON_DEADLOCK_KILL_PROCESS && !session->last_look_us)
        session->last_look_us = g_get_monotonic_time() + (all_stuck ? 0 : OTHER_CYCLES_US);
    session->to_be_killed = action == ON_DEADLOCK_KILL;
    EACH_POINTER (Process, process, culprits) {
        if (action == ON_DEADLOCK_KILL_PROCESS)
            release_kill(process, SIGKILL);
        process->to_be_stopped = action == ON_DEADLOCK_STOP;
    }
}

static void handle_proof(Session *session, const TreeSample *tree)
{
    g_autoptr(GPtrArray) culprits = g_ptr_array_new();
    report_deadlocks(session, tree, culprits);
    act_on(session, tree, culprits);
}

/* Marks the threads that have stalled; returns whether that is news. */
static bool find_stalls(const Session *session, const TreeSample *tree, bool *stalled)
{
    /* By the scene's own clock, or a wait could be a stall one sweep before it is a deadlock. */
    const int64_t since = tree->solved_us - session->options->stall_us;
    g_autoptr(GHashTable) told = g_hash_table_new(NULL, NULL);
    bool news = false;
    EACH_POINTER (const ThreadSample, thread, tree->threads)
        if (thread->stall_reported && wait_is_for_lock(&thread->wait))
            g_hash_table_add(told, (gpointer)thread->wait.address);
    EACH_POINTER (const ProcessSample, process, tree->processes) {
        const bool whole = process_sample_is_asleep_in_futexes(process, since);
        EACH_POINTER (const ThreadSample, thread, process->threads) {
            const bool is_stalled = whole || (thread->spun_on ? thread->spun_since_us <= since
                                                              : wait_is_for_lock(&thread->wait) &&
                                                                    thread->since_us <= since);
            stalled[thread->index] = is_stalled && !thread->reported &&
                                     thread->status.state != 'T' && thread->status.state != 't';
            news |= stalled[thread->index] && !thread->stall_reported &&
                    !(wait_is_for_lock(&thread->wait) &&
                      g_hash_table_contains(told, thread->wait.address));
        }
    }
    return news && session->options->stall_us;
}

static bool has_stall(const Session *session, const TreeSample *tree)
{
    g_autofree bool *stalled = g_new0(bool, tree->threads->len);
    return find_stalls(session, tree, stalled);
}

/* A close look first, as a thread seen in the same call at every glance may have woken between. */
static void report_stall(Session *session, TreeSample *tree)
{
    const bool proven = inspect_fully(session, tree, SAMPLE_SPINLOCK_USERS) ||
                        (has_stall(session, tree) && inspect_twice(session, tree));
    if (proven)
        handle_proof(session, tree);
    g_autofree bool *stalled = g_new0(bool, tree->threads->len);
    if (!find_stalls(session, tree, stalled))
        return;
    g_autoptr(Finding) finding = roles_explain_suspicion(tree, FINDING_STALL, stalled);
    finding->elapsed_ms = session->options->stall_us / 1000;
    report_finding(session->report, finding);
    EACH_POINTER (ThreadSample, thread, tree->threads)
        thread->stall_reported |= stalled[thread_index] || wait_is_for_lock(&thread->wait);
}

void hangs_report_at_exit(Session *session, const TreeSample *tree, bool proven)
{
    g_autoptr(GPtrArray) culprits = g_ptr_array_new();
    if (proven)
        report_deadlocks(session, tree, culprits);
    EACH_POINTER (const ThreadSample, thread, tree->threads) {
        if (thread->proof.escape != ESCAPE_SHUTDOWN || thread->reported)
            continue;
        space_read_name(process_of(thread)->memory);
        report_remark(session->report, REMARK_CLOSING,
                      "%s: it ended while a thread was waiting for a lock whose owner had gone; "
                      "some runtimes shut down that way, so this is not a finding",
                      process_of(thread)->memory->name);
    }
}

static bool wants_close_look(const Session *session, const TreeSample *tree, int64_t now)
{
    EACH_POINTER (const ThreadSample, thread, tree->threads)
        if (!thread->reported && thread->dismissed_until_us <= now &&
            (thread->proof.deadlocked || inspect_suspects_spinning(session, thread)))
            return true;
    return false;
}

static void check_suspects(Session *session, TreeSample *tree, int64_t now)
{
    if (inspect_fully(session, tree, SAMPLE_SPINLOCK_USERS))
        handle_proof(session, tree);
    bool held_back = false;
    EACH_POINTER (const ThreadSample, thread, tree->threads)
        held_back |= !thread->proof.deadlocked && (thread->doubt || thread->proof.escape);
    /* A quick look cannot see what this one has, and would raise the same alarm every time. */
    EACH_POINTER (ThreadSample, thread, tree->threads) {
        if (inspect_suspects_spinning(session, thread))
            thread->dismissed_until_us = now + SPIN_SAMPLE_US;
        else if (held_back && !thread->proof.deadlocked && thread->wait.kind != OBJECT_NONE)
            thread->dismissed_until_us = now + DISMISSED_FOR_US;
    }
}

static void mention_the_unreadable(const TreeSample *tree)
{
    EACH_POINTER (const ThreadSample, thread, tree->threads)
        if (thread->call.state == CALL_UNREADABLE && thread->settled && thread->status.has_memory &&
            proc_is_forbidden(thread->tid))
            space_remark_blind(process_of(thread)->memory,
                               "it is another user's or undumpable, so its hangs are not seen; "
                               "run dlwatch with CAP_SYS_PTRACE");
}

static void sweep(Session *session, TreeSample *tree, int64_t now)
{
    bool changed = false;
    EACH_POINTER (ProcessSample, process, tree->processes)
        changed |= process_sample_quickly(process, now);
    if (!changed && now < session->solved_us + G_USEC_PER_SEC / 4)
        return;
    session->solved_us = now;
    tree_sample_solve(tree);
    EACH_POINTER (ThreadSample, thread, tree->threads)
        if (!inspect_suspects_spinning(session, thread))
            thread->spun_on = NULL;
    if (wants_close_look(session, tree, now))
        check_suspects(session, tree, now);
    if (!session->last_look_us && !session->steering && has_stall(session, tree))
        report_stall(session, tree);
    mention_the_unreadable(tree);
    sentries_post(session, tree);
}

void hangs_sweep(Session *session)
{
    const int64_t began = g_get_monotonic_time();
    const bool is_last = session->last_look_us && began >= session->last_look_us;
    struct timespec before, after;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &before);
    processes_discover(session, true);
    g_auto(TreeSample) tree = look_arrange(session);
    if (!is_last)
        sweep(session, &tree, began);
    else if (inspect_fully(session, &tree, SAMPLE_SPINLOCK_USERS))
        handle_proof(session, &tree);
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &after);
    const int64_t cost =
        (after.tv_sec - before.tv_sec) * G_USEC_PER_SEC + (after.tv_nsec - before.tv_nsec) / 1000;
    size_t threads = 0;
    EACH_POINTER (const ProcessSample, process, tree.processes)
        threads += process->threads->len;
    session->next_sweep_us =
        began + CLAMP(cost * SWEEP_COST_FACTOR, FIRST_SWEEP_US,
                      threads <= FEW_THREADS ? SLOWEST_FOR_FEW_US : SLOWEST_US);
    if (session->last_look_us)
        session->next_sweep_us = session->last_look_us;
    session->over |= is_last || (!session->launched && !process_find(session, session->root));
}

/* Returns whether a deadlock stands. */
static bool take_stock(Session *session, FindingKind otherwise)
{
    processes_discover(session, false);
    g_auto(TreeSample) tree = look_arrange(session);
    g_autoptr(GPtrArray) culprits = g_ptr_array_new();
    tree.is_final = true;
    const bool proven = inspect_twice(session, &tree);
    if (proven)
        report_deadlocks(session, &tree, culprits);
    act_on(session, &tree, culprits);
    mention_the_unreadable(&tree);
    if (proven || session->steering || session->last_look_us)
        return true;
    g_autoptr(Finding) finding = roles_explain_suspicion(&tree, otherwise, NULL);
    finding->elapsed_ms = otherwise == FINDING_TIMEOUT ? session->options->timeout_us / 1000 : 0;
    report_finding(session->report, finding);
    return false;
}

void hangs_time_out(Session *session)
{
    const bool deadlocked = take_stock(session, FINDING_TIMEOUT);
    session->timed_out = session->over = true;
    session->to_be_killed |=
        session->launched && !(deadlocked && session->options->on_deadlock == ON_DEADLOCK_STOP);
}

void hangs_look_once(Session *session)
{
    take_stock(session, FINDING_SNAPSHOT);
}

void hangs_look_at_exit(Process *process)
{
    Session *session = process->session;
    bool any_waits = false;
    GHashTableIter each;
    g_hash_table_iter_init(&each, process->threads);
    /* Nearly always, no thread even holds or wants a lock. */
    for (gpointer next; !any_waits && g_hash_table_iter_next(&each, &next, NULL);) {
        const Thread *thread = next;
        ObjectKind kind;
        const Address lock = history_latest_lock(thread, &kind);
        const ProcCall call = lock ? proc_call(thread->tid) : (ProcCall){0};
        any_waits = lock && (call.state == CALL_RUNNING ||
                             address_within(address_of(call.arguments[0]), lock, 16));
    }
    if (!any_waits)
        return;
    g_auto(TreeSample) tree = look_arrange(session);
    /* The rest of the tree goes on, and may yet pass its batons. */
    g_ptr_array_set_size(tree.processes, 0);
    g_ptr_array_add(tree.processes, process->sample);
    process->sample->parent = NULL;
    tree.is_final = tree.is_exiting = true;
    hangs_report_at_exit(session, &tree, inspect_fully(session, &tree, SAMPLE_SPINLOCK_USERS));
}
