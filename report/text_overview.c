/* What stands between the headline and the stacks: processes, who waits for whom, and objects. */
#include "report/escape.h"
#include "report/frames.h"
#include "report/phrases.h"
#include "report/text_parts.h"

#include <inttypes.h>
#include <string.h>

enum { PROCESSES_SHOWN = 12, DEEPEST_INDENT = 24, ARROWS_SHOWN = 12, BLOCKERS_NAMED = 3 };

/* The way down to the headline's process comes first; then others, while there is room. */
static GHashTable *choose_processes(const Outline *outline)
{
    const guint limit = outline_limit(outline, PROCESSES_SHOWN);
    GHashTable *chosen = g_hash_table_new(NULL, NULL);
    const FindingProcess *step = outline_process(outline, outline->finding->pid);
    while (step && g_hash_table_size(chosen) < limit && g_hash_table_add(chosen, (void *)step))
        step = outline_process(outline, step->parent);
    EACH_POINTER (FindingProcess, process, outline->finding->processes)
        if (g_hash_table_size(chosen) < limit)
            g_hash_table_add(chosen, process);
    return chosen;
}

typedef struct {
    GString *page;
    Outline *outline;
} TreeWriter;

static gboolean write_process(GNode *node, void *data)
{
    const TreeWriter *writer = data;
    const FindingProcess *process = node->data;
    if (!process)
        return false;
    int indent = 0;
    for (const GNode *above = node->parent; above && indent < DEEPEST_INDENT; above = above->parent)
        indent += 2;
    const bool has_command = process->command_line && *process->command_line;
    const char *command = has_command ? process->command_line : process->name;
    g_autofree char *start = g_strdup_printf("%*spid %d  ", indent, "", process->pid);
    const guint room = outline_limit(writer->outline, PAGE_COLUMNS - strlen(start));
    g_autofree char *shown = escape_within(command ? command : "?", (int)room);
    const bool named = process->pid == writer->outline->finding->pid;
    g_string_append_printf(writer->page, "%s%s%s" STYLE_END "\n", named ? STYLE_STRONG : "", start,
                           shown);
    return false;
}

void text_process_tree(GString *page, Outline *outline)
{
    const GPtrArray *processes = outline->finding->processes;
    if (processes->len < 2)
        return;
    g_autoptr(GHashTable) chosen = choose_processes(outline);
    g_autoptr(GHashTable) nodes = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) last_children = g_hash_table_new(NULL, NULL);
    g_autoptr(GNode) root = g_node_new(NULL);
    EACH_POINTER (FindingProcess, process, processes) {
        if (!g_hash_table_contains(chosen, process))
            continue;
        GNode *parent = g_hash_table_lookup(nodes, GINT_TO_POINTER(process->parent));
        parent = parent ? parent : root;
        GNode *node = g_node_insert_after(parent, g_hash_table_lookup(last_children, parent),
                                          g_node_new(process));
        g_hash_table_insert(last_children, parent, node);
        g_hash_table_insert(nodes, GINT_TO_POINTER(process->pid), node);
    }
    g_node_traverse(root, G_PRE_ORDER, G_TRAVERSE_ALL, -1, write_process,
                    &(TreeWriter){page, outline});
    const guint left_out = processes->len - g_hash_table_size(chosen);
    if (left_out)
        page_line(page, 2, "... %s (--all shows them)",
                  phrase_count(outline, left_out, "more process", "more processes"));
    page_gap(page);
}

static const char *blocker_list(Outline *outline, const FindingThread *thread)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (guint i = 0; i < MIN(thread->blockers->len, BLOCKERS_NAMED); i++) {
        const FindingThread *blocker = g_ptr_array_index(thread->blockers, i);
        const char *fate = blocker->activity == ACTIVITY_EXITED ? ", exited" : ", left at fork";
        g_ptr_array_add(names, (void *)outline_printf(
                                   outline, "%s%s",
                                   blocker == thread ? "itself" : phrase_thread(outline, blocker),
                                   thread_is_gone(blocker) ? fate : ""));
    }
    return phrase_list(outline, names, thread->blockers->len);
}

