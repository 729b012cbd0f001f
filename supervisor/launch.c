#include "supervisor/launch.h"

#include "base/each.h"
#include "run/discovery.h"
#include "supervisor/dumps.h"
#include "supervisor/execs.h"
#include "supervisor/loop.h"
#include "supervisor/privilege.h"
#include "supervisor/release.h"
#include "supervisor/signals.h"
#include "tracee/ptrace/refusal.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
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
        if (file && (g_str_has_prefix(file, "pipe:") || g_str_has_prefix(file, "socket:")))
            g_ptr_array_add(run->tree->outside_pipes, (gpointer)g_intern_string(file));
        if (file && !run->options->provoke && *fd != STDERR_FILENO && null >= 0)
            dup3(null, *fd, O_CLOEXEC);
    }
    close(null);
}

/* Yama lets a tracer attach only to its descendants, which an orphan would cease to be. Otherwise
 * orphans go where they would natively, as they can tell the difference. */
static void keep_orphans_under_yama(void)
{
    g_autofree char *scope =
        privilege_covers_all() ? NULL : proc_read("sys/kernel/yama/ptrace_scope");
    prctl(PR_SET_CHILD_SUBREAPER, scope && *scope == '1');
}

static Error *take_hold(const Tracer *tracer)
{
    const Run *run = tracer->run;
    const pid_t pid = run->tree->root;
    process_new(run->tree, pid, 0, NULL)->start_time = proc_start_time(pid);
    discovery_start(run->tree, getpid(), true);
    keep_orphans_under_yama();
    if (run->options->probe == PROBE_NONE)
        return NULL;
    g_autofree char *path =
        privilege_covers_all() ? NULL : g_find_program_in_path(run->options->command[0]);
    if (path && privilege_is_at_stake(pid, AT_FDCWD, path)) {
        g_autofree char *name = g_path_get_basename(path);
        execs_remark_privileged(tracer, name);
        return NULL;
    }
    return execs_attach(tracer, pid, NULL) ? NULL : refusal_explain(pid, errno, true);
}

/* An untraced command has no exec stop, but its exec closes the socket. */
static void await_untraced_exec(const Run *run, int socket)
{
    char cause;
    if (TEMP_FAILURE_RETRY(recv(socket, &cause, 1, MSG_PEEK)) != 0)
        return;
    discovery_note_program(tree_process(run->tree, run->tree->root));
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
    Error *refusal = take_hold(tracer);
    if (refusal) {
        run_fail(run, refusal);
        close(ends[0]);
        waitpid(run->tree->root, NULL, 0);
        return;
    }
    signals_start_witness(own_argv);
    if (run->options->probe != PROBE_NONE)
        signals_kill_with_us(tree_process(run->tree, run->tree->root));
    send(ends[0], "", 1, MSG_NOSIGNAL);
    if (g_hash_table_size(tracer->execs) == 0)
        await_untraced_exec(run, ends[0]);
    give_up_inherited_descriptors(run);
    loop_run(tracer);
    int cause;
    if (recv(ends[0], &cause, sizeof cause, MSG_DONTWAIT) == sizeof cause)
        run_fail(run, exec_failure(command[0], cause));
    close(ends[0]);
    dumps_request(tracer);
    release_all(tracer);
}
