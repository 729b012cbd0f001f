/* A static program starts under an inherited filter that kills it for mapping executable memory.
 * Expected: no deadlock detected
 * Build: -static
 */
#include "../case.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>

static pthread_mutex_t outer, locks[100];

static void forbid_executable_mappings(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

static void work(void)
{
    for (int i = 0; i < 1000; i++)
        nest(&outer, &locks[i % 100]);
}

int main(int argc, char **argv)
{
    (void)argc;
    if (!variant_is(argv, "filtered")) {
        forbid_executable_mappings();
        execl(argv[0], argv[0], "filtered", NULL);
    }
    run_both(work, work);
    say("survived");
}
