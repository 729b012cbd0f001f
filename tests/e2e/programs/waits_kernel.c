/* Waits on the System V semaphore whose id it is given, or else on two futexes at once. */
#include <stdint.h>
#include <stdlib.h>
#include <sys/sem.h>
#include <unistd.h>

enum { FUTEX_WAITV = 449, PRIVATE_32_BITS = 128 | 2 };

static uint32_t doorbell, alarm_bell;

int main(int count, char **arguments)
{
    if (count > 1)
        return semop(atoi(arguments[1]), &(struct sembuf){.sem_op = -1}, 1) != 0; // semop
    const uint64_t set[][3] = {{0, (uintptr_t)&doorbell, PRIVATE_32_BITS},
                               {0, (uintptr_t)&alarm_bell, PRIVATE_32_BITS}};
    return syscall(FUTEX_WAITV, set, 2, 0, NULL, 0) < 0;
}
