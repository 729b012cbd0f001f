/* errno survives lock calls on new locks and on hot ones.
 * Expected: no deadlock detected
 */
#include "../case.h"

static pthread_mutex_t locks[100];
static pthread_rwlock_t outer = PTHREAD_RWLOCK_INITIALIZER;

int main(void)
{
    for (int i = 0; i < 5000; i++) {
        *(volatile int *)&errno = i;
        pthread_rwlock_rdlock(&outer);
        touch(&locks[i % 100]);
        pthread_rwlock_unlock(&outer);
        CHECK(*(volatile int *)&errno == i);
    }
}
