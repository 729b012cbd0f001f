/* A default mutex lies in a record of a shared file mapping. Using it leaves the file as it was.
 * Expected: no deadlock detected
 */
#include "../case.h"

int main(void)
{
    char before[sizeof(pthread_mutex_t)], after[sizeof before];
    const int file = fileno(tmpfile());
    CHECK(ftruncate(file, sizeof before) == 0);
    pthread_mutex_t *lock = mmap(NULL, sizeof before, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(lock != MAP_FAILED);
    pthread_mutex_init(lock, NULL);
    CHECK(pread(file, before, sizeof before, 0) == sizeof before);
    touch(lock);
    CHECK(pread(file, after, sizeof after, 0) == sizeof after);
    CHECK(memcmp(before, after, sizeof before) == 0);
}
