/* One order is first made before the other thread starts, and then again beside it. */
#include "../../cases/case.h"

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;

static void forward(void)
{
    nest(&first, &second);
}

static void backward(void)
{
    nest(&second, &first);
}

int main(void)
{
    forward();
    take_turn(backward);
    forward();
    return 0;
}
