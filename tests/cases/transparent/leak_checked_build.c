/* An AddressSanitizer build. Its leak check at exit uses ptrace and fails under another tracer.
 * Expected: no deadlock detected
 * Exit: 0
 * Build: -fsanitize=address
 * May remark: the leak check goes unwatched
 */
#include <pthread.h>
#include <stdio.h>

static pthread_mutex_t count_lock = PTHREAD_MUTEX_INITIALIZER;
static int count;

static void *add_one(void *unused)
{
    pthread_mutex_lock(&count_lock);
    count++;
    pthread_mutex_unlock(&count_lock);
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, add_one, NULL);
    add_one(NULL);
    pthread_join(thread, NULL);
    printf("counted %d\n", count);
    return 0;
}
