/* Four threads start 1,600 more, which outgrows the recorder's first memory while all are busy.
 * Expected: no deadlock detected
 */
#include "../case.h"

static int ends[2];

static void block(void)
{
    CHECK(read(ends[0], &(char){0}, 1) == 0);
}

static void create(void)
{
    for (int i = 0; i < 400; i++)
        start(block);
}

static void create_twice(void)
{
    run_both(create, create);
}

int main(void)
{
    CHECK(pipe(ends) == 0);
    run_both(create_twice, create_twice);
    close(ends[1]);
}
