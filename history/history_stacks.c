/* Tells a collection which stacks history refers to. */
#include "base/each.h"
#include "history/history_state.h"
#include "symbolize/unwind/stacks.h"

void history_mark_stacks(const History *history)
{
    order_mark_stacks(history->order);
    if (history->observer.mark_stacks)
        history->observer.mark_stacks(history->observer.context);
}

void history_mark_space_stacks(const SpaceHistory *space)
{
    if (!space)
        return;
    for (const GList *link = space->ended.head; link; link = link->next)
        EACH (const Hold, hold, ((const EndedThread *)link->data)->holds)
            stack_mark(hold->site);
    GHashTableIter each;
    g_hash_table_iter_init(&each, space->misuses);
    for (gpointer misuse; g_hash_table_iter_next(&each, NULL, &misuse);)
        stack_mark(((const MisuseRecord *)misuse)->stack);
}
