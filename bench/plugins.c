/* Loads, runs and unloads one new library after another, as a JIT compiler does. Each is a copy of
 * PROGRAM.so, which is this file built with PLUGIN defined. */
#define _GNU_SOURCE
#include <pthread.h>

typedef long Work(pthread_mutex_t *outer, pthread_mutex_t *inner);

#ifdef PLUGIN
Work work;

long work(pthread_mutex_t *outer, pthread_mutex_t *inner)
{
    pthread_mutex_lock(outer);
    pthread_mutex_lock(inner);
    pthread_mutex_unlock(inner);
    pthread_mutex_unlock(outer);
    return 1;
}
#else
#include "shape.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <unistd.h>

static long run_copy(const char *image, ssize_t size)
{
    static pthread_mutex_t outer, inner;
    char path[PATH_MAX];
    const int file = memfd_create("plugin", 0);
    if (write(file, image, size) != size ||
        snprintf(path, sizeof path, "/proc/self/fd/%d", file) < 0)
        abort();
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        abort();
    const long result = ((Work *)dlsym(library, "work"))(&outer, &inner);
    dlclose(library);
    close(file);
    return result;
}

static long plugins(long rounds)
{
    static char image[1 << 16];
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s.so", program_invocation_name) < 0)
        abort();
    const int file = open(path, O_RDONLY);
    const ssize_t size = file < 0 ? -1 : read(file, image, sizeof image);
    if (size <= 0 || size == sizeof image)
        abort();
    close(file);
    long sum = 0;
    for (long round = 0; round < rounds; round++)
        sum += run_copy(image, size);
    return sum;
}

int main(int argc, char **argv)
{
    static const Shape shapes[] = {{"plugins", plugins}, {NULL, NULL}};
    return run_shape(shapes, argc, argv);
}
#endif
