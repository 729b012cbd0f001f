/* Every ordered pair of 60 locks is taken under one gate, so a search finds no cycle to stop at.
 * Expected: no deadlock detected
 * May remark: the search for lock-order cycles hit its bound
 */
#include "../case.h"

enum { LOCKS = 60 };

static pthread_mutex_t gate, locks[LOCKS];

static void every_pair(void)
{
    pthread_mutex_lock(&gate);
    for (int outer = 0; outer < LOCKS; outer++)
        for (int inner = 0; inner < LOCKS; inner++)
            if (outer != inner)
                nest(&locks[outer], &locks[inner]);
    pthread_mutex_unlock(&gate);
}

int main(void)
{
    for (int i = 0; i < 3; i++)
        take_turn(every_pair);
}
