/* A cycle in which one request has a timeout is never proven, however long the timeout is.
 * Expected: timeout
 * Report names: patient impatient
 * Options: --timeout 1 --cycles=none
 */
#include "../case.h"

static pthread_mutex_t first_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t second_lock = PTHREAD_MUTEX_INITIALIZER;

static void patient(void)
{
    cross(&first_lock, &second_lock);
}

static void impatient(void)
{
    struct timespec deadline = seconds_from_now(CLOCK_REALTIME, 3600);
    pthread_mutex_lock(&second_lock);
    meet(2);
    pthread_mutex_timedlock(&first_lock, &deadline);
}

int main(void)
{
    run_both(patient, impatient);
}
