#include "supervisor/queries.h"

#include "runtimes/futex.h"
#include "supervisor/privilege.h"
#include "supervisor/release.h"

/* `id` is as the asker knows it, in its own pid namespace. */
static const Thread *find_by_local_id(const Thread *asker, pid_t id)
{
    const ProcessTree *tree = asker->process->tree;
    if (thread_local_id(NULL, asker->tid) == asker->tid)
        return tree_thread(tree, id);
    g_autofree char *own_namespace = proc_link("%d/ns/pid", asker->tid);
    GHashTableIter each;
    g_hash_table_iter_init(&each, tree->threads);
    for (gpointer next; g_hash_table_iter_next(&each, NULL, &next);) {
        const Thread *thread = next;
        g_autofree char *their_namespace = proc_link("%d/ns/pid", thread->tid);
        if (g_strcmp0(own_namespace, their_namespace) == 0 &&
            thread_local_id(NULL, thread->tid) == id)
            return thread;
    }
    return NULL;
}

static Reply let_go(Tracer *tracer, const Thread *asker, Process *process, const char *why)
{
    if (why)
        space_remark_blind(asker->process->space, tracer->run->report, why);
    report_remark(tracer->run->report, REMARK_DETAIL, "%s: let go", process->space->name);
    release_soon(tracer, process);
    return REPLY_LATER;
}

static Reply on_ptrace(Tracer *tracer, Thread *thread, int request, pid_t pid)
{
    const Thread *child = tree_thread(tracer->run->tree, thread->vfork_child);
    const Thread *wanted = request != PTRACE_TRACEME ? find_by_local_id(thread, pid)
                           : child                   ? child
                                                     : thread;
    if (!wanted || wanted->process->trace_state == TRACE_NONE)
        return REPLY_YES;
    return let_go(tracer, thread, wanted->process,
                  "what it traces was let go, since a process can have only one tracer; there, "
                  "only hangs are found");
}

static Reply on_query(void *context, Thread *thread, const Query *query)
{
    Tracer *tracer = context;
    if (query->kind == QUERY_PTRACE)
        return on_ptrace(tracer, thread, (int)query->arguments[0], (pid_t)query->arguments[1]);
    if (thread->vfork_child || (query->kind == QUERY_UNDUMPABLE && privilege_covers_all()))
        return REPLY_YES;
    if (query->kind == QUERY_UNDUMPABLE)
        return let_go(tracer, thread, thread->process,
                      "it makes itself undumpable, so it was let go and is not watched; run "
                      "dlwatch with CAP_SYS_PTRACE");
    if (query->kind == QUERY_LEAK_CHECK)
        return let_go(tracer, thread, thread->process,
                      "its leak check needs ptrace, so it was let go; from here on, only hangs "
                      "are found");
    if (query->kind != QUERY_LEAK_EXIT)
        return checkers_on_query(tracer->checkers, thread, query);
    checkers_on_query(tracer->checkers, thread, &(Query){.kind = QUERY_EXIT});
    return let_go(tracer, thread, thread->process, NULL);
}

static bool on_unknown_thread(void *context, AddressSpace *space, Address handle)
{
    const ProcessTree *tree = ((const Tracer *)context)->run->tree;
    const Process *process = tree_process(tree, space->pid);
    const pid_t local_tid = thread_id_at(space->target, handle);
    Thread *thread = tree_thread(tree, local_tid);
    if (!process || process->space != space)
        return false;
    if (!thread || thread->process != process ||
        (g_hash_table_size(process->threads) > 1 &&
         thread_local_id(NULL, local_tid) != local_tid)) {
        GHashTableIter each;
        g_hash_table_iter_init(&each, process->threads);
        thread = NULL;
        for (gpointer next; !thread && g_hash_table_iter_next(&each, &next, NULL);)
            if (!((Thread *)next)->probes &&
                thread_local_id(NULL, ((Thread *)next)->tid) == local_tid)
                thread = next;
    }
    if (!thread || thread->probes)
        return false;
    thread_record(thread, (NewThread){.handle = handle, .local_tid = local_tid});
    return true;
}

static News on_event(void *context, Thread *thread, const Event *event)
{
    return checkers_on_event(((const Tracer *)context)->checkers, thread, event);
}

static bool on_upcoming(Thread *thread, size_t depth, Address lock, LockMode mode)
{
    return history_prefetch(thread->history, depth, lock, mode);
}

static void on_code_loaded(void *context, AddressSpace *space)
{
    const Tracer *tracer = context;
    Thread *first = tree_thread(tracer->run->tree, space->pid);
    if (first)
        tracer_announce(tracer, first, EVENT_CODE_LOADED);
}

static void on_blind(void *context, AddressSpace *space, const char *what)
{
    space_remark_blind(space, ((const Tracer *)context)->run->report, what);
}

ProbeHandlers queries_handlers(Tracer *tracer)
{
    return (ProbeHandlers){on_event, on_query, on_unknown_thread, on_code_loaded,
                           on_blind, tracer,   on_upcoming};
}
