#include "supervisor/callers.h"

#include "base/each.h"
#include "tracee/live.h"

#include <sys/syscall.h>

static bool has_proofs(pid_t tid, const Caller *caller)
{
    g_autoptr(Target) target = tid > 0 ? live_target_new(tid) : NULL;
    for (size_t i = 0; target && i < G_N_ELEMENTS(caller->proofs); i++)
        if (target_read_u64(target, caller->proofs[i].at) != caller->proofs[i].value)
            return false;
    return target != NULL;
}

/* Newer threads come last. Those that `known` has a Thread for are passed over, unless it is NULL.
 */
static pid_t thread_with_local_id(pid_t pid, pid_t local_tid, const ProcessTree *known)
{
    g_autoptr(GArray) tids = proc_numbers("%d/task", pid);
    for (guint i = tids->len; i-- > 0;) {
        const pid_t tid = g_array_index(tids, int, i);
        const Thread *thread = known ? tree_thread(known, tid) : NULL;
        ProcStatus status;
        if (!(thread && thread->probes) && proc_status(tid, &status) &&
            status.local_tid == local_tid)
            return tid;
    }
    return 0;
}

pid_t caller_find_in_process(const Process *process, pid_t local_tid)
{
    return thread_with_local_id(process->pid, local_tid, process->tree);
}

/* Looks through the tree and the descendants that it has yet to hear of, newest first. With no
 * `local_tid`, any process that has the proofs will do. */
static pid_t search(const ProcessTree *tree, const Caller *caller, pid_t local_tid)
{
    g_autoptr(GPtrArray) known = tree_in_order(tree);
    g_autoptr(GArray) pids = g_array_new(false, false, sizeof(pid_t));
    EACH_POINTER (const Process, process, known)
        g_array_append_val(pids, process->pid);
    while (pids->len > 0) {
        const pid_t pid = g_array_index(pids, pid_t, pids->len - 1);
        g_array_set_size(pids, pids->len - 1);
        const pid_t found = !has_proofs(pid, caller) ? 0
                            : local_tid              ? thread_with_local_id(pid, local_tid, NULL)
                                                     : pid;
        if (found)
            return found;
        g_autoptr(GArray) tids = proc_numbers("%d/task", pid);
        g_autoptr(GArray) children = g_array_new(false, false, sizeof(pid_t));
        EACH (const int, tid, tids)
            proc_children(*tid, children);
        EACH (const pid_t, child, children)
            g_array_append_vals(pids, child, !tree_process(tree, *child));
    }
    return 0;
}

pid_t caller_find_fork(const ProcessTree *tree, const Caller *caller)
{
    return has_proofs(caller->libc_tid, caller) ? caller->libc_tid
           : has_proofs(caller->tid, caller)    ? caller->tid
                                                : search(tree, caller, 0);
}

/* A sandboxed recorder gives only libc's id, which in the child of a vfork is its parent's. */
static pid_t or_its_vfork_child(pid_t tid, const Caller *caller)
{
    const ProcCall call = proc_call(tid);
    g_autoptr(GArray) children = g_array_new(false, false, sizeof(pid_t));
    if (call.state == CALL_BLOCKED && call.number != SYS_futex)
        proc_children(tid, children);
    EACH (const pid_t, child, children)
        if (has_proofs(*child, caller))
            return *child;
    return tid;
}

pid_t caller_find_thread(const ProcessTree *tree, const Caller *caller)
{
    const pid_t claimed = caller->tid ? caller->tid : caller->libc_tid;
    pid_t tid = has_proofs(claimed, caller) ? claimed : search(tree, caller, claimed);
    if (caller->tid)
        return tid;
    tid = tid ? tid : search(tree, caller, 0);
    return tid ? or_its_vfork_child(tid, caller) : 0;
}
