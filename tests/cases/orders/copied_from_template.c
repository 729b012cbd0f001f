/* Two objects in turn are copied into one place from a template whose lock has been used.
 * Expected: no deadlock detected
 */
#include "../case.h"

static struct item {
    pthread_mutex_t lock;
} template, slot;
static pthread_mutex_t registry;

int main(void)
{
    touch(&template.lock);
    slot = template;
    nest(&slot.lock, &registry);
    slot = template;
    nest(&registry, &slot.lock);
}
