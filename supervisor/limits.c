#include "supervisor/limits.h"

#include "tracee/proc.h"

bool limits_allow(const Run *run)
{
    static const char CAUSE[] = "this system has no /proc/PID/syscall";
    const Options *options = run->options;
    if (proc_shows_calls())
        return true;
    if (options->task == TASK_WATCH || options->contention || options->provoke) {
        run_fail(run, error_new("use --timeout, -p alone or --core",
                                "%s, which --watch, --contention and --provoke need", CAUSE));
        return false;
    }
    if (options->task == TASK_INSPECT)
        report_remark(run->report, REMARK_BLIND,
                      "%s, so waits for pipes, file locks and children are not followed; "
                      "run the program on Linux itself to see them",
                      CAUSE);
    else
        report_remark(run->report, REMARK_BLIND,
                      "%s, so a hang is not noticed by itself; use --timeout or -p, which find "
                      "deadlocks on locks",
                      CAUSE);
    return true;
}
