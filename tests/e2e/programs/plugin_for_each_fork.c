/* Two children load different plugins at one address. The first child has already called its plugin
 * when the second does, and only then inverts two locks in it. */
#include "../../cases/case.h"

#include <dlfcn.h>

typedef void Work(pthread_mutex_t *outer, void (*under_lock)(void));

#ifdef PLUGIN
Work WORK;

void WORK(pthread_mutex_t *outer, void (*under_lock)(void))
{
    pthread_mutex_lock(outer);
    under_lock();
    pthread_mutex_unlock(outer);
}

Work *work = WORK;
#else
static pthread_mutex_t left, right;
static int *steps;
static bool is_first;

static void let_the_other_go(void)
{
    bump(steps);
    await_count(steps, 2);
    if (is_first)
        touch(&right);
}

static void use_plugin(const char *path)
{
    await_count(steps, !is_first);
    void *plugin = dlopen(path, RTLD_NOW);
    CHECK(plugin != NULL);
    (*(Work **)dlsym(plugin, "work"))(&left, let_the_other_go);
    if (is_first)
        nest(&right, &left);
}

int main(int argc, char **argv)
{
    steps = shared_memory(sizeof *steps);
    for (int i = 1; i < argc; i++) {
        is_first = i == 1;
        if (fork() == 0) {
            use_plugin(argv[i]);
            _exit(0);
        }
    }
    while (wait(NULL) > 0)
        continue;
}
#endif
