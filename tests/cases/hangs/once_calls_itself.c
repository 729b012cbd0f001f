/* A once routine reaches its own pthread_once call again.
 * Expected: deadlock detected
 * Report names: open_log write_log
 */
#include "../case.h"

static pthread_once_t log_once = PTHREAD_ONCE_INIT;
static void write_log(void);

static void open_log(void)
{
    write_log();
}

static void write_log(void)
{
    pthread_once(&log_once, open_log);
}

int main(void)
{
    write_log();
}
