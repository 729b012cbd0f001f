#include "run/outcome.h"

#include <signal.h>
#include <sys/wait.h>

struct Outcome {
    const Options *options;
    unsigned passed;  /* one bit for each MilestoneKind */
    unsigned failing; /* one bit for each FindingKind that was found, and is in --fail-on */
    int wait_status;
    Error *failure;
};

Outcome *outcome_new(const Options *options)
{
    return g_memdup2(&(Outcome){.options = options}, sizeof(Outcome));
}

void outcome_free(Outcome *outcome)
{
    error_free(outcome->failure);
    g_free(outcome);
}

void outcome_record(Outcome *outcome, Milestone milestone)
{
    if (outcome_has(outcome, milestone.kind))
        error_free(milestone.failure);
    else if (milestone.kind == MILESTONE_FAILURE)
        outcome->failure = milestone.failure;
    else if (milestone.kind == MILESTONE_COMMAND_ENDED)
        outcome->wait_status = milestone.wait_status;
    outcome->passed |= 1U << milestone.kind;
}

void outcome_record_finding(Outcome *outcome, FindingKind kind)
{
    outcome->failing |= 1U << kind & outcome->options->fail_on;
}

bool outcome_has(const Outcome *outcome, MilestoneKind kind)
{
    return outcome->passed >> kind & 1;
}

bool outcome_is_halted(const Outcome *outcome)
{
    return outcome->options->halt_on_error && outcome->failing;
}

static bool has_deadlock_with(const Outcome *outcome, DeadlockAction action)
{
    return outcome_has(outcome, MILESTONE_DEADLOCK) && outcome->options->on_deadlock == action;
}

Phase outcome_phase(const Outcome *outcome)
{
    const unsigned endings = 1U << MILESTONE_COMMAND_ENDED | 1U << MILESTONE_TIMEOUT |
                             1U << MILESTONE_DONE | 1U << MILESTONE_FAILURE;
    if (outcome_has(outcome, MILESTONE_CLOSING))
        return PHASE_CLOSING;
    if (outcome->passed & endings)
        return PHASE_OVER;
    if (has_deadlock_with(outcome, ON_DEADLOCK_KILL) ||
        has_deadlock_with(outcome, ON_DEADLOCK_STOP))
        return PHASE_LAST_CHECK;
    return outcome_is_halted(outcome) ? PHASE_OVER : PHASE_WATCHING;
}

bool outcome_kills_tree(const Outcome *outcome)
{
    const bool is_ended_early =
        outcome_has(outcome, MILESTONE_TIMEOUT) ||
        (outcome_is_halted(outcome) && !outcome_has(outcome, MILESTONE_COMMAND_ENDED));
    const bool is_cut_short = outcome_has(outcome, MILESTONE_FAILURE) ||
                              (is_ended_early && !has_deadlock_with(outcome, ON_DEADLOCK_STOP));
    return has_deadlock_with(outcome, ON_DEADLOCK_KILL) ||
           (outcome->options->task == TASK_LAUNCH && is_cut_short);
}

const Error *outcome_failure(const Outcome *outcome)
{
    return outcome->failure;
}

int outcome_status(const Outcome *outcome)
{
    const bool timed_out = outcome_has(outcome, MILESTONE_TIMEOUT);
    /* A timeout matters more than a prediction, but a hang is its very cause. */
    const unsigned hangs = 1U << FINDING_DEADLOCK | 1U << FINDING_STALL;
    const bool fails = outcome->failing & (timed_out ? hangs : ~0U);
    const int status = outcome->wait_status;
    if (fails && outcome->options->error_status != 0)
        return outcome->options->error_status;
    if (timed_out)
        return EXIT_TIMEOUT;
    if (outcome->options->task != TASK_LAUNCH)
        return 0;
    /* A command that we killed, or left stopped, has not succeeded. */
    if (!outcome_has(outcome, MILESTONE_COMMAND_ENDED))
        return 128 + (outcome_kills_tree(outcome) ? SIGKILL : SIGSTOP);
    if (!WIFSIGNALED(status))
        return WEXITSTATUS(status);
    const bool ended_by_us = has_deadlock_with(outcome, ON_DEADLOCK_ABORT) ||
                             (WTERMSIG(status) == SIGKILL &&
                              (outcome->failing || outcome_has(outcome, MILESTONE_DEADLOCK)));
    return ended_by_us ? 128 + WTERMSIG(status) : -WTERMSIG(status);
}
