/* The owner of a mutex returns, or is cancelled, without unlocking it.
 * Expected: deadlock detected
 * Report names: journal_lock close_journal
 * Variants: exited cancelled
 */
#include "../case.h"

static pthread_mutex_t journal_lock = PTHREAD_MUTEX_INITIALIZER;
static bool await_cancel;

static void append_entry(void)
{
    pthread_mutex_lock(&journal_lock);
    meet(2);
    while (await_cancel)
        pause();
}

static void close_journal(void)
{
    touch(&journal_lock);
}

int main(int argc, char **argv)
{
    (void)argc;
    await_cancel = variant_is(argv, "cancelled");
    pthread_t writer = start(append_entry);
    meet(2);
    if (await_cancel)
        pthread_cancel(writer);
    finish(writer);
    close_journal();
}
