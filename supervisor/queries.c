#include "supervisor/queries.h"

#include "checkers/checker.h"
#include "checkers/prediction.h"
#include "checkers/provoke.h"
#include "checkers/races.h"
#include "checkers/stack_snapshots.h"
#include "history/history.h"
#include "supervisor/privilege.h"
#include "supervisor/release.h"

/* `id` is as the asker knows it, in its own pid namespace. */
static const Thread *find_by_local_id(const Thread *asker, pid_t id)
{
    const Session *session = asker->process->session;
    if (thread_local_id(NULL, asker->tid) == asker->tid)
        return thread_find(session, id);
    g_autofree char *own_namespace = proc_link("%d/ns/pid", asker->tid);
    GHashTableIter each;
    g_hash_table_iter_init(&each, session->threads);
    for (gpointer next; g_hash_table_iter_next(&each, NULL, &next);) {
        const Thread *thread = next;
        g_autofree char *their_namespace = proc_link("%d/ns/pid", thread->tid);
        if (g_strcmp0(own_namespace, their_namespace) == 0 &&
            thread_local_id(NULL, thread->tid) == id)
            return thread;
    }
    return NULL;
}

static Reply on_ptrace(Thread *thread, int request, pid_t pid)
{
    Session *session = thread->process->session;
    const Thread *asker = thread->vfork_child ? thread_find(session, thread->vfork_child) : thread;
    const Thread *wanted = request == PTRACE_TRACEME ? asker : find_by_local_id(thread, pid);
    if (!wanted || wanted->process->trace_state == TRACE_NONE)
        return REPLY_YES;
    space_remark_blind(thread->process->memory,
                       "what it traces was let go, since a process can have "
                       "only one tracer; there, only hangs are found");
    release_soon(wanted->process);
    return REPLY_LATER;
}

static Reply on_question(void *owner, QueryKind query, const Call *call)
{
    Thread *thread = owner;
    Process *process = thread->process;
    if (query == QUERY_STEER)
        return process->session->steering ? steering_ask(process->session->steering, thread)
                                          : REPLY_YES;
    if (query == QUERY_PTRACE)
        return on_ptrace(thread, (int)call->arguments[0], (pid_t)call->arguments[1]);
    if (thread->vfork_child)
        return REPLY_YES;
    if (query == QUERY_UNDUMPABLE && privilege_covers_all())
        return REPLY_YES;
    if (query == QUERY_UNDUMPABLE) {
        space_remark_blind(process->memory, "it makes itself undumpable, so it was let go and is "
                                            "not watched; run dlwatch with CAP_SYS_PTRACE");
    } else if (query == QUERY_LEAK_CHECK) {
        space_remark_blind(process->memory, "its leak check needs ptrace, so it was let go; from "
                                            "here on, only hangs are found");
    } else {
        hangs_look_at_exit(process);
        predictions_flush_for(process->session->predictions, process->memory);
    }
    if (query == QUERY_EXIT)
        return REPLY_YES;
    report_remark(process->session->report, REMARK_DETAIL, "%s: let go", process->memory->name);
    release_soon(process);
    return REPLY_LATER;
}

static bool on_stranger(void *owner, uint64_t thread_pointer)
{
    AddressSpace *memory = owner;
    const Process *process = process_find(memory->session, memory->pid);
    const pid_t local_tid = wait_thread_id_at(memory->target, address_of(thread_pointer));
    Thread *thread = thread_find(memory->session, local_tid);
    if (!process || process->memory != memory)
        return false;
    if (!thread || thread->process != process ||
        (g_hash_table_size(process->threads) > 1 &&
         thread_local_id(NULL, local_tid) != local_tid)) {
        GHashTableIter each;
        g_hash_table_iter_init(&each, process->threads);
        thread = NULL;
        for (gpointer next; !thread && g_hash_table_iter_next(&each, &next, NULL);)
            if (!((Thread *)next)->track &&
                thread_local_id(NULL, ((Thread *)next)->tid) == local_tid)
                thread = next;
    }
    if (!thread || thread->track)
        return false;
    thread_start_track(thread, thread_pointer, local_tid);
    return true;
}

static void on_loader(void *owner)
{
    AddressSpace *memory = owner;
    probes_update(memory->probes);
    races_on_code_loaded(memory, false);
}

static void on_blind(void *owner, const char *what)
{
    space_remark_blind(owner, what);
}

void questions_listen(void)
{
    static const Listener listener = {history_on_event, on_question, glimpse_take,
                                      on_stranger,      on_loader,   on_blind};
    listener_set(&listener);
}
