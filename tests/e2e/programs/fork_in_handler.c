/* A handler forks while a lock call is under way, and returns in the child too. The signal is a
 * fault on the lock itself, so that it always comes at the same point. */
#include "../../cases/case.h"

enum { PAGE = 4096, ROUNDS = 20 };

static pthread_mutex_t *guarded;
static volatile pid_t child = -1;

static void on_fault(int number)
{
    (void)number;
    mprotect(guarded, PAGE, PROT_READ | PROT_WRITE);
    child = fork();
    signal(SIGSEGV, child == 0 ? SIG_DFL : on_fault);
    if (child != 0)
        CHECK(finish_child(child) == 0);
}

int main(void)
{
    guarded = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(guarded != MAP_FAILED);
    signal(SIGSEGV, on_fault);
    for (int round = 0; round < ROUNDS && child != 0; round++) {
        CHECK(mprotect(guarded, PAGE, round % 2 ? PROT_NONE : PROT_READ | PROT_WRITE) == 0);
        pthread_mutex_lock(guarded);
        pthread_mutex_unlock(guarded);
    }
    if (child != 0)
        say("bye");
}
