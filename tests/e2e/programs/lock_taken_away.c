/* Holds a process-shared mutex whose memory then goes by a call that has no hook, and locks on.
 *   shmdt      It detaches a System V segment.
 *   ftruncate  It empties the mapped file.
 */
#include "../../cases/case.h"

#include <sys/shm.h>

enum { SIZE = 4096, ORDERS = 1000 };

static pthread_mutex_t table, entries[2 * ORDERS];

static void take_new_orders(pthread_mutex_t *first)
{
    for (int i = 0; i < ORDERS; i++)
        nest(&table, &first[i]);
}

static void *attach_segment(void)
{
    const int segment = shmget(IPC_PRIVATE, SIZE, 0600);
    void *memory = shmat(segment, NULL, 0);
    CHECK(shmctl(segment, IPC_RMID, NULL) == 0);
    return memory;
}

int main(int argc, char **argv)
{
    const bool is_segment = argc > 1 && strcmp(argv[1], "shmdt") == 0;
    const int file = memfd_create("locks", 0);
    CHECK(ftruncate(file, SIZE) == 0);
    pthread_mutex_t *shared = is_segment
                                  ? attach_segment()
                                  : mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    CHECK(shared != MAP_FAILED && pthread_mutex_init(shared, &attributes) == 0);
    take_new_orders(entries);
    pthread_mutex_lock(shared);
    CHECK((is_segment ? shmdt(shared) : ftruncate(file, 0)) == 0);
    take_new_orders(entries + ORDERS);
    say("bye");
}
