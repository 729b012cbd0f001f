/* Makes the Finding for a cycle between classes of locks. */
#pragma once

#include "checkers/class_orders.h"

/* `edges` are ClassEdges, whose numbers index `examples`. `has_gated_twin`: some of these classes'
 * locks were themselves in a cycle, but under a common lock. */
Finding *class_finding_new(const ProcessTree *tree, const ClassUses *uses,
                           const GPtrArray *examples, const GArray *edges, bool has_gated_twin);
