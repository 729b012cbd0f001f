#include "supervisor/signals.h"

#include "base/each.h"

#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WATCH_MS = 20, ANSWER_WITHIN_MS = 1000 };

typedef struct {
    enum { WAS_IT_SENT_TO_YOU, WAKE_ME_WITH, STOP_AFTER_MY_EXIT, KILL_IF_I_DIE } query;
    int subject;  /* a signal or a pid */
    int64_t time; /* a deadline in microseconds, or that process's start time */
} Message;

static sigset_t inherited_mask, served;
static struct sigaction inherited_child_action;
static GArray *bystanders;
static int fd = -1, witness_socket = -1;
static pid_t witness;
static bool witness_has_last_task;

void signals_init(bool has_loop)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    sigfillset(&served);
    for (size_t i = 0; i < G_N_ELEMENTS(faults); i++)
        sigdelset(&served, faults[i]);
    if (!has_loop) {
        sigemptyset(&served);
        sigaddset(&served, SIGPIPE);
        sigaddset(&served, SIGXFSZ);
    }
    sigaction(SIGCHLD, NULL, &inherited_child_action);
    sigprocmask(SIG_SETMASK, &served, &inherited_mask);
    stops_init();
    fd = signalfd(-1, &served, SFD_CLOEXEC | SFD_NONBLOCK);
    bystanders = g_array_new(false, false, sizeof(pid_t));
    proc_children(getpid(), bystanders);
}

void signals_restore(void)
{
    sigaction(SIGCHLD, &inherited_child_action, NULL);
    sigprocmask(SIG_SETMASK, &inherited_mask, NULL);
}

int signals_fd(void)
{
    return fd;
}

static sigset_t only(int signo)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signo);
    return set;
}

static bool is_stopped(pid_t pid)
{
    ProcStatus status;
    return proc_status(pid, &status) && g_ascii_toupper(status.state) == 'T' &&
           !(status.pending & signal_bit(SIGCONT));
}

/* Somebody may continue the command alone, and it will need us. */
static void wake_parent_with(const Message *message, pid_t parent, int socket)
{
    struct pollfd next = {socket, POLLIN, 0};
    while (poll(&next, 1, WATCH_MS) == 0)
        if (!is_stopped(message->subject) || g_get_monotonic_time() >= message->time)
            kill(parent, SIGCONT);
}

static void run_witness(int socket)
{
    const pid_t parent = getppid();
    g_autoptr(GArray) to_stop = g_array_new(false, false, sizeof(pid_t));
    Message to_kill = {0};
    for (Message message; read(socket, &message, sizeof message) == sizeof message;) {
        const sigset_t set = only(message.subject);
        if (message.query == WAS_IT_SENT_TO_YOU)
            send(socket, &(bool){sigtimedwait(&set, NULL, &(struct timespec){0}) > 0}, sizeof(bool),
                 0);
        else if (message.query == WAKE_ME_WITH)
            wake_parent_with(&message, parent, socket);
        else if (message.query == KILL_IF_I_DIE)
            to_kill = message;
        else
            g_array_append_val(to_stop, message.subject);
    }
    if (to_kill.subject && proc_start_time(to_kill.subject) == (uint64_t)to_kill.time)
        kill(to_kill.subject, SIGKILL);
    while (to_stop->len > 0 && getppid() == parent)
        g_usleep(100);
    EACH (const pid_t, pid, to_stop)
        kill(*pid, SIGSTOP);
}

