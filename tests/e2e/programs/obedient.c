/* Obeys "invert", "deadlock", "crowd" and "ping" on its input, printing "done" after each, until
 * the input ends.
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

static void doze(void)
{
    pause();
}

/* Their stacks fill all the space below libc that a jump can reach. */
static void start_crowd(void)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 64 << 20);
    for (int count = 0; count < 40; count++)
        CHECK(pthread_create(&(pthread_t){0}, &attributes, run_job, (void *)doze) == 0);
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
        } else if (strcmp(line, "crowd\n") == 0) {
            start_crowd();
        } else {
            left_first();
        }
        say("done");
    }
    say("bye");
}
