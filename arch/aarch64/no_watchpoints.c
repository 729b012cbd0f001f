/* aarch64's watchpoints fire before an access, and the race checker needs them to fire after it.
 * The command line refuses --race, so none is ever set. */
#include "arch/code_reader.h"
#include "arch/watchpoints.h"

#include <glib.h>

const bool watchpoints_are_supported = false;

bool watchpoints_set(pid_t tid G_GNUC_UNUSED, const Watchpoint *points G_GNUC_UNUSED, size_t count)
{
    return count == 0;
}

unsigned watchpoints_fired(pid_t tid G_GNUC_UNUSED)
{
    return 0;
}

bool code_memory_use(const LeadUp *lead_up G_GNUC_UNUSED, MemoryUse *use G_GNUC_UNUSED)
{
    return false;
}
