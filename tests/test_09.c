/* One thread relocks its own default mutex.
 * Expected: deadlock detected
 * Report names: log_lock write_line
 */
#include "suite.h"

static pthread_mutex_t log_lock = UNLOCKED;
static long lines;

static void write_line(void)
{
    count_under(&log_lock, &lines);
}

int main(void)
{
    pthread_mutex_lock(&log_lock);
    write_line();
    pthread_mutex_unlock(&log_lock);
    return 0;
}
