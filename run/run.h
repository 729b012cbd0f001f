/* What the checkers and the supervisor share about one run: a command, an attachment or a core. */
#pragma once

#include "run/outcome.h"
#include "run/process_tree.h"

typedef struct Steering Steering;

typedef struct Run {
    const Options *options;
    Report *report;
    History *history;
    ProcessTree *tree;
    Outcome *outcome;
    int64_t started_us;
    int64_t deadline_us; /* when to describe whatever still hangs, and end */
    Steering *steering;  /* only in a run that --provoke steers */
    /* Runs the command again for at most this long, and returns whether it deadlocked. */
    bool (*run_again)(const struct Run *first, Steering *steering, int64_t limit_us);
} Run;

static inline void run_record(const Run *run, MilestoneKind kind)
{
    outcome_record(run->outcome, (Milestone){.kind = kind});
}

static inline void run_fail(const Run *run, Error *failure)
{
    outcome_record(run->outcome, (Milestone){MILESTONE_FAILURE, .failure = failure});
}

/* Whether the JVMs and Go programs that are about to be killed get SIGQUIT first. */
static inline bool run_wants_dumps(const Run *run)
{
    return run->options->task == TASK_LAUNCH && !run->steering &&
           outcome_has(run->outcome, MILESTONE_TIMEOUT) && outcome_kills_tree(run->outcome);
}

static inline bool run_is_over(const Run *run)
{
    return outcome_phase(run->outcome) >= PHASE_OVER;
}
