/* With SIGSEGV blocked, a thread protects the page of a mutex that it holds, and takes another. A
 * fault in the recorder would unblock the signal and reset its action, or end the program.
 * Expected: no deadlock detected
 */
#include "../case.h"

#define PAGE ((size_t)getpagesize())

int main(void)
{
    static pthread_mutex_t inner;
    pthread_mutex_t *outer =
        mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(outer != MAP_FAILED);
    block_faults();
    pthread_mutex_lock(outer);
    CHECK(mprotect(outer, PAGE, PROT_NONE) == 0);
    pthread_mutex_lock(&inner);
    CHECK(faults_are_still_blocked());
}
