/* glibc before 2.25 counts an rwlock's waiters in bytes 16 to 23, so no tag may go there.
 * Expected: no deadlock detected
 */
#include "../case.h"

#include <stdint.h>
#include <string.h>

static pthread_rwlock_t outer = PTHREAD_RWLOCK_INITIALIZER, inner = PTHREAD_RWLOCK_INITIALIZER;

static void write_both(void)
{
    pthread_rwlock_wrlock(&outer);
    pthread_rwlock_wrlock(&inner);
    pthread_rwlock_unlock(&inner);
    pthread_rwlock_unlock(&outer);
}

int main(void)
{
    uint64_t waiters;
    finish(start(write_both));
    memcpy(&waiters, (const char *)&inner + 16, sizeof waiters);
    CHECK(waiters == 0);
}
