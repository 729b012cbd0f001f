#include "runtimes/managed.h"

#include "base/each.h"
#include "runtimes/callers.h"
#include "runtimes/hotspot.h"
#include "symbolize/elf/library_code.h"
#include "symbolize/unwind/go_table.h"

#include <signal.h>

ManagedRuntime managed_runtime_of(Layout *layout)
{
    Module *program = layout_program(layout);
    if (program && module_is_go(program))
        return MANAGED_GO;
    return hotspot_library(layout) ? MANAGED_JVM : MANAGED_NONE;
}

bool managed_is_go_command(pid_t pid)
{
    g_autofree char *program = proc_link("%d/exe", pid);
    return program && g_str_has_suffix(program, "/bin/go");
}

bool managed_takes_sigquit(pid_t pid)
{
    ProcStatus status;
    return proc_status(pid, &status) && status.caught & signal_bit(SIGQUIT) &&
           !proc_is_fork_without_exec(pid) && !managed_is_go_command(pid);
}

bool managed_stack_is_jvm_only(const GArray *frames)
{
    bool in_jvm = false;
    EACH (const LiveFrame, frame, frames) {
        /* Only the launcher's main() lies beyond. */
        if (place_is_in_file(frame->place, "libjli.so"))
            return true;
        if (place_is_in_file(frame->place, "libjvm.so"))
            in_jvm = true;
        else if (!library_is_runtime(frame->place.module))
            return false;
    }
    return in_jvm;
}

bool managed_stack_is_go_service(const GArray *frames)
{
    static const char *const services[] = {"runtime.sysmon",
                                           "runtime.schedule",
                                           "runtime.stopm",
                                           "runtime.stoplockedm",
                                           "runtime.templateThread",
                                           "runtime.gcBgMarkWorker",
                                           "runtime.gcDrain",
                                           "runtime.bgsweep",
                                           "runtime.bgscavenge",
                                           "os/signal.signal_recv",
                                           NULL};
    static const char *const sleeps[] = {"runtime.futex", "runtime.usleep", "runtime.osyield",
                                         NULL};
    bool sleeps_in_runtime = false;
    EACH (const LiveFrame, frame, frames) {
        GoFunction function;
        /* Before Go 1.18, symbols have to do. */
        const char *name = go_function_at(frame->place, &function)
                               ? function.name
                               : module_symbol_at(frame->place.module, frame->place.offset, NULL);
        if (name && g_strv_contains(services, name))
            return true;
        sleeps_in_runtime =
            name && (frame_index == 0 ? g_strv_contains(sleeps, name)
                                      : sleeps_in_runtime && g_str_has_prefix(name, "runtime."));
    }
    return sleeps_in_runtime;
}
