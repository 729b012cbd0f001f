/* How a run stands: its phase and its verdict. Both follow from the milestones that it has passed
 * and the findings that it has made, and recording those is the only way to change them. */
#pragma once

#include "run/options.h"

typedef struct Outcome Outcome;

typedef enum {
    MILESTONE_COMMAND_ENDED,
    MILESTONE_DEADLOCK,
    MILESTONE_PAST_DEADLOCK, /* one that needs no action: at an exit, or in a provoked run */
    MILESTONE_TIMEOUT,
    MILESTONE_INTERRUPTED, /* a signal has asked for an end */
    MILESTONE_DONE,        /* there is nothing more to watch or to check */
    MILESTONE_FAILURE,
    MILESTONE_CLOSING, /* processes are being let go or killed */
} MilestoneKind;

typedef struct {
    MilestoneKind kind;
    int wait_status; /* of the command */
    Error *failure;  /* which the outcome takes over */
} Milestone;

typedef enum {
    PHASE_WATCHING,
    PHASE_LAST_CHECK, /* a deadlock ends the run, once any others have had a moment to close */
    PHASE_OVER,
    PHASE_CLOSING, /* so nothing new gets probes */
} Phase;

Outcome *outcome_new(const Options *options);
void outcome_free(Outcome *outcome);
void outcome_record(Outcome *outcome, Milestone milestone);
/* A new finding has been reported. */
void outcome_record_finding(Outcome *outcome, FindingKind kind);

bool outcome_has(const Outcome *outcome, MilestoneKind kind);
/* Whether --halt-on-error has had its finding. */
bool outcome_is_halted(const Outcome *outcome);
Phase outcome_phase(const Outcome *outcome);
/* Whether the processes that are left are to be killed, as opposed to let go. */
bool outcome_kills_tree(const Outcome *outcome);
const Error *outcome_failure(const Outcome *outcome);
/* dlwatch's exit status, or minus the signal that it should die of. */
int outcome_status(const Outcome *outcome);
