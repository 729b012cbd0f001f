/* A dl_iterate_phdr callback takes a mutex under the loader's lock, and another thread walks the
 * modules under that mutex.
 * Expected: potential deadlock detected
 * Report names: modules_lock note_module count_modules
 */
#include "../case.h"

#include <link.h>

static pthread_mutex_t modules_lock = PTHREAD_MUTEX_INITIALIZER;

static int note_module(struct dl_phdr_info *module, size_t size, void *lock)
{
    (void)module;
    (void)size;
    if (lock)
        touch(lock);
    return 1;
}

static void list_modules(void)
{
    dl_iterate_phdr(note_module, &modules_lock);
}

static void count_modules(void)
{
    pthread_mutex_lock(&modules_lock);
    dl_iterate_phdr(note_module, NULL);
    pthread_mutex_unlock(&modules_lock);
}

int main(void)
{
    take_turn(list_modules);
    take_turn(count_modules);
}
