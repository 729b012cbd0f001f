/* An inversion is completed, with the sites hot, just before the image goes away without warning.
 * Expected: potential deadlock detected
 * Report names: left_first right_first
 * Variants: exit exec crash kill
 */
#include "../case.h"

static pthread_mutex_t left, right, busy;

static void left_first(void)
{
    nest(&left, &right);
}

static void right_first(void)
{
    nest(&right, &left);
}

int main(int argc, char **argv)
{
    (void)argc;
    for (int i = 0; i < 3000; i++)
        touch(&busy);
    take_turn(left_first);
    right_first();
    if (variant_is(argv, "exec"))
        execlp("true", "true", NULL);
    if (variant_is(argv, "crash"))
        __builtin_trap();
    if (variant_is(argv, "kill"))
        raise(SIGKILL);
    _exit(0);
}
