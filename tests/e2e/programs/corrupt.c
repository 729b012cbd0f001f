/* Threads sleep on a mutex full of garbage, one of them with a wrecked stack. The argument seeds
 * the garbage.
 */
#include "../../cases/case.h"

static pthread_mutex_t victim;
static unsigned char *frame;
static unsigned seed;

static void scramble(void *memory, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((unsigned char *)memory)[i] = (unsigned char)rand_r(&seed);
}

static void wait_on_victim(void)
{
    pthread_mutex_lock(&victim);
}

static void wait_and_be_wrecked(void)
{
    frame = __builtin_frame_address(0);
    meet(2);
    pthread_mutex_lock(&victim);
}

int main(int argc, char **argv)
{
    (void)argc;
    seed = (unsigned)strtol(argv[1], NULL, 10);
    pthread_mutex_lock(&victim);
    start(wait_on_victim);
    start(wait_and_be_wrecked);
    meet(2);
    CHECK(getchar() == '\n');
    scramble((int *)&victim + 1, sizeof victim - sizeof(int));
    scramble(frame - 128, 192);
    say("wrecked");
    pause();
}
