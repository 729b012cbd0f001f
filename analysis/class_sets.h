/* Sorts the ways in which locks were taken into classes.
 *
 * A *name* is a class that debug info or a symbol gives. A *use* is one way to take a lock, such as
 * one stack, and a *site* is the call that several uses have in common. Uses without a name are in
 * one class if they share a site or a lock, and take the name of the uses that they share those
 * with. Evidence may come in any order, so the classes are worked out at the end. */
#pragma once

#include "analysis/class_graph.h"

/* A name, a use or a site; 0 is none. */
typedef uint32_t ClassNode;
typedef struct ClassSets ClassSets;

ClassSets *class_sets_new(void);
void class_sets_free(ClassSets *sets);
/* How many nodes and links there are. */
size_t class_sets_size(const ClassSets *sets);

/* `is_single`: it is one static lock, so no other can be of its class. */
ClassNode class_sets_add_name(ClassSets *sets, bool is_single);
ClassNode class_sets_add_site(ClassSets *sets);
/* The site may be 0. */
ClassNode class_sets_add_use(ClassSets *sets, ClassNode site);

/* Of a use, or of a site that took a static lock. */
void class_sets_give_name(ClassSets *sets, ClassNode node, ClassNode name);
ClassNode class_sets_name_of(const ClassSets *sets, ClassNode use);
/* The two uses or sites took the same lock. */
void class_sets_link(ClassSets *sets, ClassNode first, ClassNode second);

/* Nothing may be added afterwards. */
void class_sets_resolve(ClassSets *sets);
/* The node of its name or, if it has none, that of some member of its class. */
ClassNo class_sets_class_of(const ClassSets *sets, ClassNode node);
/* Whether the class has no name because it is known to have locks of several. */
bool class_sets_is_mixed(const ClassSets *sets, ClassNo class);
