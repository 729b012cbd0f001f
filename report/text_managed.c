/* Writes what a report says about a JVM or a Go program. Their native stacks would show only the
 * runtime's insides, so most of their threads get a line at most, and the reader gets the command
 * for the runtime's own dump. */
#include "report/phrases.h"
#include "report/text_sections.h"

#include <string.h>

enum { WAITERS_SHOWN = 12, GROUPS_SHOWN = 12, PROCESSES_SHOWN = 6 };

static const char *short_class(FindingView *view, const char *name)
{
    const char *dot = strrchr(name, '.');
    return phrase_text(view, dot && dot[1] ? dot + 1 : name);
}

static void write_left_out(GString *out, FindingView *view, guint count)
{
    if (count)
        text_line(out, 2, "... %s (--all shows them)",
                  phrase_count(view, count, "more thread", "more threads"));
}

static const char *lock_clause(FindingView *view, const FindingThread *thread)
{
    const ManagedThread *managed = &thread->managed;
    const char *lock = view_printf(view, "%s %s", phrase_object_type(view, thread->object),
                                   phrase_label(view, thread->object));
    if (managed->wait == JAVA_WAIT_MONITOR && managed->class_name)
        return view_printf(view, "%s, of class %s", lock, short_class(view, managed->class_name));
    return view_printf(view, "%s%s", lock, thread->timed ? " with a timeout" : "");
}

/* The first waiter of each lock comes first, so that a long queue cannot hide a cycle. */
void text_java_waiters(GString *out, FindingView *view)
{
    g_autoptr(GHashTable) locks = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) ordered = g_ptr_array_new();
    g_autoptr(GPtrArray) queued = g_ptr_array_new();
    EACH_POINTER (FindingThread, thread, view->java_waiters)
        g_ptr_array_add(g_hash_table_add(locks, thread->object) ? ordered : queued, thread);
    g_ptr_array_extend(ordered, queued, NULL, NULL);
    const guint shown = MIN(ordered->len, view_limit(view, WAITERS_SHOWN));
    for (guint i = 0; i < shown; i++) {
        const FindingThread *thread = g_ptr_array_index(ordered, i);
        text_line(out, 2, STYLE_STRONG "%s" STYLE_END " waits for %s", phrase_thread(view, thread),
                  lock_clause(view, thread));
    }
    write_left_out(out, view, ordered->len - shown);
    text_end_paragraph(out);
}

static const char *idle_state(FindingView *view, const ManagedThread *managed)
{
    if (managed->wait == JAVA_WAIT_SLEEP)
        return "in Thread.sleep()";
    const char *state = managed->wait == JAVA_WAIT_NOTIFY ? "in Object.wait()" : "parked";
    return managed->class_name
               ? view_printf(view, "%s on %s", state, short_class(view, managed->class_name))
               : state;
}

static void write_idle_threads(GString *out, FindingView *view)
{
    g_autoptr(GPtrArray) groups = view_group(view, view->java_idlers);
    guint left_out = 0;
    if (groups->len)
        text_line(out, 0, "Java threads that wait for no lock:");
    EACH_POINTER (const GPtrArray, group, groups) {
        const FindingThread *first = g_ptr_array_index(group, 0);
        if (group_index < GROUPS_SHOWN)
            text_line(out, 2, "%s %s %s", phrase_threads(view, group),
                      group->len == 1 ? "is" : "are", idle_state(view, &first->managed));
        else
            left_out += group->len;
    }
    write_left_out(out, view, left_out);
    text_end_paragraph(out);
}

static void write_services(GString *out, FindingView *view, const FindingProcess *process)
{
    guint count = 0;
    EACH_POINTER (const FindingThread, thread, view->services)
        count += thread->pid == process->pid;
    if (count)
        text_line(out, 0, "%s of the %s %s not shown (--all shows them).",
                  phrase_count(view, count, "service thread", "service threads"),
                  process->managed.runtime == MANAGED_JVM ? "JVM" : "Go runtime",
                  count == 1 ? "is" : "are");
}

static const char *command_effect(const ManagedProcess *managed)
{
    if (managed->method == DUMP_BY_DELVE)
        return ", open the core in Delve, and enter `goroutines -t`";
    if (managed->method == DUMP_BY_TOOL)
        return ", with their owners and the Java stacks";
    return managed->runtime == MANAGED_GO
               ? " on its standard error, send SIGQUIT, which ends the program"
               : " on its standard output, send SIGQUIT, which leaves it running";
}

static void write_command(GString *out, FindingView *view, const FindingProcess *process)
{
    const ManagedProcess *managed = &process->managed;
    const bool is_go = managed->runtime == MANAGED_GO;
    const char *asked = view_printf(view,
                                    " It now sends SIGQUIT, so that the program prints them on its "
                                    "standard %s before it is ended.",
                                    is_go ? "error" : "output");
    text_line(out, 0, "%s is %s, and " STYLE_STRONG "dlwatch does not check %s" STYLE_END ".%s",
              phrase_process(view, process->pid), is_go ? "a Go program" : "a JVM",
              is_go ? "goroutines, channels or sync locks"
                    : "Java monitors or java.util.concurrent locks",
              managed->is_dump_requested ? asked : "");
    text_line(out, 0, "%s see them%s:", managed->is_dump_requested ? "While it runs, to" : "To",
              command_effect(managed));
    /* Never wrapped, so that it can be pasted. */
    g_string_append_printf(out, "  " STYLE_ADVICE "%s" STYLE_END "\n", managed->command);
}

void text_managed_runtimes(GString *out, FindingView *view)
{
    write_idle_threads(out, view);
    guint count = 0;
    EACH_POINTER (const FindingProcess, process, view->finding->processes) {
        if (!process->managed.runtime || count++ >= view_limit(view, PROCESSES_SHOWN))
            continue;
        write_services(out, view, process);
        if (process->managed.command)
            write_command(out, view, process);
        text_end_paragraph(out);
    }
    if (count > view_limit(view, PROCESSES_SHOWN))
        text_line(out, 0, "... %s, likewise not checked (--all shows them)",
                  phrase_count(view, count - PROCESSES_SHOWN, "more JVM or Go program",
                               "more JVMs or Go programs"));
    text_end_paragraph(out);
}
