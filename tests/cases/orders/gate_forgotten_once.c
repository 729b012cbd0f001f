/* Both orders run under move_gate many times; then one call forgets the gate. The same two locks
 * in the same order are now unguarded, and only a sleep keeps the threads apart.
 * Expected: potential deadlock detected
 * Report names: inbox_lock archive_lock archive_in_a_hurry restore_mail
 */
#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t move_gate = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t inbox_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t archive_lock = PTHREAD_MUTEX_INITIALIZER;

static void move_mail(pthread_mutex_t *from, pthread_mutex_t *to)
{
    pthread_mutex_lock(from);
    pthread_mutex_lock(to);
    pthread_mutex_unlock(to);
    pthread_mutex_unlock(from);
}

static void *restore_mail(void *unused)
{
    for (int i = 0; i < 50; i++) {
        pthread_mutex_lock(&move_gate);
        move_mail(&archive_lock, &inbox_lock);
        pthread_mutex_unlock(&move_gate);
    }
    return unused;
}

static void archive_in_a_hurry(void)
{
    move_mail(&inbox_lock, &archive_lock);
}

int main(void)
{
    pthread_t restorer;
    pthread_create(&restorer, NULL, restore_mail, NULL);
    for (int i = 0; i < 50; i++) {
        pthread_mutex_lock(&move_gate);
        move_mail(&inbox_lock, &archive_lock);
        pthread_mutex_unlock(&move_gate);
    }
    usleep(400000);
    archive_in_a_hurry();
    return pthread_join(restorer, NULL);
}
