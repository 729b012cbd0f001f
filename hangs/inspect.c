#include "hangs/inspect.h"

#include "base/each.h"
#include "history/history.h"
#include "tracee/ptrace/pause.h"

enum { SECOND_LOOK_US = 15000, AWAKE_FOR_US = 4000, SAMPLE_TRIES = 4 };

TreeSample look_arrange(Session *session)
{
    const Task task = session->options->task;
    const int64_t stall = session->options->stall_us;
    const bool is_single_look = task == TASK_LOOK || task == TASK_CORE;
    TreeSample tree = {
        .processes = g_ptr_array_new(),
        .find_holders = history_find_holders,
        .is_handed_off = history_is_handed_off,
        .outside_pipes = session->outside_pipes,
        .stops_are_snapshots = is_single_look,
        .stall_us = stall ? stall : NEVER_US,
        .is_final = is_single_look,
    };
    g_autoptr(GPtrArray) processes = processes_in_order(session);
    EACH_POINTER (const Process, process, processes) {
        const Process *parent = process_find(session, process->parent);
        /* An orphan's fate is in the hands of the command, whose end is ours too. */
        process->sample->is_orphan = !parent || parent->birth > process->birth;
        if (process->sample->is_orphan)
            parent = process->pid == session->root ? NULL : process_find(session, session->root);
        process->sample->parent = parent && parent->birth < process->birth ? parent->sample : NULL;
        process->sample->foreign = process->memory->foreign;
        process->sample->traced = process->trace_state == TRACE_ON;
        const Probes *probes = process->memory->probes;
        process->sample->timers = process->timers;
        process->sample->probed_from_start =
            probes && !probes->removed && !probes->settings.attached;
        g_ptr_array_add(tree.processes, process->sample);
    }
    return tree;
}

bool inspect_suspects_spinning(const Session *session, const ThreadSample *thread)
{
    ObjectKind kind;
    return thread->call.state == CALL_RUNNING && thread->settled &&
           history_latest_lock(thread_find(session, thread->tid), &kind) && kind == OBJECT_SPINLOCK;
}

/* A stop could cut short the write of a thread that keeps napping, so only those are paused that
 * stay on a CPU or are at a stop of ours already, unless the tree is about to be killed. */
static GArray *choose_runners(const Session *session, const TreeSample *tree, Sampling sampling)
{
    g_autoptr(GPtrArray) candidates = g_ptr_array_new();
    EACH_POINTER (const ProcessSample, process, tree->processes)
        EACH_POINTER (ThreadSample, thread, process->threads)
            if (sampling == SAMPLE_ALL
                    ? thread->call.state != CALL_BLOCKED && !process->dumped && !process->foreign
                    : inspect_suspects_spinning(session, thread))
                g_ptr_array_add(candidates, thread);
    if (candidates->len > 0 && sampling == SAMPLE_ALL)
        g_usleep(AWAKE_FOR_US);
    GArray *tids = g_array_new(false, false, sizeof(pid_t));
    const int64_t now = g_get_monotonic_time();
    const bool is_last_look = session->launched && now >= session->deadline_us;
    EACH_POINTER (ThreadSample, thread, candidates)
        if (!thread_sample_catch_asleep(thread, now) ||
            (is_last_look && thread->call.state != CALL_BLOCKED))
            g_array_append_val(tids, thread->tid);
    return tids;
}

/* Returns whether a thread was in the spinlock function, but not at the one place that proves it
 * to be waiting. */
static bool sample(const TreeSample *tree, const GArray *paused)
{
    bool unclear = false;
    EACH (const Paused, runner, paused) {
        ThreadSample *thread = tree_sample_thread_by_id(tree, runner->tid);
        const Probes *probes = process_of(thread)->memory->probes;
        const Address pc = machine_pc(&runner->machine);
        if (runner->state == PAUSE_FAILED)
            continue;
        const bool in_spin_lock = (probes && probes_in_spin_lock(probes, pc)) ||
                                  wait_is_in_spin_lock(thread->process->layout, pc);
        thread_sample_running(thread, &runner->machine, in_spin_lock, g_get_monotonic_time());
        unclear |= in_spin_lock && thread->wait.kind == OBJECT_NONE;
    }
    return unclear;
}

bool inspect_fully(Session *session, TreeSample *tree, Sampling sampling)
{
    const int64_t now = g_get_monotonic_time();
    tree->thorough = true;
    EACH_POINTER (ProcessSample, process, tree->processes) {
        const AddressSpace *memory = ((const Process *)process->owner)->memory;
        if (memory->probes)
            target_refresh_mappings(memory->target);
        else if (!process->dumped)
            layout_refresh(memory->layout);
        process_sample_fully(process, now);
    }
    /* A thread that is asleep has told of its alarm by now. */
    EACH_POINTER (Arena, arena, arenas())
        reader_drain(arena);
    EACH_POINTER (ProcessSample, process, tree->processes)
        process_sample_decode(process);
    g_autoptr(GArray) runners = choose_runners(session, tree, sampling);
    /* Spinning threads stay paused until the verdict, so that all are seen at one moment. */
    GArray *paused = pause_threads(runners);
    for (int tries = 1; sample(tree, paused) && tries < SAMPLE_TRIES; tries++) {
        pause_end(paused);
        g_usleep(AWAKE_FOR_US / 4);
        paused = pause_threads(runners);
    }
    tree_sample_solve(tree);
    const bool proven = tree->deadlocked > 0 && tree_sample_still_holds(tree);
    pause_end(paused);
    return proven;
}

bool inspect_twice(Session *session, TreeSample *tree)
{
    if (inspect_fully(session, tree, SAMPLE_ALL))
        return true;
    if (session->options->task == TASK_CORE)
        return false;
    g_usleep(SECOND_LOOK_US);
    return inspect_fully(session, tree, SAMPLE_ALL);
}
