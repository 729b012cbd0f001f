/* "make", "hold" or "take" a robust mutex in the file "lock". The holder lets go when its input
 * ends. */
#include "../../cases/case.h"

int main(int argc, char **argv)
{
    (void)argc;
    const int fd = open("lock", O_RDWR | O_CREAT, 0600);
    CHECK(ftruncate(fd, sizeof(pthread_mutex_t)) == 0);
    pthread_mutex_t *lock =
        mmap(NULL, sizeof(pthread_mutex_t), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    if (variant_is(argv, "make"))
        return pthread_mutex_init(lock, &attributes);
    if (variant_is(argv, "take"))
        say("ready");
    CHECK(pthread_mutex_lock(lock) == 0);
    if (variant_is(argv, "hold")) {
        say("ready");
        while (getchar() != EOF)
            continue;
    }
    return pthread_mutex_unlock(lock);
}
