/* It takes new nested locks under strict seccomp, where even a futex call is fatal.
 * Expected: no deadlock detected
 * Variants: prctl seccomp
 */
#include "../case.h"

#include <linux/seccomp.h>

static pthread_mutex_t outer, locks[500];

int main(int argc, char **argv)
{
    (void)argc;
    const long refused = variant_is(argv, "prctl")
                             ? prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT)
                             : syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 0, NULL);
    for (int i = 0; i < 500; i++)
        nest(&outer, &locks[i]);
    /* A container's own filter rules strict mode out. */
    const ssize_t written =
        refused ? write(STDOUT_FILENO, "refused\n", 8) : write(STDOUT_FILENO, "survived\n", 9);
    return (int)syscall(SYS_exit, written < 0);
}
