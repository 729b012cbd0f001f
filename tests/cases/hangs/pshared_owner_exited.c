/* A child process exits while holding a process-shared mutex that is not robust, so the parent
 * blocks on a lock whose owner no longer exists.
 * Expected: deadlock detected
 * Report names: count_leases
 * Except core: unproven; a core does not show whether another process lives
 */
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

struct lease_table {
    pthread_mutex_t lock;
    int leases;
};

static void grant_lease(struct lease_table *table, int seconds)
{
    pthread_mutex_lock(&table->lock);
    if (seconds <= 0)
        _exit(3);
    table->leases++;
    pthread_mutex_unlock(&table->lock);
}

static int count_leases(struct lease_table *table)
{
    pthread_mutex_lock(&table->lock);
    int leases = table->leases;
    pthread_mutex_unlock(&table->lock);
    return leases;
}

int main(void)
{
    pthread_mutexattr_t shared;
    struct lease_table *table =
        mmap(NULL, sizeof *table, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (table == MAP_FAILED)
        return 2;
    pthread_mutexattr_init(&shared);
    pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&table->lock, &shared);

    pid_t client = fork();
    if (client < 0)
        return 2;
    if (client == 0) {
        grant_lease(table, 0);
        _exit(0);
    }
    waitpid(client, NULL, 0);
    return count_leases(table);
}
