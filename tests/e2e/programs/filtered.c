/* Runs a command under a seccomp filter that answers one system call with EPERM or with death.
 * Usage: filtered ptrace|memfd COMMAND [ARG]...
 */
#include "../../cases/case.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>

int main(int argc, char **argv)
{
    CHECK(argc > 2);
    const int refuses_ptrace = variant_is(argv, "ptrace");
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, refuses_ptrace ? SYS_ptrace : SYS_memfd_create, 0, 1),
        BPF_STMT(BPF_RET | BPF_K,
                 refuses_ptrace ? SECCOMP_RET_ERRNO | EPERM : SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
    execvp(argv[2], argv + 2);
    return 127;
}
