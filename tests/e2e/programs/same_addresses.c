/* Three separate bugs on one pair of static locks. The argument picks one. The locks are robust, so
 * they have no room for a tag that would tell those of two runs apart. */
#include "../../cases/case.h"

static pthread_mutex_t left, right;

static void import_forward(void)
{
    nest(&left, &right);
}

static void import_backward(void)
{
    nest(&right, &left);
}

static void export_forward(void)
{
    nest(&left, &right);
}

static void export_backward(void)
{
    nest(&right, &left);
}

static void hang_forward(void)
{
    cross(&left, &right);
}

static void hang_backward(void)
{
    cross(&right, &left);
}

int main(int argc, char **argv)
{
    (void)argc;
    pthread_mutexattr_t robust;
    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&left, &robust);
    pthread_mutex_init(&right, &robust);
    if (variant_is(argv, "hang"))
        run_both(hang_forward, hang_backward);
    take_turn(variant_is(argv, "import") ? import_forward : export_forward);
    take_turn(variant_is(argv, "import") ? import_backward : export_backward);
}
