/* without_memory_calls EPERM|ENOSYS|reads|writes COMMAND...
 * Runs the command under a seccomp filter that refuses process_vm_readv and process_vm_writev, as
 * some containers do. "reads" and "writes" also refuse pread or pwrite at the offsets of addresses.
 */
#include "../../cases/case.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>

int main(int argc, char **argv)
{
    CHECK(argc > 2);
    const unsigned cause = variant_is(argv, "ENOSYS") ? ENOSYS : EPERM;
    const unsigned file_call = variant_is(argv, "reads")    ? SYS_pread64
                               : variant_is(argv, "writes") ? SYS_pwrite64
                                                            : SYS_process_vm_readv;
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 4, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, file_call, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[3]) + 4),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | cause),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
    return execv(argv[2], argv + 2);
}
