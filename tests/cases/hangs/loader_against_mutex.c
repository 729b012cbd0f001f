/* A plugin's constructor, run under the loader's lock, wants a mutex whose owner is in dlopen.
 * Expected: deadlock detected
 * Report names: registry_lock register_plugin load_codec
 * Build: -rdynamic
 */
#include "../case.h"

#include <dlfcn.h>

void register_plugin(void);

#ifdef PLUGIN
__attribute__((constructor)) static void on_load(void)
{
    register_plugin();
}
#else
static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static char plugin[4096];

void register_plugin(void)
{
    meet(2);
    touch(&registry_lock);
}

static void load_plugin(void)
{
    CHECK(dlopen(plugin, RTLD_NOW) != NULL);
}

static void load_codec(void)
{
    pthread_mutex_lock(&registry_lock);
    meet(2);
    dlopen("libm.so.6", RTLD_NOW);
}

int main(int argc, char **argv)
{
    (void)argc;
    snprintf(plugin, sizeof plugin, "%s.so", argv[0]);
    run_both(load_plugin, load_codec);
}
#endif
