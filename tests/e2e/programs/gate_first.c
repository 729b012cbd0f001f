/* Takes a gate, waits for its input to end, and only then nests two locks under it. */
#include "../../cases/case.h"

static pthread_mutex_t gate, left, right;

static void right_first(void)
{
    pthread_mutex_lock(&gate);
    nest(&right, &left);
    pthread_mutex_unlock(&gate);
}

int main(void)
{
    pthread_mutex_lock(&gate);
    const pthread_t other = start(right_first);
    say("ready");
    while (getchar() != EOF)
        continue;
    nest(&left, &right);
    pthread_mutex_unlock(&gate);
    finish(other);
}
