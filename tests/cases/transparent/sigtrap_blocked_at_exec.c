/* A program inherits SIGTRAP blocked and ignored, so no call of its own gives warning.
 * Expected: no deadlock detected
 * Except trap: skipped; an int3 unblocks SIGTRAP and resets its action
 */
#include "../case.h"

static pthread_mutex_t outer, inner;

int main(int argc, char **argv)
{
    (void)argc;
    sigset_t mask;
    if (!variant_is(argv, "inherited")) {
        sigemptyset(&mask);
        sigaddset(&mask, SIGTRAP);
        sigprocmask(SIG_BLOCK, &mask, NULL);
        signal(SIGTRAP, SIG_IGN);
        execl(argv[0], argv[0], "inherited", NULL);
    }
    nest(&outer, &inner);
    sigprocmask(SIG_BLOCK, NULL, &mask);
    CHECK(sigismember(&mask, SIGTRAP));
    CHECK(signal(SIGTRAP, SIG_DFL) == SIG_IGN);
}
