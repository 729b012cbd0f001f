#include "supervisor/launch.h"

#include "base/each.h"
#include "supervisor/loop.h"
#include "supervisor/release.h"
#include "supervisor/signals.h"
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
static void give_up_inherited_descriptors(const Run *run)
{
    g_autoptr(GArray) fds = proc_numbers("self/fd");
    const int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    EACH (const int, fd, fds) {
        g_autofree char *file = fcntl(*fd, F_GETFD) == 0 ? proc_link("self/fd/%d", *fd) : NULL;
        if (file && g_str_has_prefix(file, "pipe:"))
            g_ptr_array_add(run->tree->outside_pipes, (gpointer)g_intern_string(file));
        if (file && !run->options->provoke && *fd != STDERR_FILENO && null >= 0)
            dup3(null, *fd, O_CLOEXEC);
    }
    close(null);
}

static Error *take_hold(const Run *run)
{
    const pid_t pid = run->tree->root;
    Process *process = process_new(run->tree, pid, 0, NULL);
    if (run->options->probe == PROBE_NONE) {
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
static void await_untraced_exec(const Run *run, int socket)
{
    char cause;
    if (TEMP_FAILURE_RETRY(recv(socket, &cause, 1, MSG_PEEK)) == 0)
        report_begin(run->report);
}

void launch_run(Tracer *tracer, char *const *own_argv)
{
    const Run *run = tracer->run;
    char *const *command = run->options->command;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0 ||
        (run->tree->root = fork()) < 0) {
        run_fail(run, error_new(NULL, "cannot start %s: %s", command[0], g_strerror(errno)));
        return;
    }
    if (run->tree->root == 0) {
        close(ends[0]);
        become_command(command, ends[1]);
    }
    close(ends[1]);
    Error *refusal = take_hold(run);
    if (refusal) {
        run_fail(run, refusal);
        close(ends[0]);
        waitpid(run->tree->root, NULL, 0);
        return;
    }
    signals_start_witness(own_argv);
    send(ends[0], "", 1, MSG_NOSIGNAL);
    if (run->options->probe == PROBE_NONE)
        await_untraced_exec(run, ends[0]);
    give_up_inherited_descriptors(run);
    restart_allow_following(true);
    loop_run(tracer);
    int cause;
    if (recv(ends[0], &cause, sizeof cause, MSG_DONTWAIT) == sizeof cause)
        run_fail(run, exec_failure(command[0], cause));
    close(ends[0]);
    release_all(tracer);
}