static const char *arrow(Outline *outline, const char *verb, const char *target)
{
    return outline_printf(outline, STYLE_FAINT "--%s-->" STYLE_END " %s", verb, target);
}

static void write_arrows(GString *page, Outline *outline, const FindingThread *thread)
{
    const char *first, *second = NULL;
    if (thread->activity == ACTIVITY_REQUESTED) {
        const FindingObject *held = g_hash_table_lookup(outline->edge_holds, thread);
        first = arrow(outline, "holds", phrase_object(outline, held));
        second = arrow(outline, "requests", phrase_object(outline, thread->object));
    } else {
        first = arrow(outline, phrase_wait_verb(outline, thread, false),
                      phrase_awaited(outline, thread));
        if (!thread_awaits_exit(thread))
            second = arrow(outline, phrase_relation(thread), blocker_list(outline, thread));
    }
    const char *start = outline_printf(outline, "%s %s", phrase_thread(outline, thread), first);
    if (second && 2 + page_columns(start) + 1 + page_columns(second) <= PAGE_COLUMNS) {
        page_line(page, 2, "%s %s", start, second);
        return;
    }
    page_line(page, 2, "%s", start);
    if (second)
        page_line(page, 6, "%s", second);
}

void text_diagram(GString *page, Outline *outline)
{
    enum { HEAD_OF_LONG = 3 };
    g_autoptr(GPtrArray) waiters = g_ptr_array_new();
    EACH_POINTER (FindingThread, thread, outline->principals)
        if (thread->blockers->len && thread_object_kind(thread) != OBJECT_BARRIER)
            g_ptr_array_add(waiters, thread);
    const bool whole = waiters->len <= outline_limit(outline, ARROWS_SHOWN);
    EACH_POINTER (const FindingThread, thread, waiters) {
        if (whole || thread_index < HEAD_OF_LONG || thread_index + 1 == waiters->len)
            write_arrows(page, outline, thread);
        else if (thread_index == HEAD_OF_LONG)
            page_line(page, 2, "... %u more (--all shows them)", waiters->len - HEAD_OF_LONG - 1);
    }
    page_gap(page);
}

static const char *description(Outline *outline, const FindingObject *object, const char *label)
{
    GString *text = g_string_new(NULL);
    const char *name = object->name ? phrase_text(outline, object->name) : label;
    if (strcmp(name, label) != 0)
        g_string_append_printf(text, "%s  ", name);
    g_string_append(text, phrase_object_type(outline, object));
    if (object->address)
        g_string_append_printf(text, " 0x%" PRIx64, address_value(object->address));
    if (object->address && outline->several_processes)
        g_string_append_printf(text, " in pid %d", object->pid);
    const char *origin = phrase_place(outline, object->first_taken, 0);
    if (!object->name && *origin)
        g_string_append_printf(text, ", first taken%s", origin);
    return outline_keep(outline, g_string_free(text, false));
}

/* A pipe's name says it all. */
static bool needs_legend(Outline *outline, const FindingObject *object)
{
    return object->kind != OBJECT_PIPE || g_strcmp0(phrase_label(outline, object), object->name);
}

void text_legend(GString *page, Outline *outline)
{
    int width = 0;
    EACH_POINTER (const FindingObject, object, outline->labelled)
        if (needs_legend(outline, object))
            width = MAX(width, page_columns(phrase_label(outline, object)));
    EACH_POINTER (const FindingObject, object, outline->labelled) {
        const char *label = phrase_label(outline, object);
        if (!needs_legend(outline, object))
            continue;
        page_line(page, 2, STYLE_STRONG "%s" STYLE_END "%*s  %s", label,
                  width - page_columns(label), "", description(outline, object, label));
    }
    page_gap(page);
}
