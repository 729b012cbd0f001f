/* A parent and its child take two process-shared mutexes in opposite orders. Each process alone
 * is consistent and only a sleep keeps them apart, so another schedule hangs both.
 * Expected: potential deadlock detected
 * Report names: commit_batch compact_store
 */
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct store {
    pthread_mutex_t journal_lock, index_lock;
    int version;
};

static void commit_batch(struct store *store)
{
    pthread_mutex_lock(&store->journal_lock);
    pthread_mutex_lock(&store->index_lock);
    store->version++;
    pthread_mutex_unlock(&store->index_lock);
    pthread_mutex_unlock(&store->journal_lock);
}

static void compact_store(struct store *store)
{
    pthread_mutex_lock(&store->index_lock);
    pthread_mutex_lock(&store->journal_lock);
    store->version++;
    pthread_mutex_unlock(&store->journal_lock);
    pthread_mutex_unlock(&store->index_lock);
}

int main(void)
{
    pthread_mutexattr_t shared;
    struct store *store =
        mmap(NULL, sizeof *store, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (store == MAP_FAILED)
        return 2;
    pthread_mutexattr_init(&shared);
    pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&store->journal_lock, &shared);
    pthread_mutex_init(&store->index_lock, &shared);

    pid_t compactor = fork();
    if (compactor < 0)
        return 2;
    if (compactor == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* never outlive the test */
        usleep(300000);
        compact_store(store);
        _exit(0);
    }
    commit_batch(store);
    waitpid(compactor, NULL, 0);
    return store->version != 2;
}
