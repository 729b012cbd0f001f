/* Runs itself again under a small address-space limit, as ulimit -v does, and needs most of it.
 * Expected: no deadlock detected
 */
#include "../case.h"

#include <sys/resource.h>

enum { MEGABYTE = 1 << 20 };

static pthread_mutex_t outer, locks[100];

int main(int argc, char **argv)
{
    (void)argc;
    if (!variant_is(argv, "limited")) {
        CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){128UL * MEGABYTE, 128UL * MEGABYTE}) == 0);
        execl(argv[0], argv[0], "limited", NULL);
    }
    for (int i = 0; i < 5000; i++)
        nest(&outer, &locks[i % 100]);
    CHECK(mmap(NULL, 96UL * MEGABYTE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
          MAP_FAILED);
}
