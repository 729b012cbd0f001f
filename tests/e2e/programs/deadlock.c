/* Two threads deadlock, and main joins them. Given a number, that many idle threads wait for work
 * and main sleeps instead. THREAD_NAME names one of the two.
 */
#include "../../cases/case.h"

static pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t audit_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work_ready = PTHREAD_COND_INITIALIZER;

static void await_work(void)
{
    pthread_mutex_lock(&queue_lock);
    for (;;)
        pthread_cond_wait(&work_ready, &queue_lock);
}

static void post_entry(void)
{
    const char *name = getenv("THREAD_NAME");
    prctl(PR_SET_NAME, name ? name : "poster");
    pthread_mutex_lock(&ledger_lock); /* poster holds */
    meet(2);
    pthread_mutex_lock(&audit_lock); /* poster waits */
    abort();
}

static void audit_entries(void)
{
    prctl(PR_SET_NAME, "auditor");
    pthread_mutex_lock(&audit_lock); /* auditor holds */
    meet(2);
    pthread_mutex_lock(&ledger_lock); /* auditor waits */
    abort();
}

int main(int argc, char **argv)
{
    (void)argc;
    if (!argv[1])
        run_both(post_entry, audit_entries);
    for (long idle = strtol(argv[1], NULL, 10); idle > 0; idle--)
        start(await_work);
    start(post_entry);
    start(audit_entries);
    for (;;)
        sleep(1);
}
