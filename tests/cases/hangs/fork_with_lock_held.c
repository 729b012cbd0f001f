/* The process forks while another thread holds route_lock. The child inherits the locked mutex
 * without its owner and blocks on it; the parent waits for the child.
 * Expected: deadlock detected
 * Report names: route_lock forget_routes
 */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_mutex_t route_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int refreshing, forked;
static int route_count;

static void *refresh_routes(void *arg)
{
    pthread_mutex_lock(&route_lock);
    atomic_store(&refreshing, 1);
    while (!atomic_load(&forked))
        usleep(1000);
    route_count = 12;
    pthread_mutex_unlock(&route_lock);
    return arg;
}

static void forget_routes(void)
{
    pthread_mutex_lock(&route_lock);
    route_count = 0;
    pthread_mutex_unlock(&route_lock);
}

int main(void)
{
    pthread_t refresher;
    pid_t parent = getpid();
    pthread_create(&refresher, NULL, refresh_routes, NULL);
    while (!atomic_load(&refreshing))
        usleep(1000);

    pid_t job = fork();
    if (job < 0)
        return 2;
    if (job == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* never outlive the test */
        if (getppid() == parent)
            forget_routes();
        _exit(route_count);
    }
    atomic_store(&forked, 1);
    pthread_join(refresher, NULL);
    waitpid(job, NULL, 0);
    return 0;
}
