/* Finds cycles in the order between classes of locks. The rules are those of the order graph, but
 * any two orders may run at once, as they may come from different processes and different locks. */
#pragma once

#include "base/locks.h"

#include <glib.h>

/* From 1. */
typedef uint32_t ClassNo;

enum { MOST_CLASS_HOLDS = 16 };

typedef struct {
    ClassNo class;
    LockMode mode;
    bool writer_first;
} ClassTaking;

/* A request that could wait. */
typedef struct {
    size_t holds;
    ClassTaking takings[MOST_CLASS_HOLDS + 1]; /* the holds, outermost first, and the request */
} ClassOrder;

/* One order of a cycle. It asks for the class that the next one holds. */
typedef struct {
    uint32_t order; /* as it was given to class_graph_add() */
    size_t hold;    /* which of its takings holds up the one before; the request, if it is queued */
} ClassEdge;

typedef struct ClassGraph ClassGraph;

/* `found` gets an array of ClassEdge, the newest order first. It returns false to have others
 * tried. Up to `alternatives` orders with the same takings are kept for that. */
ClassGraph *class_graph_new(bool (*found)(const GArray *edges, void *context), void *context,
                            unsigned alternatives);
void class_graph_free(ClassGraph *graph);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ClassGraph, class_graph_free)

/* Offers the shortest cycle that the order closes, and all those of two classes. An order that asks
 * for a class which it holds is left out: only the locks themselves tell if that is consistent. */
void class_graph_add(ClassGraph *graph, const ClassOrder *order, uint32_t number);
bool class_graph_search_was_cut(const ClassGraph *graph);
