#include "analysis/wait_graph.h"

#include "base/each.h"

/* Threads are vertices 0..n-1, and processes follow them. */
typedef struct {
    size_t threads, count;
    GArray **edges;
} Graph;

static Graph graph_new(size_t threads, size_t processes)
{
    return (Graph){threads, threads + processes, g_new0(GArray *, threads + processes)};
}

static void graph_clear(Graph *graph)
{
    for (size_t i = 0; i < graph->count; i++)
        g_clear_pointer(&graph->edges[i], g_array_unref);
    g_free(graph->edges);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Graph, graph_clear)

static void connect(Graph *graph, size_t from, size_t to)
{
    const uint32_t vertex = (uint32_t)to;
    if (!graph->edges[from])
        graph->edges[from] = g_array_new(false, false, sizeof vertex);
    g_array_append_val(graph->edges[from], vertex);
}

static guint degree(const Graph *graph, size_t vertex)
{
    return graph->edges[vertex] ? graph->edges[vertex]->len : 0;
}

static uint32_t neighbour(const Graph *graph, size_t vertex, guint index)
{
    return g_array_index(graph->edges[vertex], uint32_t, index);
}

static size_t vertex_of(const Graph *graph, const WaitNode *node, uint32_t other)
{
    return node->need == NEEDS_ANYONE ? graph->threads + other : other;
}

static bool has_others(const WaitNode *node)
{
    return node->need == NEEDS_THREADS || node->need == NEEDS_ANYONE;
}

/* Edges lead from a vertex to those that it helps to free. */
size_t wait_graph_solve(WaitNode *threads, size_t thread_count, size_t process_count)
{
    g_auto(Graph) frees = graph_new(thread_count, process_count);
    g_autofree guint *missing = g_new0(guint, frees.count);
    g_autoptr(GArray) freed = g_array_new(false, false, sizeof(uint32_t));
    for (size_t i = 0; i < frees.count; i++)
        missing[i] = 1;
    for (uint32_t i = 0; i < thread_count; i++) {
        const WaitNode *node = &threads[i];
        connect(&frees, i, thread_count + node->process);
        if (has_others(node))
            EACH (const uint32_t, other, node->others)
                connect(&frees, vertex_of(&frees, node, *other), i);
        if (node->need == NEEDS_THREADS || node->need == NEEDS_NOTHING)
            missing[i] = node->need == NEEDS_THREADS ? node->others->len : 0;
        if (missing[i] == 0)
            g_array_append_val(freed, i);
    }
    for (guint done = 0; done < freed->len; done++) {
        const uint32_t vertex = g_array_index(freed, uint32_t, done);
        for (guint i = 0; i < degree(&frees, vertex); i++) {
            const uint32_t next = neighbour(&frees, vertex, i);
            if (missing[next] > 0 && --missing[next] == 0)
                g_array_append_val(freed, next);
        }
    }
    size_t stuck = 0;
    for (size_t i = 0; i < thread_count; i++)
        stuck += threads[i].stuck = missing[i] > 0;
    return stuck;
}

/* Appends what can be reached and is not yet seen, each vertex after those that it leads to. */
static void visit_in_postorder(const Graph *graph, uint32_t start, bool *seen, GArray *order)
{
    typedef struct {
        uint32_t vertex;
        guint next;
    } Visit;
    g_autoptr(GArray) path = g_array_new(false, false, sizeof(Visit));
    g_array_append_vals(path, &(Visit){start, 0}, !seen[start]);
    seen[start] = true;
    while (path->len > 0) {
        Visit *top = &g_array_index(path, Visit, path->len - 1);
        if (top->next == degree(graph, top->vertex)) {
            g_array_append_val(order, top->vertex);
            path->len--;
            continue;
        }
        const Visit deeper = {neighbour(graph, top->vertex, top->next++), 0};
        g_array_append_vals(path, &deeper, !seen[deeper.vertex]);
        seen[deeper.vertex] = true;
    }
}

