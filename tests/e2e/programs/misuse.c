/* Misuses a mutex in the way that the argument names, and then hangs on it. */
#include "../../cases/case.h"

static pthread_mutex_t job_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;

static void unlock_free(void)
{
    pthread_mutex_unlock(&job_lock);
}

static void tear_down(void)
{
    pthread_mutex_destroy(&job_lock);
}

static void destroy_held(void)
{
    pthread_mutex_lock(&job_lock);
    tear_down();
    pthread_mutex_unlock(&job_lock);
}

static void exit_holding(void)
{
    pthread_mutex_lock(&job_lock);
}

static void run_job_first(void)
{
    cross(&job_lock, &log_lock);
}

static void run_log_first(void)
{
    cross(&log_lock, &job_lock);
}

int main(int argc, char **argv)
{
    (void)argc;
    if (variant_is(argv, "exit_holding")) {
        finish(start(exit_holding));
        touch(&job_lock);
    }
    if (variant_is(argv, "unlock_free"))
        unlock_free();
    else
        destroy_held();
    run_both(run_job_first, run_log_first);
}
