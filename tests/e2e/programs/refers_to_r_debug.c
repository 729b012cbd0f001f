/* Takes two locks in both orders. Its reference to _r_debug gives it a copy of the loader's. */
#include "../../cases/case.h"

#include <link.h>

static pthread_mutex_t left_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t right_lock = PTHREAD_MUTEX_INITIALIZER;

static void left_first(void)
{
    nest(&left_lock, &right_lock);
}

static void right_first(void)
{
    nest(&right_lock, &left_lock);
}

int main(void)
{
    CHECK(_r_debug.r_version > 0);
    take_turn(left_first);
    take_turn(right_first);
    return 0;
}
