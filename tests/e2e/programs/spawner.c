/* Starts threads or processes without a pause, so it is nearly always at one of a tracer's stops.
 */
#include "../../cases/case.h"

static pthread_mutex_t left, right;

static void do_nothing(void)
{
}

int main(int argc, char **argv)
{
    (void)argc;
    say("ready");
    for (;;) {
        if (variant_is(argv, "threads"))
            finish(start(do_nothing));
        else
            finish_child(start_child(do_nothing));
        nest(&left, &right);
        nest(&right, &left);
    }
}
