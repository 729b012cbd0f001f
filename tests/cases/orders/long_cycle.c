/* Two hundred threads each add one edge to a ring.
 * Expected: potential deadlock detected
 * Report names: links add_link
 */
#include "../case.h"

enum { LINKS = 200 };

static pthread_mutex_t links[LINKS];
static int added;

static void add_link(void)
{
    int link = bump(&added) - 1;
    nest(&links[link], &links[(link + 1) % LINKS]);
}

int main(void)
{
    for (int i = 0; i < LINKS; i++)
        take_turn(add_link);
}
