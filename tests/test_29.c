/* Two deadlocked pairs beside a safe pair.
 * Expected: deadlock detected
 * Report names: orders stock users groups
 */
#include "suite.h"

enum { ROUNDS = 100 };

static pthread_mutex_t orders = UNLOCKED, stock = UNLOCKED, users = UNLOCKED, groups = UNLOCKED,
                       safe_outer = UNLOCKED, safe_inner = UNLOCKED;
static long total;

static void ship(int id)
{
    hold_then_take(id ? &stock : &orders, id ? &orders : &stock, 4);
}

static void enrol(int id)
{
    hold_then_take(id ? &groups : &users, id ? &users : &groups, 4);
}

static void count_in_order(int id)
{
    for (int round = 0; round < ROUNDS; round++)
        count_under_both(&safe_outer, &safe_inner, &total);
}

int main(void)
{
    start(2, count_in_order);
    start(2, ship);
    start(2, enrol);
    join_all();
    return 0;
}
