/* Both orders are taken before main.
 * Expected: potential deadlock detected
 * Report names: set_up
 */
#include "../case.h"

static pthread_mutex_t left, right;

__attribute__((constructor)) static void set_up(void)
{
    nest(&left, &right);
    nest(&right, &left);
}

int main(void)
{
    return 0;
}
