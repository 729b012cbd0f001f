/* Keeps one example of each order that the processes of a run make, in terms of ClassNodes. They
 * outlast the processes, so they refer to no lock and no address space. */
#pragma once

#include "checkers/class_uses.h"
#include "run/process_tree.h"

typedef struct {
    ClassNode node;
    StackId site;
    Address address;
    uint64_t tag;
    ObjectKind kind;
    LockMode mode;
    bool writer_first;
} ExampleTaking;

typedef struct {
    StackId stack;
    ThreadIdentity *identity;
    uint64_t epoch;
    char *program, *command_line; /* GRefStrings */
    size_t holds;
    ExampleTaking takings[]; /* the holds, outermost first, and the request */
} ExampleOrder;

typedef struct ClassOrders ClassOrders;

ClassOrders *class_orders_new(ClassUses *uses);
void class_orders_free(ClassOrders *orders);

/* For an EVENT_REQUEST that history has yet to hear of. Only the first few requests that a process
 * makes in each way are looked at, so most cost one look-up. */
void class_orders_add(ClassOrders *orders, const Thread *thread, const Event *request);
/* The process's earlier orders may be no evidence, so they are looked at again if they recur. */
void class_orders_start_over(ClassOrders *orders, AddressSpace *space);

/* The ExampleOrders that are evidence, sorted by call site: which of several stands for them all in
 * a report then does not depend on which thread came first. */
GPtrArray *class_orders_list(const ClassOrders *orders);
bool class_orders_overflowed(const ClassOrders *orders);
void class_orders_mark_stacks(const ClassOrders *orders);
