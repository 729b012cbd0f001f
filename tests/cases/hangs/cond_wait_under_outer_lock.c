/* A thread waits on a condition variable while it holds an outer lock that the signaller needs.
 * Expected: deadlock detected
 * Report names: session_lock await_reply deliver_reply
 */
#include "../case.h"

static pthread_mutex_t session_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t reply_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t reply_ready = PTHREAD_COND_INITIALIZER;
static bool replied;

static void await_reply(void)
{
    pthread_mutex_lock(&session_lock);
    pthread_mutex_lock(&reply_lock);
    meet(2);
    while (!replied)
        pthread_cond_wait(&reply_ready, &reply_lock);
}

static void deliver_reply(void)
{
    meet(2);
    pthread_mutex_lock(&session_lock);
    pthread_mutex_lock(&reply_lock);
    replied = true;
    pthread_cond_signal(&reply_ready);
    pthread_mutex_unlock(&reply_lock);
    pthread_mutex_unlock(&session_lock);
}

int main(void)
{
    run_both(await_reply, deliver_reply);
}
