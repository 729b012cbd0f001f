/* What every format needs to know about one finding: its shape, and who matters in it. */
#pragma once

#include "base/each.h"
#include "report/finding.h"

typedef enum {
    SHAPE_CYCLE,     /* the principals, in order; also a potential deadlock */
    SHAPE_SELF_WAIT, /* a cycle of one */
    SHAPE_ABANDONED, /* the subject waits for a thread that is gone */
    SHAPE_DESTROY,   /* the subject destroys an object that another thread still waits on */
    SHAPE_BARRIER,   /* the subject waits at a barrier that cannot fill */
    SHAPE_ASLEEP,    /* the subject's wait has no owner, and nobody is awake to end it */
    SHAPE_MUTUAL,    /* waits for one another, in no single ring */
    SHAPE_RACE,
    SHAPE_UNPROVEN, /* timeout, stall, snapshot */
} Shape;

typedef struct {
    const Finding *finding;
    bool unfold;
    Shape shape;
    /* Each thread is in one of these. Principals are the causes, and those that wait directly
     * for a thread that is gone: it has no stack to show. */
    GPtrArray *principals, *behind, *bystanders;
    const FindingThread *subject; /* whose place is the finding's place; may be NULL */
    const FindingThread *held_up; /* SHAPE_UNPROVEN: one that the likeliest cause keeps waiting */
    bool several_processes;       /* among the threads */

    GPtrArray *wrapper_lines; /* Frames that the finding shows to be lock wrappers */
    GPtrArray *nesting_lines; /* Frames that ask for a lock while their function holds another */
    GHashTable *stack_uses;   /* Trace -> what it was doing; see wrappers.c */

    GHashTable *processes;  /* pid -> FindingProcess */
    GHashTable *wanted;     /* objects that some thread waits for or requested */
    GHashTable *edge_holds; /* potential deadlock: thread -> the cycle's lock that it holds */
    GHashTable *name_uses;  /* object name -> how many objects have it */
    GHashTable *labels;     /* object -> what the text calls it */
    GPtrArray *labelled;    /* those objects, in order of first mention */
    unsigned label_counts[OBJECT_VARIABLE + 1];
    GPtrArray *strings;
} Outline;

Outline *outline_new(const Finding *finding, bool unfold);
void outline_free(Outline *outline);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Outline, outline_free)

/* Strings that last as long as the outline. */
const char *outline_keep(Outline *outline, char *string);
const char *outline_printf(Outline *outline, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* `folded`, or no limit under --all. */
guint outline_limit(const Outline *outline, guint folded);
const FindingProcess *outline_process(const Outline *outline, pid_t pid);

/* The frame that stands for a stack: trace_top(), but outside lock wrappers. */
const Frame *outline_top(const Outline *outline, const Trace *trace);

/* Whether the finding turns on this hold. */
bool outline_hold_matters(const Outline *outline, const FindingThread *thread,
                          const FindingHold *hold);
/* The first such hold, or NULL. */
const FindingHold *outline_key_hold(const Outline *outline, const FindingThread *thread);

/* Arrays of the threads with the same kind of wait at the same places, in order of appearance. */
GPtrArray *outline_group(const Outline *outline, const GPtrArray *threads);
/* The threads that wait for `object`. */
GPtrArray *outline_waiters(const Outline *outline, const FindingObject *object);

bool thread_is_gone(const FindingThread *thread);
ObjectKind thread_object_kind(const FindingThread *thread);
/* A join, or a wait for a child. */
bool thread_awaits_exit(const FindingThread *thread);
/* Each is NULL if it has no such blocker. */
const FindingThread *thread_blocking_cause(const FindingThread *thread);
const FindingThread *thread_first_blocker(const FindingThread *thread);
const FindingThread *thread_gone_blocker(const FindingThread *thread);
