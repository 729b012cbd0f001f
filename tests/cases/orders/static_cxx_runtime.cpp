/* A static initialiser takes a lock, fails, and is tried again under that lock. The guard functions
 * are in the program, not in libstdc++.so.
 * Expected: potential deadlock detected
 * Build: -static-libstdc++
 * Report names: registry_lock
 * Reported from: concurrent
 */
#include "../case.h"

static pthread_mutex_t registry_lock;

static int load(bool registers)
{
    if (registers) {
        touch(&registry_lock);
        throw 1;
    }
    return 2;
}

static int setting(bool registers)
{
    static const int value = load(registers);
    return value;
}

static void fail_to_load()
{
    try {
        setting(true);
    } catch (int) {
        say("failed");
    }
}

static void load_under_lock()
{
    pthread_mutex_lock(&registry_lock);
    setting(false);
    pthread_mutex_unlock(&registry_lock);
}

int main()
{
    take_turn(fail_to_load);
    take_turn(load_under_lock);
}
