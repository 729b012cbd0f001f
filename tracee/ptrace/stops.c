#include "tracee/ptrace/stops.h"

#include "tracee/ptrace/restart.h"

#include <sys/wait.h>

enum { MOST_PUT_OFF = 8 };

static GQueue queue = G_QUEUE_INIT;
/* A SIGCHLD has been taken since the last full search, and it may have stood for several stops. */
static bool search_is_due;
static unsigned searches_put_off;

static sigset_t child_signal(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    return set;
}

void stops_init(void)
{
    const sigset_t set = child_signal();
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &set, NULL);
}

static StopKind kind_of(int status, bool traced)
{
    if (!WIFSTOPPED(status))
        return STOP_DEATH;
    if (!traced)
        return STOP_GROUP;
    switch (status >> 16) {
    case 0:
        return WSTOPSIG(status) == (SIGTRAP | 0x80) ? STOP_SYSCALL : STOP_SIGNAL;
    case PTRACE_EVENT_STOP:
        return WSTOPSIG(status) == SIGTRAP ? STOP_INTERRUPT : STOP_GROUP;
    case PTRACE_EVENT_EXEC:
        return STOP_EXEC;
    case PTRACE_EVENT_EXIT:
        return STOP_EXITING;
    default:
        return STOP_SPAWN;
    }
}

/* Peeks first, because a thread's name goes when it is reaped. */
static bool reap(idtype_t which, pid_t tid, Stop *stop)
{
    siginfo_t info = {0};
    if (waitid(which, (id_t)tid, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) != 0 ||
        info.si_pid == 0)
        return false;
    *stop = (Stop){.tid = info.si_pid};
    if (info.si_code != CLD_TRAPPED && info.si_code != CLD_STOPPED)
        proc_thread_name(stop->tid, stop->name);
    if (waitpid(stop->tid, &stop->status, WUNTRACED | WNOHANG | __WALL) <= 0)
        return false;
    stop->kind = kind_of(stop->status, info.si_code != CLD_STOPPED);
    stop->signo = stop->kind == STOP_DEATH ? 0 : WSTOPSIG(stop->status);
    return true;
}

void stops_put_back(const Stop *stop)
{
    g_queue_push_tail(&queue, g_memdup2(stop, sizeof *stop));
}

void stops_note_signal(pid_t sender)
{
    Stop stop;
    search_is_due = true;
    if (sender > 0 && reap(P_PID, sender, &stop))
        stops_put_back(&stop);
}

void stops_collect_signalled(void)
{
    const sigset_t set = child_signal();
    siginfo_t info;
    if (sigtimedwait(&set, &info, &(struct timespec){0}) > 0)
        stops_note_signal(info.si_pid);
    /* A search takes as long as there are threads, so a known stop is served first, but not for
     * ever. */
    if (search_is_due && (queue.length == 0 || ++searches_put_off > MOST_PUT_OFF))
        stops_collect();
}

void stops_collect(void)
{
    search_is_due = false;
    searches_put_off = 0;
    for (Stop stop; reap(P_ALL, 0, &stop);)
        stops_put_back(&stop);
}

bool stops_queued(void)
{
    return queue.length > 0;
}

bool stops_may_be_ready(void)
{
    return queue.length > 0 || search_is_due;
}

bool stops_next(Stop *stop)
{
    g_autofree Stop *head = g_queue_pop_head(&queue);
    if (head)
        *stop = *head;
    return head != NULL;
}

static gint differs_from_tid(gconstpointer stop, gconstpointer tid)
{
    return ((const Stop *)stop)->tid != GPOINTER_TO_INT(tid);
}

static bool take(pid_t tid, Stop *stop)
{
    GList *link = g_queue_find_custom(&queue, GINT_TO_POINTER(tid), differs_from_tid);
    if (!link)
        return reap(P_PID, tid, stop);
    *stop = *(Stop *)link->data;
    g_free(link->data);
    g_queue_delete_link(&queue, link);
    return true;
}

bool stops_await(pid_t tid, int64_t deadline_us, Stop *stop)
{
    enum { PATIENCE_US = 2000 };
    const sigset_t set = child_signal();
    const struct timespec patience = {0, PATIENCE_US * 1000L};
    bool found;
    while (!(found = take(tid, stop)) && g_get_monotonic_time() < deadline_us) {
        if (sigtimedwait(&set, NULL, &patience) > 0)
            search_is_due = true;
        else
            stops_collect(); /* it may be in an exec that waits for us to reap its siblings */
    }
    if (found && stop->kind == STOP_DEATH)
        stops_put_back(stop);
    return found && stop->kind != STOP_DEATH;
}

long trace_request(int request, pid_t tid, uint64_t data)
{
    return ptrace((enum __ptrace_request)request, tid, NULL, (void *)(uintptr_t)data);
}

unsigned long trace_event_message(pid_t tid)
{
    unsigned long message = 0;
    ptrace(PTRACE_GETEVENTMSG, tid, NULL, &message);
    return message;
}

bool trace_signal_info(pid_t tid, siginfo_t *info)
{
    return ptrace(PTRACE_GETSIGINFO, tid, NULL, info) == 0;
}

static int signal_to_pass(const Stop *stop)
{
    return stop->kind == STOP_SIGNAL ? stop->signo : 0;
}

static void resume_with(const Stop *stop, int request)
{
    restart_repair(stop);
    trace_request(stop->kind == STOP_GROUP ? PTRACE_LISTEN : request, stop->tid,
                  (uint64_t)signal_to_pass(stop));
}

void stop_resume(const Stop *stop)
{
    resume_with(stop, PTRACE_CONT);
}

void stop_resume_to_call(const Stop *stop)
{
    resume_with(stop, PTRACE_SYSCALL);
}

void stop_detach(const Stop *stop)
{
    restart_repair(stop);
    trace_request(PTRACE_DETACH, stop->tid, (uint64_t)signal_to_pass(stop));
}
