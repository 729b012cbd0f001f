/* Takes the steps that its arguments name, in order. A step that makes a process goes on in the
 * child. A step that runs a program takes the remaining arguments as its command.
 * Example: routes fork setuid execve ./routes invert
 * The step "dlopen" goes on in this same code, built as a PLUGIN.
 */
#include "../../cases/case.h"

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <spawn.h>
#include <stddef.h>

enum { NOBODY = 65534, DAEMON_REST_MS = 1200 };

void take_steps(char **words);

static pthread_mutex_t left, right, unrelated;
static char **rest;
static Job *parent_job;
static int *parent_done;

static void left_first(void)
{
    nest(&left, &right);
}

static void right_first(void)
{
    nest(&right, &left);
}

static void go_left(void)
{
    cross(&right, &left);
}

static void go_right(void)
{
    cross(&left, &right);
}

static void lock(void)
{
    touch(&unrelated);
}

static void invert(void)
{
    take_turn(left_first);
    right_first();
}

static void deadlock(void)
{
    start(go_left);
    go_right();
}

static void fill_own_pipe(void)
{
    static char bytes[1 << 20];
    int ends[2];
    CHECK(pipe(ends) == 0);
    for (;;)
        CHECK(write(ends[1], bytes, sizeof bytes) > 0);
}

static void await_no_post(void)
{
    static sem_t never;
    sem_init(&never, 0, 0);
    sem_wait(&never);
}

/* As /proc has it, which a new pid namespace does not change. */
static void print_pid(void)
{
    char pid[16] = "";
    CHECK(readlink("/proc/self", pid, sizeof pid - 1) > 0);
    dprintf(STDOUT_FILENO, "%s\n", pid);
}

static void print_tracer(void)
{
    dprintf(STDOUT_FILENO, "%ld\n", own_tracer());
}

static void print_tracer_around_locks(void)
{
    print_tracer();
    left_first();
    print_tracer();
}

static void print_tracers(void)
{
    print_tracer_around_locks();
    finish(start(print_tracer_around_locks));
}

/* The parent of the next fork does the job, after the fork. */
static void leave_to_parent(Job *job)
{
    parent_job = job;
    parent_done = shared_memory(sizeof *parent_done);
}

static void release_left(void)
{
    pthread_mutex_unlock(&left);
    lock();
}

static void hold_left(void)
{
    pthread_mutex_lock(&left);
    leave_to_parent(release_left);
}

/* With no hook on the fork, the child's holds can be found only until the parent locks again. */
static void only_release_left(void)
{
    pthread_mutex_unlock(&left);
}

static void hold_left_last(void)
{
    hold_left();
    parent_job = only_release_left;
}

static void right_under_hold(void)
{
    touch(&right);
    pthread_mutex_unlock(&left);
}

static void left_first_in_parent(void)
{
    leave_to_parent(left_first);
}

static void await_parent(void)
{
    await_count(parent_done, 1);
}

static void exit_with(int status)
{
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

static int attend(pid_t child)
{
    CHECK(child > 0);
    if (parent_job) {
        parent_job();
        bump(parent_done);
    }
    return finish_child(child);
}

static void go_on_in(long child)
{
    if (child != 0)
        exit_with(attend((pid_t)child));
}

static void by_fork(void)
{
    go_on_in(fork());
}

static void by_bare_fork(void)
{
    go_on_in(_Fork());
}

#ifdef SYS_fork
#define FORK_CALL SYS_fork
#define OPEN_CALL SYS_open
#else
#define FORK_CALL SYS_clone
#define OPEN_CALL SYS_openat
#endif

static void by_fork_number(void)
{
    go_on_in(syscall(FORK_CALL, SIGCHLD, NULL, NULL, NULL, NULL));
}

static void by_clone_number(void)
{
    go_on_in(syscall(SYS_clone, SIGCHLD, NULL, NULL, NULL, NULL));
}

static long inline_call(long number, const void *first, const void *second, const void *third)
{
#ifdef __aarch64__
    __asm__ volatile("mov x8, %0; mov x0, %1; mov x1, %2; mov x2, %3; svc #0; mov %0, x0"
                     : "+r"(number)
                     : "r"(first), "r"(second), "r"(third)
                     : "x0", "x1", "x2", "x8", "memory");
#else
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third)
                     : "rcx", "r11", "memory");
#endif
    return number;
}

static void by_inline_fork(void)
{
    go_on_in(inline_call(FORK_CALL, (const void *)SIGCHLD, NULL, NULL));
}

static void by_pid_namespace(void)
{
    CHECK(unshare(CLONE_NEWUSER | CLONE_NEWPID) == 0);
    by_fork();
}

