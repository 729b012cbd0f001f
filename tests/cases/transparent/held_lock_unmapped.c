/* It unmaps a mutex that it holds, and goes on to take new locks.
 * Expected: no deadlock detected
 */
#include "../case.h"

#include <sys/mman.h>

static pthread_mutex_t first, second;

int main(void)
{
    pthread_mutex_t *doomed =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(doomed != MAP_FAILED);
    pthread_mutex_lock(doomed);
    CHECK(munmap(doomed, 4096) == 0);
    nest(&first, &second);
    say("survived");
}
