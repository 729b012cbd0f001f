/* Finds the threads that can never wake. Everything starts out stuck, and whatever a running thread
 * could wake is freed, until nothing changes. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef enum {
    NEEDS_NOTHING,     /* it runs, its wait has a timeout, or something unseen could end it */
    NEEDS_THREADS,     /* every one of `others`, which are threads, must act */
    NEEDS_ANYONE,      /* any thread could end it, in any of `others`, which are processes */
    NEEDS_GONE_THREAD, /* whoever could have ended it is gone */
} Need;

typedef struct {
    uint32_t process;
    Need need;
    const GArray *others; /* of uint32_t; may be NULL if the need has none */
    bool stuck;           /* the result */
} WaitNode;

/* Returns how many are stuck. */
size_t wait_graph_solve(WaitNode *threads, size_t thread_count, size_t process_count);

/* Marks each stuck thread that waits, directly or not, for a marked one. Returns how many are
 * marked then. */
size_t wait_graph_add_waiters(const WaitNode *threads, size_t thread_count, size_t process_count,
                              bool *marked);

/* The stuck threads, split into independent deadlocks. */
typedef struct {
    GArray *causes; /* of uint32_t: they wait only for each other; in order, if they form a ring */
    GArray *behind;
} WaitGroup;

/* A GArray of WaitGroups, which frees their arrays. */
GArray *wait_graph_groups(const WaitNode *threads, size_t thread_count, size_t process_count);
