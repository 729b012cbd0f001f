/* Overwrites random words of the recorder's memory between lock calls, as a wild pointer would. */
#include "../../cases/case.h"

static pthread_mutex_t locks[64];

static unsigned long *find_arena(void)
{
    char line[512];
    unsigned long start = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        if (strstr(line, "memfd:dlwatch"))
            start = strtoul(line, NULL, 16);
    CHECK(start && fclose(maps) == 0);
    return (unsigned long *)start;
}

int main(int argc, char **argv)
{
    unsigned long *arena = find_arena();
    unsigned seed = argc > 1 ? (unsigned)strtoul(argv[1], NULL, 10) : 1;
    alarm(1);
    for (int round = 0; round < 3000; round++) {
        const int outer = rand_r(&seed) % 63;
        nest(&locks[outer], &locks[outer + 1 + rand_r(&seed) % (63 - outer)]);
        arena[rand_r(&seed) % 4000] = (unsigned long)rand_r(&seed) >> rand_r(&seed) % 32;
    }
}
