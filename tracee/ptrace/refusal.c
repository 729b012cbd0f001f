#include "tracee/ptrace/refusal.h"

#include "tracee/proc.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <unistd.h>

YamaScope refusal_yama_scope(void)
{
    g_autofree char *text = proc_read("sys/kernel/yama/ptrace_scope");
    const long scope = text ? strtol(text, NULL, 10) : YAMA_OFF;
    return (YamaScope)scope;
}

/* Root in a container lacks the capability, and sudo would not give it. */
static const char *yama_remedy(YamaScope scope, uid_t user)
{
    if (scope >= YAMA_NOBODY)
        return "only a reboot lowers it; --core still works";
    return user == 0 ? "in a container, add --cap-add=SYS_PTRACE; or lower kernel.yama.ptrace_scope"
                     : "run dlwatch with sudo, or lower kernel.yama.ptrace_scope";
}

Error *refusal_explain(pid_t pid, int cause, bool is_our_child)
{
    g_autofree char *subject =
        is_our_child ? g_strdup("the command") : g_strdup_printf("process %d", pid);
    const YamaScope scope = refusal_yama_scope();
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
    const YamaScope highest_allowed = ours.capabilities >> CAP_SYS_PTRACE & 1 ? YAMA_ADMINISTRATORS
                                      : is_our_child                          ? YAMA_DESCENDANTS
                                                                              : YAMA_OFF;
    if (scope > highest_allowed)
        return error_new(yama_remedy(scope, ours.effective_uid),
                         "no permission to trace %s: Yama's ptrace_scope is %d", subject, scope);
    if (ours.seccomp_mode)
        return error_new(
            "in a container, add --cap-add=SYS_PTRACE or allow ptrace in its seccomp profile",
            "cannot trace %s: %s, under a seccomp filter", subject, g_strerror(cause));
    return error_new("run dlwatch with sudo or CAP_SYS_PTRACE", "no permission to trace %s: %s",
                     subject, g_strerror(cause));
}
