/* Two processes take flock locks on two files in opposite orders, which the kernel does not
 * detect.
 * Expected: deadlock detected
 * Report names: update_users update_groups
 * Except core: unproven without update_groups; a core lacks descriptors and other processes
 */
#include "../case.h"

#include <sys/file.h>

static int *holding;

static void lock_both(const char *first, const char *second)
{
    flock(open(first, O_RDWR | O_CREAT, 0600), LOCK_EX);
    bump(holding);
    await_count(holding, 2);
    flock(open(second, O_RDWR | O_CREAT, 0600), LOCK_EX);
}

static void update_users(void)
{
    lock_both("users", "groups");
}

static void update_groups(void)
{
    lock_both("groups", "users");
}

int main(void)
{
    holding = shared_memory(sizeof *holding);
    start_child(update_users);
    update_groups();
}