/* It takes another name, or `pkill dlwatch` would look like a signal to the group. */
void signals_start_witness(char *const *argv)
{
    int ends[2];
    if (witness || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    witness = fork();
    if (witness == 0) {
        prctl(PR_SET_NAME, WITNESS_NAME);
        for (char *const *argument = argv; *argument; argument++)
            memset(*argument, 0, strlen(*argument));
        dup2(ends[1], STDIN_FILENO);
        closefrom(STDIN_FILENO + 1);
        run_witness(STDIN_FILENO);
        _exit(0);
    }
    close(ends[1]);
    witness_socket = ends[0];
    g_array_append_val(bystanders, witness);
}

void signals_end_witness(void)
{
    siginfo_t info;
    if (witness > 0 && !witness_has_last_task &&
        waitid(P_PID, (id_t)witness, &info, WEXITED | WNOHANG | WNOWAIT) == 0) {
        kill(witness, SIGKILL);
        waitpid(witness, NULL, 0);
    }
}

bool signals_is_bystander(pid_t pid)
{
    EACH (const pid_t, bystander, bystanders)
        if (*bystander == pid)
            return true;
    return false;
}

static bool tell_witness(Message message)
{
    return send(witness_socket, &message, sizeof message, MSG_NOSIGNAL) > 0;
}

/* PR_SET_PDEATHSIG would show in the command, and be lost at its first change of user. */
void signals_kill_with_us(const Process *command)
{
    tell_witness((Message){KILL_IF_I_DIE, command ? command->pid : 0,
                           command ? (int64_t)command->start_time : 0});
}

static bool went_to_group(int signo)
{
    bool sample = false;
    struct pollfd answer = {witness_socket, POLLIN, 0};
    while (recv(witness_socket, &sample, sizeof sample, MSG_DONTWAIT) > 0)
        continue;
    return tell_witness((Message){WAS_IT_SENT_TO_YOU, signo, 0}) &&
           poll(&answer, 1, ANSWER_WITHIN_MS) > 0 &&
           recv(witness_socket, &sample, sizeof sample, 0) > 0 && sample;
}

/* A readiness notice from the command, which our own parent has prepared for. */
static bool is_for_our_parent(const Run *run, int signo, pid_t sender)
{
    ProcStatus parent;
    return sender == run->tree->root &&
           (signo == SIGUSR1 || signo == SIGUSR2 || signo >= SIGRTMIN) &&
           proc_status(getppid(), &parent) &&
           (parent.caught | parent.blocked | parent.ignored) & signal_bit(signo);
}

static void pass_on(const Run *run, const struct signalfd_siginfo *info)
{
    const int signo = (int)info->ssi_signo;
    const pid_t sender = (pid_t)info->ssi_pid;
    const bool has_it = went_to_group(signo) && getpgid(run->tree->root) == getpgrp();
    if (has_it || outcome_has(run->outcome, MILESTONE_COMMAND_ENDED) || sender == getpid() ||
        (sender && sender == witness))
        return;
    const pid_t recipient = is_for_our_parent(run, signo, sender) ? getppid() : run->tree->root;
    if (info->ssi_code == SI_QUEUE)
        sigqueue(recipient, signo, (union sigval){.sival_ptr = (void *)info->ssi_ptr});
    else
        kill(recipient, signo);
}

void signals_serve(const Run *run)
{
    for (struct signalfd_siginfo info; read(fd, &info, sizeof info) == sizeof info;) {
        const int signo = (int)info.ssi_signo;
        if (signo == SIGINT || signo == SIGTERM || signo == SIGHUP) {
            run_record(run, MILESTONE_INTERRUPTED);
            report_note_interrupt();
        }
        if (signo == SIGCHLD)
            stops_note_signal((pid_t)info.ssi_pid);
        else if (run->options->task == TASK_LAUNCH)
            pass_on(run, &info);
        else if (signo == SIGINT || signo == SIGTERM || signo == SIGHUP || signo == SIGQUIT)
            run_record(run, MILESTONE_DONE);
    }
}

static void take_default_action(int signo)
{
    const sigset_t set = only(signo);
    signal(signo, SIG_DFL);
    raise(signo);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    sigprocmask(SIG_BLOCK, &set, NULL);
}

void signals_mirror_stop(const Run *run, int signo)
{
    /* The rest of the tree may come to wait for us, and one of them may mean to continue it. */
    if (!is_stopped(run->tree->root) ||
        (signo == SIGSTOP && g_hash_table_size(run->tree->processes) > 1) ||
        !tell_witness((Message){WAKE_ME_WITH, run->tree->root, run->deadline_us}))
        return;
    take_default_action(signo);
    went_to_group(SIGKILL); /* any message ends the witness's watch */
}

/* When an exit orphans a process group, the kernel hangs up on it if a member is stopped. */
void signals_leave_stopped(const Run *run, const Process *process)
{
    const pid_t parent = getppid();
    const bool would_orphan = run->options->task == TASK_LAUNCH && getpgid(parent) != getpgrp() &&
                              getsid(parent) == getsid(0);
    if (would_orphan && tell_witness((Message){STOP_AFTER_MY_EXIT, process->pid, 0}))
        witness_has_last_task = true;
    else
        process_signal(process, SIGSTOP);
}

void signals_die_of(int signo)
{
    /* The command's core is the one that matters. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    prctl(PR_SET_DUMPABLE, 0);
    take_default_action(signo);
}
