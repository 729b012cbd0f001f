/* Obeys "invert", "deadlock" and "ping" on its input, printing "done" after each, until the input
 * ends.
 */
#include "../../cases/case.h"

static pthread_mutex_t left_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t right_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t north_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t south_lock = PTHREAD_MUTEX_INITIALIZER;

static void left_first(void)
{
    nest(&left_lock, &right_lock);
}

static void right_first(void)
{
    nest(&right_lock, &left_lock);
}

static void go_north(void)
{
    cross(&south_lock, &north_lock);
}

static void go_south(void)
{
    cross(&north_lock, &south_lock);
}

int main(void)
{
    char line[32];
    say("ready");
    while (fgets(line, sizeof line, stdin)) {
        if (strcmp(line, "invert\n") == 0) {
            take_turn(left_first);
            take_turn(right_first);
        } else if (strcmp(line, "deadlock\n") == 0) {
            start(go_north);
            start(go_south);
        } else {
            left_first();
        }
        say("done");
    }
    say("bye");
}