static void clear_group(void *data)
{
    g_array_unref(((WaitGroup *)data)->causes);
    g_array_unref(((WaitGroup *)data)->behind);
}

static void connect_both(Graph *waits, Graph *holds_up, size_t from, size_t to)
{
    connect(waits, from, to);
    connect(holds_up, to, from);
}

/* The threads among the vertices, in reverse: postorder runs against the waits. */
static GArray *threads_among(const Graph *graph, const GArray *vertices, const bool *left_out)
{
    GArray *found = g_array_new(false, false, sizeof(uint32_t));
    for (guint i = vertices->len; i-- > 0;) {
        const uint32_t vertex = g_array_index(vertices, uint32_t, i);
        if (vertex < graph->threads && !(left_out && left_out[vertex]))
            g_array_append_val(found, vertex);
    }
    return found;
}

static void connect_stuck(const WaitNode *threads, Graph *waits, Graph *holds_up)
{
    for (size_t i = 0; i < waits->threads; i++) {
        const WaitNode *node = &threads[i];
        if (!node->stuck)
            continue;
        connect_both(waits, holds_up, waits->threads + node->process, i);
        if (has_others(node))
            EACH (const uint32_t, other, node->others)
                if (node->need == NEEDS_ANYONE || threads[*other].stuck)
                    connect_both(waits, holds_up, i, vertex_of(waits, node, *other));
    }
}

size_t wait_graph_add_waiters(const WaitNode *threads, size_t thread_count, size_t process_count,
                              bool *marked)
{
    g_auto(Graph) waits = graph_new(thread_count, process_count);
    g_auto(Graph) holds_up = graph_new(thread_count, process_count);
    g_autofree bool *reached = g_new0(bool, waits.count);
    g_autoptr(GArray) order = g_array_new(false, false, sizeof(uint32_t));
    connect_stuck(threads, &waits, &holds_up);
    for (uint32_t i = 0; i < thread_count; i++)
        if (marked[i])
            visit_in_postorder(&holds_up, i, reached, order);
    size_t count = 0;
    for (size_t i = 0; i < thread_count; i++)
        count += marked[i] = reached[i];
    return count;
}

/* A knot is a strongly connected set that waits for nothing outside it. In Kosaraju's order, the
 * first vertex that no earlier knot holds up always belongs to one. */
GArray *wait_graph_groups(const WaitNode *threads, size_t thread_count, size_t process_count)
{
    g_auto(Graph) waits = graph_new(thread_count, process_count);
    g_auto(Graph) holds_up = graph_new(thread_count, process_count);
    connect_stuck(threads, &waits, &holds_up);
    g_autofree bool *ordered = g_new0(bool, waits.count);
    g_autofree bool *in_group = g_new0(bool, waits.count);
    g_autofree bool *claimed = g_new0(bool, waits.count);
    g_autoptr(GArray) order = g_array_new(false, false, sizeof(uint32_t));
    for (uint32_t i = 0; i < thread_count; i++)
        if (threads[i].stuck)
            visit_in_postorder(&holds_up, i, ordered, order);
    GArray *groups = g_array_new(false, false, sizeof(WaitGroup));
    g_array_set_clear_func(groups, clear_group);
    for (guint i = order->len; i-- > 0;) {
        const uint32_t start = g_array_index(order, uint32_t, i);
        if (claimed[start])
            continue;
        g_autoptr(GArray) causes = g_array_new(false, false, sizeof(uint32_t));
        g_autoptr(GArray) all = g_array_new(false, false, sizeof(uint32_t));
        visit_in_postorder(&waits, start, in_group, causes);
        visit_in_postorder(&holds_up, start, claimed, all);
        const WaitGroup group = {threads_among(&waits, causes, NULL),
                                 threads_among(&waits, all, in_group)};
        g_array_append_val(groups, group);
    }
    return groups;
}
