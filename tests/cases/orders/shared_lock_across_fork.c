/* The parent holds a process-shared mutex while it forks. The child does not hold it.
 * Expected: no deadlock detected
 */
#include "../case.h"

static struct {
    pthread_mutex_t gate, other;
    int done;
} * shared;

static void touch_other(void)
{
    touch(&shared->other);
    bump(&shared->done);
}

int main(void)
{
    pthread_mutexattr_t attributes;
    shared = shared_memory(sizeof *shared);
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&shared->gate, &attributes);
    pthread_mutex_init(&shared->other, &attributes);
    pthread_mutex_lock(&shared->gate);
    const pid_t child = start_child(touch_other);
    await_count(&shared->done, 1);
    pthread_mutex_unlock(&shared->gate);
    nest(&shared->other, &shared->gate);
    return finish_child(child);
}
