#include "hangs/fork_note.h"

#include "base/each.h"
#include "hangs/fact_finder.h"

bool fork_may_explain(const ThreadSample *thread)
{
    const Conclusion *conclusion = thread->conclusion;
    return thread->wait.in_futex && conclusion->proof.stuck && conclusion->blockers->len == 0 &&
           !conclusion->absent_owner && !shared_mapping_of(thread);
}

/* Start times are in clock ticks; within one tick, ids tell the order. */
static unsigned count_older_threads(pid_t parent, pid_t child)
{
    const uint64_t forked = proc_start_time(child);
    g_autoptr(GArray) tids = proc_numbers("%d/task", parent);
    unsigned count = 0;
    EACH (const int, tid, tids) {
        const uint64_t started = proc_start_time(*tid);
        count += started && (started < forked || (started == forked && *tid < child));
    }
    return count;
}

void fork_note_add(Finding *finding, const ProcessSample *process)
{
    ProcStatus status;
    if (!proc_is_fork_without_exec(process->pid) || !proc_status(process->pid, &status))
        return;
    /* An orphan's new parent did not fork it. */
    g_autofree char *program = proc_link("%d/exe", process->pid);
    g_autofree char *parent_program = proc_link("%d/exe", status.parent);
    if (!program || g_strcmp0(program, parent_program) != 0)
        return;
    const unsigned threads = count_older_threads(status.parent, process->pid);
    if (threads > 1)
        finding_add_note(finding, NULL,
                         "Threads that could end the wait stayed behind at a fork: pid %d has only "
                         "one of the %u that pid %d had. Start threads after the fork, or exec at "
                         "once",
                         process->pid, threads, status.parent);
}
