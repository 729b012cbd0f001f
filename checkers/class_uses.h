/* Gives each taking of a lock its node in the ClassSets, and gathers the evidence for those: the
 * types in a waiting thread's frames, and which call sites take the same locks. */
#pragma once

#include "analysis/class_sets.h"
#include "run/process_tree.h"

typedef struct ClassUses ClassUses;

/* One lock of an order. A hold's site may be too short to get out of a deep wrapper, so the stack
 * of the request counts too. */
typedef struct {
    const Acquisition *taken;
    StackId request_stack;
    bool is_request;
    unsigned repeats; /* how many of the holds below it have the same site */
} LockUse;

ClassUses *class_uses_new(void);
void class_uses_free(ClassUses *uses);
ClassSets *class_uses_sets(const ClassUses *uses);
/* Whether there was evidence that found no room. */
bool class_uses_overflowed(const ClassUses *uses);

/* 0 if there is no room for it. */
ClassNode class_uses_node(ClassUses *uses, const LockUse *use);
/* The same for a lock that is in no order, and is known by its site alone. */
ClassNode class_uses_sample(ClassUses *uses, const LockId *lock, StackId site);
/* At a QUERY_NEW_ORDER: names the locks that the thread holds and asks for. */
void class_uses_name(ClassUses *uses, const Thread *thread, const Query *query);
/* The next lock at this address is another. */
void class_uses_retire(const ClassUses *uses, AddressSpace *space, Address lock);

/* What a report calls the class; may be NULL. */
const char *class_uses_text(const ClassUses *uses, ClassNo class);
/* That of a stack which has been in a use; 0 if the stack ends inside a wrapper. */
ClassNode class_uses_site(const ClassUses *uses, StackId stack);
/* Drops what is cached about stacks that a collection has freed. */
void class_uses_forget_stacks(ClassUses *uses);
/* Text by which call sites can be put in an order that does not depend on the run. */
const char *class_uses_site_key(const ClassUses *uses, StackId stack);
