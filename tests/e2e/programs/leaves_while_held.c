/* An inversion that --provoke cannot close. In the second run, which --provoke steers, one thread
 * is held at its inner lock while the other does what the argument says. */
#include "../../cases/case.h"

#include <sys/ptrace.h>

static pthread_mutex_t left = PTHREAD_MUTEX_INITIALIZER, right = PTHREAD_MUTEX_INITIALIZER;
static char **arguments;
static int run, through;

static void forward(void)
{
    nest(&left, &right);
    bump(&through);
}

static void leave(void)
{
    enum { TIME_TO_BE_HELD_US = 100000 };
    while (!peek(&left.__data.__lock) && !peek(&through))
        usleep(500);
    usleep(TIME_TO_BE_HELD_US);
    say(peek(&through) ? "too late" : "leaving");
    if (variant_is(arguments, "exit"))
        _exit(0);
    if (variant_is(arguments, "release"))
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
    else /* it outlasts the time for which a thread is held */
        execlp("sleep", "sleep", "2.5", (char *)NULL);
    usleep(TIME_TO_BE_HELD_US);
}

static void backward(void)
{
    if (run == 2) {
        leave();
    } else if (run == 1) {
        await_count(&through, 1);
        nest(&right, &left);
    }
}

int main(int argc, char **argv)
{
    (void)argc;
    arguments = argv;
    const int tally = open("ran", O_WRONLY | O_CREAT | O_APPEND, 0600);
    CHECK(write(tally, "+", 1) == 1);
    run = (int)lseek(tally, 0, SEEK_CUR);
    const bool main_is_held = !variant_is(argv, "exec_in_main");
    const pthread_t other = start(main_is_held ? backward : forward);
    (main_is_held ? forward : backward)();
    finish(other);
}
