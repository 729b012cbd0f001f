/* Two threads take two locks in opposite orders, one after the other has ended. The argument says
 * how they are named: pthread_setname_np, prctl or creator.
 */
#include "../../cases/case.h"

static pthread_mutex_t left, right;
static char *const *arguments;
static const char *name;
static int named, thread_id;

static void get_named(void)
{
    if (variant_is(arguments, "creator"))
        await_count(&named, 1);
    else if (variant_is(arguments, "prctl"))
        CHECK(prctl(PR_SET_NAME, name) == 0);
    else
        CHECK(pthread_setname_np(pthread_self(), name) == 0);
    __atomic_store_n(&thread_id, gettid(), __ATOMIC_RELAXED);
}

static void load(void)
{
    get_named();
    nest(&left, &right);
}

static void save(void)
{
    get_named();
    nest(&right, &left);
}

static void run_to_its_end(Job *job, const char *thread_name)
{
    name = thread_name;
    named = thread_id = 0;
    const pthread_t thread = start(job);
    if (variant_is(arguments, "creator"))
        CHECK(pthread_setname_np(thread, name) == 0);
    pthread_detach(thread);
    bump(&named);
    await_count(&thread_id, 1);
    while (tgkill(getpid(), peek(&thread_id), 0) == 0)
        usleep(500);
}

int main(int argc, char **argv)
{
    (void)argc;
    arguments = argv;
    run_to_its_end(load, "loader");
    run_to_its_end(save, "saver");
}
