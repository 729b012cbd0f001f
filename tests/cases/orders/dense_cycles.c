/* Three threads each take every ordered pair of 60 locks, for more cycles than could be listed.
 * Expected: potential deadlock detected
 * Report names: every_pair
 */
#include "../case.h"

enum { LOCKS = 60 };

static pthread_mutex_t locks[LOCKS];

static void every_pair(void)
{
    for (int outer = 0; outer < LOCKS; outer++)
        for (int inner = 0; inner < LOCKS; inner++)
            if (outer != inner)
                nest(&locks[outer], &locks[inner]);
}

int main(void)
{
    for (int i = 0; i < 3; i++)
        take_turn(every_pair);
}
