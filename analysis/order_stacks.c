/* Tells a collection which stacks the order graph refers to. */
#include "analysis/order_store.h"
#include "symbolize/unwind/stacks.h"

void order_mark_stacks(OrderGraph *graph)
{
    g_autofree bool *is_marked = g_new0(bool, graph->site_lists.end);
    for (OccurrenceNo number = 1; number < graph->occurrences.end; number++) {
        const Occurrence *occurrence = occurrence_at(graph, number);
        if (!occurrence->moment)
            continue;
        stack_mark(occurrence->stack);
        stack_mark(occurrence->moment->identity->created);
        for (SiteListNo list = occurrence->sites; list && !is_marked[list];
             list = site_list_at(graph, list)->rest) {
            is_marked[list] = true;
            stack_mark(site_list_at(graph, list)->site);
        }
    }
    /* A repeated order from new code leaves site lists behind too. */
    graph->occurrences_removed = true;
}
