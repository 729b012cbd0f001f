/* Two GMutexes in both orders, in a run that gets through.
 * Expected: potential deadlock detected
 * Report names: rooms_lock users_lock GMutex
 * Summary: nest_gmutexes join_room leave_room
 * Packages: glib-2.0
 */
#include "../case.h"

#include <glib.h>

static GMutex rooms_lock, users_lock;

static void nest_gmutexes(GMutex *outer, GMutex *inner)
{
    g_mutex_lock(outer);
    g_mutex_lock(inner);
    g_mutex_unlock(inner);
    g_mutex_unlock(outer);
}

static void join_room(void)
{
    nest_gmutexes(&rooms_lock, &users_lock);
}

static void leave_room(void)
{
    nest_gmutexes(&users_lock, &rooms_lock);
}

int main(void)
{
    take_turn(join_room);
    leave_room();
    return 0;
}
