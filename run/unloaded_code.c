#include "run/unloaded_code.h"

#include "symbolize/collect.h"
#include "symbolize/unwind/stacks.h"

static void mark_run(const void *context)
{
    const Run *run = context;
    /* The logs of accesses are the race checker's own, and may name any stack. */
    if (run->options->race_variables)
        stacks_mark_all();
    probes_mark_code();
    history_mark_stacks(run->history);
    GHashTableIter each;
    g_hash_table_iter_init(&each, run->tree->processes);
    for (gpointer process; g_hash_table_iter_next(&each, NULL, &process);)
        history_mark_space_stacks(((const Process *)process)->space->history);
    g_hash_table_iter_init(&each, run->tree->threads);
    for (gpointer thread; g_hash_table_iter_next(&each, NULL, &thread);)
        stack_mark(((const Thread *)thread)->history->identity->created);
}

void run_collect_unloaded_code(const Run *run)
{
    if (!collection_is_due())
        return;
    /* An event that is still in a log may name a stack that nothing else does. */
    probes_flush();
    collect(mark_run, run);
}
