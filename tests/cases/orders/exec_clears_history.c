/* The next image takes the opposite order on locks at the very same addresses.
 * Expected: no deadlock detected
 * Build: -no-pie
 * Reported from: never
 */
#include "../case.h"

static pthread_mutex_t left, right;

int main(int argc, char **argv)
{
    (void)argc;
    if (variant_is(argv, "again")) {
        nest(&right, &left);
        return 0;
    }
    nest(&left, &right);
    return execl(argv[0], argv[0], "again", NULL);
}
