/* It gives up the memory of a mutex that it holds, and goes on to take new locks. Through libc it
 * does so with SIGSEGV blocked, which one fault would undo, and the handler with it.
 * Expected: no deadlock detected
 * Variants: munmap sbrk syscall
 */
#include "../case.h"

#include <stdint.h>
#include <sys/mman.h>

#define PAGE ((size_t)getpagesize())
static pthread_mutex_t first, second;

static void on_fault(int signo)
{
    _exit(signo);
}

static void lose_held_lock(char *const *argv)
{
    /* musl's heap cannot shrink. */
    char *grown = variant_is(argv, "sbrk") ? sbrk((intptr_t)2 * PAGE) : MAP_FAILED;
    void *doomed = grown != MAP_FAILED ? grown + PAGE - (uintptr_t)grown % PAGE
                                       : mmap(NULL, PAGE, PROT_READ | PROT_WRITE,
                                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(doomed != MAP_FAILED);
    pthread_mutex_lock(doomed);
    if (grown != MAP_FAILED)
        CHECK(brk(grown) == 0);
    else
        CHECK((variant_is(argv, "syscall") ? syscall(SYS_munmap, doomed, PAGE)
                                           : munmap(doomed, PAGE)) == 0);
}

int main(int argc, char **argv)
{
    (void)argc;
    const bool blocks = !variant_is(argv, "syscall");
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGSEGV);
    signal(SIGSEGV, on_fault);
    sigprocmask(blocks ? SIG_BLOCK : SIG_UNBLOCK, &mask, NULL);
    lose_held_lock(argv);
    nest(&first, &second);
    sigprocmask(SIG_BLOCK, NULL, &mask);
    CHECK(sigismember(&mask, SIGSEGV) == blocks && signal(SIGSEGV, SIG_DFL) == on_fault);
    say("survived");
}
