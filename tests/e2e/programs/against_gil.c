/* For ctypes.PyDLL, which calls with the GIL held. The first caller gives up the GIL while it holds
 * table_lock; the second waits for table_lock and keeps the GIL. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

void *PyEval_SaveThread(void);
void PyEval_RestoreThread(void *state);

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int callers;

void update_table(void)
{
    callers++;
    pthread_mutex_lock(&table_lock);
    void *state = PyEval_SaveThread();
    while (callers < 2)
        usleep(1000);
    PyEval_RestoreThread(state);
    pthread_mutex_unlock(&table_lock);
}
