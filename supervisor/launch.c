#include "supervisor/launch.h"

#include "base/each.h"
#include "supervisor/loop.h"
#include "supervisor/release.h"
#include "supervisor/signals.h"
#include "tracee/live.h"
#include "tracee/ptrace/refusal.h"
#include "tracee/ptrace/restart.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* The child waits for one byte before it execs, and sends back errno if it cannot. */
static void become_command(char *const *command, int socket)
{
    char go;
    if (read(socket, &go, 1) == 1) {
        signals_restore();
        execvp(command[0], command);
        const int cause = errno;
        send(socket, &cause, sizeof cause, MSG_NOSIGNAL);
    }
    _exit(EXIT_OWN_FAILURE);
}

static Error *exec_failure(const char *command, int cause)
{
    Error *error = error_new(NULL, "cannot run %s: %s", command, g_strerror(cause));
    error->status = cause == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
    return error;
}

/* The command alone decides when a pipe closes. Standard error stays, for the report. */
static void give_up_inherited_descriptors(Session *session, bool again)
{
    g_autoptr(GArray) fds = proc_numbers("self/fd");
    const int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    EACH (const int, fd, fds) {
        g_autofree char *file = fcntl(*fd, F_GETFD) == 0 ? proc_link("self/fd/%d", *fd) : NULL;
        if (file && g_str_has_prefix(file, "pipe:"))
            g_ptr_array_add(session->outside_pipes, (gpointer)g_intern_string(file));
        if (file && !again && *fd != STDERR_FILENO && null >= 0)
            dup3(null, *fd, O_CLOEXEC);
    }
    close(null);
}

static Error *take_hold(Session *session)
{
    const pid_t pid = session->root;
    Process *process = process_new(session, pid, 0, memory_new(session, pid, live_target_new(pid)));
    if (session->options->probe == PROBE_NONE) {
        process->start_time = proc_start_time(pid);
        return NULL;
    }
    process->trace_options = FOLLOW_TREE | PTRACE_O_EXITKILL;
    if (trace_request(PTRACE_SEIZE, pid, process->trace_options) != 0)
        return refusal_explain(pid, errno, true);
    process->trace_state = TRACE_ON;
    thread_new(process, pid, NULL);
    return NULL;
}

/* An untraced command has no exec stop, but its exec closes the socket. */
static void await_untraced_exec(Session *session, int socket)
{
    char cause;
    if (TEMP_FAILURE_RETRY(recv(socket, &cause, 1, MSG_PEEK)) == 0)
        report_begin(session->report);
}

void launch_run(Session *session, char *const *own_argv, bool again)
{
    char *const *command = session->options->command;
    int ends[2];
    session->launched = true;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0 ||
        (session->root = fork()) < 0) {
        session->failure = error_new(NULL, "cannot start %s: %s", command[0], g_strerror(errno));
        return;
    }
    if (session->root == 0) {
        close(ends[0]);
        become_command(command, ends[1]);
    }
    close(ends[1]);
    session->failure = take_hold(session);
    if (session->failure) {
        close(ends[0]);
        waitpid(session->root, NULL, 0);
        return;
    }
    signals_start_witness(own_argv);
    send(ends[0], "", 1, MSG_NOSIGNAL);
    if (session->options->probe == PROBE_NONE)
        await_untraced_exec(session, ends[0]);
    give_up_inherited_descriptors(session, again);
    restart_allow_following(true);
    loop_run(session);
    int cause;
    if (recv(ends[0], &cause, sizeof cause, MSG_DONTWAIT) == sizeof cause)
        session->failure = exec_failure(command[0], cause);
    close(ends[0]);
    if (session->to_be_killed)
        release_kill_all(session);
    else
        release_all(session, again);
}
