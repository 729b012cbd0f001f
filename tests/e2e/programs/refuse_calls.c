/* refuse_calls [kill] NAME[,NAME]... COMMAND...
 * Runs the command with those system calls failing, as under a container's seccomp profile. Like a
 * container's runtime, it sets no_new_privs only if it has to. With "kill", the calls are fatal.
 */
#include "../../cases/case.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>

#define CALL(name)                                                                                 \
    {                                                                                              \
#name, SYS_##name                                                                          \
    }

static const struct {
    const char *name;
    unsigned number;
} calls[] = {
    CALL(bpf),          CALL(clone3),          CALL(io_uring_setup),   CALL(kcmp),
    CALL(mount),        CALL(perf_event_open), CALL(pidfd_getfd),      CALL(pidfd_open),
    CALL(setns),        CALL(process_madvise), CALL(process_vm_readv), CALL(process_vm_writev),
    CALL(userfaultfd),  CALL(ptrace),          CALL(unshare),          CALL(flock),
    CALL(memfd_create),
};

enum { KNOWN = sizeof calls / sizeof *calls };

static unsigned number_of(const char *name)
{
    size_t i = 0;
    while (i < KNOWN && strcmp(calls[i].name, name) != 0)
        i++;
    CHECK(i < KNOWN);
    return calls[i].number;
}

int main(int argc, char **argv)
{
    struct sock_filter rules[2 * KNOWN + 2] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
    struct sock_fprog filter = {1, rules};
    const bool kills = variant_is(argv, "kill");
    CHECK(argc > 2 + kills);
    argv += kills;
    for (char *rest = argv[1], *name; (name = strsep(&rest, ","));) {
        const unsigned number = number_of(name);
        /* glibc falls back on clone only after ENOSYS, so Docker gives that. */
        const unsigned cause = number == SYS_clone3 ? ENOSYS : EPERM;
        CHECK(filter.len < 2 * KNOWN);
        rules[filter.len++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1);
        rules[filter.len++] = (struct sock_filter)BPF_STMT(
            BPF_RET | BPF_K, kills ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | cause);
    }
    rules[filter.len++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) {
        CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
        CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
    }
    execvp(argv[2], argv + 2);
    return 127;
}