static void leave_parent(void)
{
    const pid_t parent = getpid(), child = fork();
    CHECK(child >= 0);
    if (child > 0)
        _exit(0);
    while (getppid() == parent)
        usleep(500);
}

/* The first process stays, as dlwatch ends with it, but is no longer the daemon's ancestor. */
static void by_daemon(void)
{
    int alive[2];
    CHECK(pipe(alive) == 0);
    const pid_t child = fork();
    if (child != 0) {
        close(alive[1]);
        CHECK(attend(child) == 0);
        CHECK(poll(&(struct pollfd){.fd = alive[0]}, 1, -1) == 1);
        _exit(0);
    }
    leave_parent();
    CHECK(setsid() > 0);
    leave_parent();
    usleep(DAEMON_REST_MS * 1000);
}

static void by_execve(void)
{
    CHECK(execve(rest[0], rest, environ) == 0);
}

static void by_execveat(void)
{
    CHECK(execveat(AT_FDCWD, rest[0], rest, environ, 0) == 0);
}

static void by_fexecve(void)
{
    CHECK(fexecve(open(rest[0], O_PATH | O_CLOEXEC), rest, environ) == 0);
}

static void by_inline_execve(void)
{
    CHECK(inline_call(SYS_execve, rest[0], rest, environ) == 0);
}

static void by_vfork(void)
{
    const pid_t child = vfork();
    if (child == 0) {
        execve(rest[0], rest, environ);
        _exit(127);
    }
    go_on_in(child);
}

static void by_posix_spawn(void)
{
    pid_t child;
    CHECK(posix_spawn(&child, rest[0], NULL, NULL, rest, environ) == 0);
    go_on_in(child);
}

static void by_system(void)
{
    char *script;
    size_t size;
    FILE *text = open_memstream(&script, &size);
    for (char **word = rest; *word; word++)
        fprintf(text, "'%s' ", *word);
    fclose(text);
    exit_with(system(script));
}

/* The second file may be executed, so only the kernel can tell that the call will fail. */
static void fail_to_exec(void)
{
    const int file = open("no-program", O_WRONLY | O_CREAT, 0700);
    CHECK(write(file, "text\n", 5) == 5);
    close(file);
    CHECK(execve("no-file", rest, environ) == -1 && errno == ENOENT);
    CHECK(execve("no-program", rest, environ) == -1 && errno == ENOEXEC);
}

static void take_remaining_steps(void)
{
    take_steps(rest);
}

static void in_thread(void)
{
    finish(start(take_remaining_steps));
}

static void in_plugin(void)
{
    char path[4096];
    snprintf(path, sizeof path, "%s.so", program_invocation_name);
    void *plugin = dlopen(path, RTLD_NOW);
    CHECK(plugin != NULL);
    ((void (*)(char **))dlsym(plugin, "take_steps"))(rest);
}

static void drop_root(void)
{
    CHECK(setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
}

static void forbid_new_descriptors(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OPEN_CALL, 4, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_memfd_create, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

static const struct {
    const char *name;
    Job *take;
} steps[] = {
    {"lock", lock},
    {"left_first", left_first},
    {"right_first", right_first},
    {"invert", invert},
    {"deadlock", deadlock},
    {"fill_own_pipe", fill_own_pipe},
    {"await_no_post", await_no_post},
    {"pid", print_pid},
    {"tracers", print_tracers},
    {"hold_left", hold_left},
    {"hold_left_last", hold_left_last},
    {"right_under_hold", right_under_hold},
    {"left_first_in_parent", left_first_in_parent},
    {"await_parent", await_parent},
    {"fork", by_fork},
    {"_Fork", by_bare_fork},
    {"SYS_fork", by_fork_number},
    {"SYS_clone", by_clone_number},
    {"inline_fork", by_inline_fork},
    {"pid_namespace", by_pid_namespace},
    {"daemon", by_daemon},
    {"execve", by_execve},
    {"execveat", by_execveat},
    {"fexecve", by_fexecve},
    {"inline_execve", by_inline_execve},
    {"vfork", by_vfork},
    {"posix_spawn", by_posix_spawn},
    {"system", by_system},
    {"failed_exec", fail_to_exec},
    {"thread", in_thread},
    {"dlopen", in_plugin},
    {"setuid", drop_root},
    {"seccomp", forbid_new_descriptors},
    {NULL, NULL},
};

void take_steps(char **words)
{
    for (rest = words; *rest;) {
        int step = 0;
        while (steps[step].name && strcmp(steps[step].name, *rest) != 0)
            step++;
        CHECK(steps[step].name != NULL);
        rest++;
        steps[step].take();
    }
    _exit(0);
}

int main(int argc, char **argv)
{
    (void)argc;
    take_steps(argv + 1);
}
