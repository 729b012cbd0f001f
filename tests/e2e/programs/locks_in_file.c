/* Keeps two default mutexes in the file "records". It obeys these lines on its input, printing
 * "done" after each, until the input ends.
 *   mmap     Maps the file.
 *   replace  Maps it over private memory, in which the same addresses were locks already.
 *   grow     Maps its first page, and gets the page with the locks from mremap.
 *   move     Maps it, and has mremap move it over such private memory.
 *   invert   Takes the locks in both orders.
 */
#include "../../cases/case.h"

enum { PAGE = 4096, BYTES = 2 * PAGE, ACCESS = PROT_READ | PROT_WRITE };

static pthread_mutex_t *locks;

static void left_first(void)
{
    nest(&locks[0], &locks[1]);
}

static void right_first(void)
{
    nest(&locks[1], &locks[0]);
}

static char *use(char *memory)
{
    CHECK(memory != MAP_FAILED);
    locks = (pthread_mutex_t *)(memory + PAGE);
    touch(&locks[0]);
    touch(&locks[1]);
    return memory;
}

static char *used_private_memory(void)
{
    return use(mmap(NULL, BYTES, ACCESS, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

static char *map(int file, const char *how)
{
    if (strcmp(how, "replace") == 0)
        return mmap(used_private_memory(), BYTES, ACCESS, MAP_SHARED | MAP_FIXED, file, 0);
    if (strcmp(how, "grow") == 0)
        return mremap(mmap(NULL, PAGE, ACCESS, MAP_SHARED, file, 0), PAGE, BYTES, MREMAP_MAYMOVE);
    char *memory = mmap(NULL, BYTES, ACCESS, MAP_SHARED, file, 0);
    if (strcmp(how, "move") == 0)
        return mremap(memory, BYTES, BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, used_private_memory());
    return memory;
}

int main(void)
{
    char order[16];
    const int file = open("records", O_RDWR | O_CREAT, 0600);
    CHECK(ftruncate(file, BYTES) == 0);
    say("ready");
    while (scanf("%15s", order) == 1) {
        if (strcmp(order, "invert") == 0) {
            take_turn(left_first);
            take_turn(right_first);
        } else {
            use(map(file, order));
        }
        say("done");
    }
}
