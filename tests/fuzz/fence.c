/* An input can name any pid. The linker sends these calls here, so none reaches a process. */
#include <glib.h>

G_GNUC_NORETURN void __wrap_ptrace(void);
G_GNUC_NORETURN void __wrap_kill(void);
G_GNUC_NORETURN void __wrap_tgkill(void);

void __wrap_ptrace(void)
{
    g_error("an input led to ptrace()");
}

void __wrap_kill(void)
{
    g_error("an input led to kill()");
}

void __wrap_tgkill(void)
{
    g_error("an input led to tgkill()");
}
