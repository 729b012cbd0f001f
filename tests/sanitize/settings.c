/* Linked into the sanitized dlwatch. ASAN_OPTIONS would also reach the programs that it watches,
 * and some tests rely on their leak checks. */
#include "tracee/proc.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <unistd.h>

const char *__asan_default_options(void);
int __lsan_is_turned_off(void);

/* Freed memory counts as growth until the quarantine is full, and the default holds 256 MiB. */
const char *__asan_default_options(void)
{
    return "quarantine_size_mb=1:thread_local_quarantine_size_kb=64";
}

/* The leak check traces its own process, and is fatal where it cannot. */
int __lsan_is_turned_off(void)
{
    /* No process has id 0, so this fails with ESRCH unless a filter refuses the call. */
    const bool refused = ptrace(PTRACE_PEEKUSER, 0, NULL, NULL) == -1 && errno != ESRCH;
    ProcStatus status;
    return refused || (proc_status(getpid(), &status) && status.tracer);
}
