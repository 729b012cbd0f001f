#include "tracee/ptrace/remote.h"

#include "tracee/live.h"
#include "tracee/ptrace/restart.h"
#include "tracee/seccomp.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STOP_WITHIN_US = 10 * G_USEC_PER_SEC };

/* Makes each call that we inject or that a recorder makes, in a child that we can afford to lose.
 */
static bool survives_our_calls(void)
{
    const pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        const size_t page = (size_t)getpagesize();
        const int fd = memfd_create("dlwatch", MFD_CLOEXEC | MFD_ALLOW_SEALING);
        void *view = mmap(NULL, page, PROT_READ | PROT_EXEC, MAP_SHARED, fd, 0);
        madvise(view, page, MADV_DONTDUMP);
        syscall(SYS_mremap, view, 0, page, MREMAP_MAYMOVE);
        syscall(SYS_futex, view, FUTEX_WAKE, 1);
        syscall(SYS_futex, view, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, view, 0);
        mprotect(view, page, PROT_READ);
        munlock(view, page);
        munmap(view, page);
        flock(fd, LOCK_SH);
        syscall(SYS_faccessat, AT_FDCWD, "/", X_OK);
        close((int)syscall(SYS_openat, AT_FDCWD, "/", O_RDONLY));
        tgkill(getpid(), gettid(), 0);
        syscall(SYS_nanosleep, &(struct timespec){0}, NULL);
        _exit(0);
    }
    int status;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

/* A container gives all its processes one filter, which we can try out on ourselves. */
bool remote_status_is_filtered(pid_t tid, const ProcStatus *theirs)
{
    static enum { UNTRIED, SAFE, UNSAFE } own_filter;
    if (theirs->seccomp_mode == 0)
        return false;
    if (!seccomp_filters_are_ours(tid, theirs))
        return true;
    if (own_filter == UNTRIED)
        own_filter = survives_our_calls() ? SAFE : UNSAFE;
    return own_filter == UNSAFE;
}

bool remote_is_filtered(pid_t tid)
{
    ProcStatus status;
    return proc_status(tid, &status) && remote_status_is_filtered(tid, &status);
}

bool remote_begin(Remote *remote, Target *target, Stop *stop, unsigned trace_options, Address stub)
{
    trace_options |= PTRACE_O_TRACESYSGOOD;
    *remote =
        (Remote){.target = target, .stop = stop, .trace_options = trace_options, .stub = stub};
    if (!stub || stop->kind == STOP_SPAWN || stop->kind == STOP_EXITING ||
        stop->kind == STOP_SYSCALL ||
        !target_read(target, stub, remote->covered, SYSCALL_STUB_SIZE))
        return false;
    /* The kernel lets an administrator's tracer suspend a filter; for anyone else, we keep out. */
    remote->filtered = remote_is_filtered(stop->tid);
    if (remote->filtered &&
        trace_request(PTRACE_SETOPTIONS, stop->tid, trace_options | PTRACE_O_SUSPEND_SECCOMP) != 0)
        return false;
    remote->lost = !live_write(target, stub, syscall_stub, sizeof syscall_stub);
    return true;
}

static bool advance(Remote *remote, int request, int signo)
{
    Stop *stop = remote->stop;
    remote->lost = trace_request(request, stop->tid, (uint64_t)signo) != 0 ||
                   !stops_await(stop->tid, g_get_monotonic_time() + STOP_WITHIN_US, stop);
    /* A sibling's exec has taken over this id. */
    if (!remote->lost && stop->kind == STOP_EXEC) {
        stops_put_back(stop);
        remote->lost = true;
    }
    if (remote->lost)
        *stop = (Stop){.kind = STOP_DEATH};
    return !remote->lost;
}

/* Only from a stop on the signal path does the kernel restart the thread's own system call. A
 * pending signal is delivered on the way; its handler starts once we have finished. */
static bool settle(Remote *remote)
{
    Stop *stop = remote->stop;
    while (!remote->lost && stop->kind != STOP_INTERRUPT && stop->kind != STOP_GROUP) {
        restart_repair(stop);
        trace_request(PTRACE_INTERRUPT, stop->tid, 0);
        advance(remote, PTRACE_CONT, stop->kind == STOP_SIGNAL ? stop->signo : 0);
    }
    return !remote->lost;
}

static bool read_own(Remote *remote)
{
    if (!settle(remote))
        return false;
    restart_repair(remote->stop);
    return machine_read(remote->stop->tid, &remote->own);
}

static bool borrow(Remote *remote)
{
    if (!read_own(remote))
        return false;
    /* A sleep would start over. Once the kernel has restarted it, it keeps its deadline. */
    if (remote->stop->kind == STOP_INTERRUPT && machine_hides_restart(&remote->own) &&
        !(advance(remote, PTRACE_SYSCALL, 0) && read_own(remote)))
        return false;
    uint64_t frame[SYSCALL_STUB_SAVES];
    machine_save_for_stub(&remote->own, frame);
    const Address at =
        address_add(machine_sp(&remote->own), -STACK_RED_ZONE - (int64_t)sizeof frame);
    if (live_write(remote->target, at, frame, sizeof frame))
        remote->frame = at;
    return remote->frame != NULL;
}

static void give_back(Remote *remote)
{
    if (remote->frame && !remote->lost)
        machine_write(remote->stop->tid, &remote->own);
    remote->frame = NULL;
}

int64_t remote_call(Remote *remote, int number, const uint64_t arguments[SYSCALL_ARGUMENTS])
{
    while (!remote->lost && (remote->frame || borrow(remote))) {
        MachineState m = remote->own;
        machine_set_pc(&m, remote->stub);
        machine_set_sp(&m, remote->frame);
        machine_prepare_syscall(&m, number, arguments);
        if (!machine_write(remote->stop->tid, &m) || !advance(remote, PTRACE_SYSCALL, 0))
            break;
        if (remote->stop->kind != STOP_SYSCALL)
            give_back(remote); /* a signal came first */
        else if (advance(remote, PTRACE_SYSCALL, 0) && machine_read(remote->stop->tid, &m))
            return machine_result(&m);
    }
    return -ESRCH;
}

void remote_end(Remote *remote)
{
    give_back(remote);
    if (remote->stop->kind == STOP_SYSCALL)
        settle(remote);
    if (remote->lost)
        return;
    live_write(remote->target, remote->stub, remote->covered, SYSCALL_STUB_SIZE);
    if (remote->filtered)
        trace_request(PTRACE_SETOPTIONS, remote->stop->tid, remote->trace_options);
}
