/* One thread writes in a static's initialiser; another reads after calling the same function.
 * Expected: no deadlock detected
 * Options: --race table_size
 */
#include "../case.h"

static volatile int table_size;

static int fill_table()
{
    table_size = 7;
    return 1;
}

static void use_table()
{
    static const int filled = fill_table();
    CHECK(filled == 1 && table_size == 7);
}

int main()
{
    take_turn(use_table);
    take_turn(use_table);
}
