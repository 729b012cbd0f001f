#include "hangs/stalls.h"

#include "base/each.h"

static bool has_stalled(const ThreadSample *thread, int64_t since_us)
{
    return thread->spun_on ? thread->spun_since_us <= since_us
                           : wait_is_for_lock(&thread->wait) && thread->since_us <= since_us;
}

void stalls_mark(const TreeSample *tree, int64_t since_us, bool *stalled)
{
    EACH_POINTER (const ProcessSample, process, tree->processes) {
        const bool whole = process_sample_is_asleep_in_futexes(process, since_us);
        EACH_POINTER (const ThreadSample, thread, process->threads)
            stalled[thread->index] = (whole || has_stalled(thread, since_us)) &&
                                     g_ascii_toupper(thread->status.state) != 'T';
    }
}
