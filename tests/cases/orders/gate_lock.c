/* Two threads lock two folders in opposite orders, but only while holding move_gate, so the two
 * nested sections can never overlap.
 * Expected: no deadlock detected
 * Reported from: all
 */
#include <pthread.h>

struct folder {
    pthread_mutex_t lock;
    int messages;
};

static pthread_mutex_t move_gate = PTHREAD_MUTEX_INITIALIZER;
static struct folder inbox = {PTHREAD_MUTEX_INITIALIZER, 100};
static struct folder archive = {PTHREAD_MUTEX_INITIALIZER, 100};

static void move_message(struct folder *from, struct folder *to)
{
    pthread_mutex_lock(&move_gate);
    pthread_mutex_lock(&from->lock);
    pthread_mutex_lock(&to->lock);
    from->messages--;
    to->messages++;
    pthread_mutex_unlock(&to->lock);
    pthread_mutex_unlock(&from->lock);
    pthread_mutex_unlock(&move_gate);
}

static void *archive_old_mail(void *arg)
{
    for (int i = 0; i < 20; i++)
        move_message(&inbox, &archive);
    return arg;
}

int main(void)
{
    pthread_t archiver;
    pthread_create(&archiver, NULL, archive_old_mail, NULL);
    for (int i = 0; i < 20; i++)
        move_message(&archive, &inbox);
    pthread_join(archiver, NULL);
    return inbox.messages != 100;
}
