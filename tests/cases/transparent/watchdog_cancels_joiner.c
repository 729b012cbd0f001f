/* A thread joins a helper that wants its lock. A watchdog cancels the join, which frees the lock.
 * Expected: no deadlock detected
 * Exit: 0
 */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static pthread_mutex_t plan_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_t helper;

static void unlock(void *lock)
{
    pthread_mutex_unlock(lock);
}

static void *read_plan(void *unused)
{
    pthread_mutex_lock(&plan_lock);
    pthread_mutex_unlock(&plan_lock);
    return unused;
}

static void *revise_plan(void *unused)
{
    pthread_mutex_lock(&plan_lock);
    pthread_cleanup_push(unlock, &plan_lock);
    pthread_create(&helper, NULL, read_plan, NULL);
    pthread_join(helper, NULL);
    pthread_cleanup_pop(1);
    return unused;
}

int main(void)
{
    pthread_t reviser;
    pthread_create(&reviser, NULL, revise_plan, NULL);
    usleep(500000);
    pthread_cancel(reviser);
    pthread_join(reviser, NULL);
    pthread_join(helper, NULL);
    puts("finished");
    return 0;
}
