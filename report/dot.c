#include "report/dot.h"

#include "report/phrases.h"
#include "report/summary.h"

#include <string.h>

/* Graphviz takes minutes over thousands of nodes, and nobody could read the result. */
enum { THREAD_NODES = 64, EDGES_PER_NODE = 8 };

typedef struct {
    FindingView *view;
    GString *out;
    unsigned number, node_count;
    GHashTable *nodes; /* thread or object -> node name */
    GHashTable *edges; /* those written, as text */
    GPtrArray *drawn;  /* the threads whose edges are drawn */
    size_t left_out;
} DotGraph;

static const char CAUSE_STYLE[] = ", color=\"#c62828\", penwidth=2";

/* The text is already escaped for terminals, so a newline in it is ours. */
static const char *quoted(DotGraph *graph, const char *text)
{
    g_autoptr(GString) label = g_string_new(text);
    g_string_replace(label, "\\", "\\\\", 0);
    g_string_replace(label, "\"", "\\\"", 0);
    g_string_replace(label, "&", "&amp;", 0);
    g_string_replace(label, "\n", "\\n", 0);
    return view_printf(graph->view, "\"%s\"", label->str);
}

static const char *add_node(DotGraph *graph, const char *label, const char *shape,
                            const char *style)
{
    const char *name = view_printf(graph->view, "f%u_%u", graph->number, graph->node_count++);
    g_string_append_printf(graph->out, "    %s [label=%s, shape=%s%s];\n", name,
                           quoted(graph, label), shape, style);
    return name;
}

static void add_edge(DotGraph *graph, const char *from, const char *to, const char *label,
                     const char *style)
{
    if (!from || !to)
        return;
    const char *edge = view_printf(graph->view, "    %s -> %s [label=%s%s];\n", from, to,
                                   quoted(graph, label), style);
    if (g_hash_table_add(graph->edges, (void *)edge))
        g_string_append(graph->out, edge);
}

static const char *object_node(DotGraph *graph, FindingObject *object)
{
    FindingView *view = graph->view;
    const char *node = g_hash_table_lookup(graph->nodes, object);
    if (node)
        return node;
    const char *label = phrase_label(view, object);
    if (object->name && strcmp(label, phrase_text(view, object->name)) != 0)
        label = view_printf(view, "%s  %s", label, phrase_text(view, object->name));
    const char *detail = object->kind == OBJECT_BARRIER && object->barrier.capacity
                             ? view_printf(view, "barrier, %u of %u arrived",
                                           object->barrier.arrived, object->barrier.capacity)
                             : phrase_object_type(view, object);
    node = add_node(graph, view_printf(view, "%s\n%s", label, detail), "ellipse", "");
    g_hash_table_insert(graph->nodes, object, (void *)node);
    return node;
}

static void add_threads(DotGraph *graph, const GPtrArray *group)
{
    FindingView *view = graph->view;
    if (graph->node_count >= view_limit(view, THREAD_NODES)) {
        graph->left_out += group->len;
        return;
    }
    const FindingThread *first = g_ptr_array_index(group, 0);
    const char *who = first->object ? phrase_threads(view, group) : phrase_group(view, group);
    const char *place = phrase_place(view, first->stack, 0);
    const char *label = *place ? view_printf(view, "%s\n%s", who, place + 1) : who;
    const char *style = first->role == ROLE_CAUSE ? CAUSE_STYLE : "";
    const char *node =
        add_node(graph, label, "box", thread_is_gone(first) ? ", style=dashed" : style);
    g_autoptr(GHashTable) objects = g_hash_table_new(NULL, NULL);
    EACH_POINTER (FindingThread, thread, group) {
        g_hash_table_insert(graph->nodes, thread, (void *)node);
        if (g_hash_table_size(objects) < view_limit(view, EDGES_PER_NODE) &&
            g_hash_table_add(objects, thread->object))
            g_ptr_array_add(graph->drawn, thread);
    }
}

static void add_groups(DotGraph *graph, const GPtrArray *threads)
{
    g_autoptr(GPtrArray) groups = view_group(graph->view, threads);
    EACH_POINTER (const GPtrArray, group, groups)
        add_threads(graph, group);
}

/* Each key thread that waits for another gets a node of its own, so that cycles show. */
static void add_key_threads(DotGraph *graph)
{
    g_autoptr(GPtrArray) rest = g_ptr_array_new();
    EACH_POINTER (FindingThread, thread, graph->view->key_threads) {
        g_autoptr(GPtrArray) alone = g_ptr_array_new();
        const bool linked = thread->blockers->len && thread_object_kind(thread) != OBJECT_BARRIER;
        g_ptr_array_add(linked ? alone : rest, thread);
        if (linked)
            add_threads(graph, alone);
    }
    add_groups(graph, rest);
}

static const char *wait_label(DotGraph *graph, const FindingThread *thread)
{
    if (thread->activity == ACTIVITY_ACCESSED)
        return thread->mode == MODE_READ ? "reads" : "writes";
    if (thread->activity == ACTIVITY_REQUESTED)
        return "requests";
    return phrase_wait_verb(graph->view, thread, false);
}

static void add_edges(DotGraph *graph, const FindingThread *thread)
{
    const ObjectKind kind = thread_object_kind(thread);
    if (!thread->object)
        return;
    const char *style = thread->role == ROLE_CAUSE ? CAUSE_STYLE : "";
    const char *from = g_hash_table_lookup(graph->nodes, thread), *verb = wait_label(graph, thread);
    if (!thread_awaits_exit(thread)) {
        const bool owners_drawn = g_hash_table_contains(graph->nodes, thread->object);
        const char *object = object_node(graph, thread->object);
        add_edge(graph, from, object, verb, style);
        if (owners_drawn && thread->role != ROLE_CAUSE)
            return;
        from = object;
        verb = phrase_relation(thread);
    }
    const GPtrArray *targets =
        kind == OBJECT_BARRIER ? thread->object->barrier.missing : thread->blockers;
    EACH_POINTER (const FindingThread, target, targets)
        add_edge(graph, from, g_hash_table_lookup(graph->nodes, target), verb,
                 kind == OBJECT_BARRIER ? ", style=dashed" : style);
}

char *dot_render(const Finding *finding, unsigned number, bool unfold)
{
    g_autoptr(FindingView) view = view_new(finding, unfold);
    g_autoptr(GHashTable) nodes = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) edges = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GPtrArray) drawn = g_ptr_array_new();
    DotGraph graph = {view, g_string_new(NULL), number, 0, nodes, edges, drawn, 0};
    g_string_printf(graph.out, "  subgraph cluster_%u {\n    label=%s;\n", number,
                    quoted(&graph, summary_message(view)));
    add_key_threads(&graph);
    add_groups(&graph, view->behind);
    if (!unfold)
        add_groups(&graph, view->java_waiters);
    if (unfold || view->shape == SHAPE_UNPROVEN || view->shape == SHAPE_BARRIER)
        add_groups(&graph, view->bystanders);
    EACH_POINTER (const FindingThread, thread, drawn)
        add_edges(&graph, thread);
    if (graph.left_out)
        add_node(&graph, phrase_count(view, graph.left_out, "more thread", "more threads"),
                 "plaintext", "");
    return g_string_free(g_string_append(graph.out, "  }\n"), false);
}
