/* Two threads race inside a library. The second prints "raced" straight after its access. */
#include "../../cases/case.h"

void store_one(int *variable);

#ifdef PLUGIN
void store_one(int *variable)
{
    *variable = 1; /* stores */
}
#elif defined LINKED
static int total;

static void store(void)
{
    store_one(&total);
}

int main(void)
{
    take_turn(store);
    store();
    CHECK(write(STDOUT_FILENO, "raced\n", 6) == 6);
}
#else
int main(void)
{
}
#endif
