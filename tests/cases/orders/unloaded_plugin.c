/* One order is taken inside a library that is closed before the other order appears.
 * Expected: potential deadlock detected
 * Report names: plugin_work host_work
 */
#include "../case.h"

#include <dlfcn.h>

typedef void Work(pthread_mutex_t *, pthread_mutex_t *);

#ifdef PLUGIN
Work plugin_work;

void plugin_work(pthread_mutex_t *outer, pthread_mutex_t *inner)
{
    nest(outer, inner);
}
#else
static pthread_mutex_t left, right;
static char path[4096];

static void use_plugin(void)
{
    void *plugin = dlopen(path, RTLD_NOW);
    CHECK(plugin != NULL);
    ((Work *)dlsym(plugin, "plugin_work"))(&left, &right);
    dlclose(plugin);
}

static void host_work(void)
{
    nest(&right, &left);
}

int main(int argc, char **argv)
{
    (void)argc;
    snprintf(path, sizeof path, "%s.so", argv[0]);
    take_turn(use_plugin);
    take_turn(host_work);
}
#endif
