/* malloc_stats prints with the arena locked, to a stream whose write function allocates.
 * Expected: deadlock detected
 * Report names: buffer_line dump_heap
 */
#include "../case.h"

#include <malloc.h>

static void *volatile line;

static ssize_t buffer_line(void *cookie, const char *text, size_t size)
{
    (void)cookie;
    (void)text;
    line = malloc(1 << 16);
    return (ssize_t)size;
}

static void idle(void)
{
}

static void dump_heap(void)
{
    stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = buffer_line});
    setvbuf(stderr, NULL, _IONBF, 0);
    malloc_stats();
}

int main(void)
{
    finish(start(idle)); /* a process that never had a thread skips the lock */
    dump_heap();
}
