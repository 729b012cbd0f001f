#include "tracee/ptrace/refusal.h"

#include "tracee/proc.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

Error *refusal_explain(pid_t pid, int cause, bool is_our_child)
{
    g_autofree char *subject =
        is_our_child ? g_strdup("the command") : g_strdup_printf("process %d", pid);
    g_autofree char *scope_text = proc_read("sys/kernel/yama/ptrace_scope");
    const long scope = scope_text ? strtol(scope_text, NULL, 10) : 0;
    ProcStatus theirs, ours;
    proc_status(getpid(), &ours);
    if (!proc_status(pid, &theirs))
        return error_new("check that /proc is mounted", "cannot trace %s: it is not in /proc",
                         subject);
    if (theirs.tracer && cause != EACCES)
        return error_new(is_our_child ? "run dlwatch outside that tracer, or use --probe=none"
                                      : "detach that tracer, or leave out --watch",
                         "cannot trace %s: it is already traced by process %d", subject,
                         theirs.tracer);
    if (theirs.effective_uid != ours.effective_uid && ours.effective_uid != 0)
        return error_new("run dlwatch as that user or with sudo",
                         "no permission to trace %s: it belongs to user %u", subject,
                         theirs.effective_uid);
    if (scope > is_our_child)
        return error_new(scope < 3 ? "run dlwatch with sudo, or lower kernel.yama.ptrace_scope"
                                   : "only a reboot lowers it; --core still works",
                         "no permission to trace %s: Yama's ptrace_scope is %ld", subject, scope);
    if (ours.seccomp_mode)
        return error_new(
            "in a container, add --cap-add=SYS_PTRACE or allow ptrace in its seccomp profile",
            "cannot trace %s: %s, under a seccomp filter", subject, g_strerror(cause));
    return error_new("run dlwatch with sudo or CAP_SYS_PTRACE", "no permission to trace %s: %s",
                     subject, g_strerror(cause));
}
