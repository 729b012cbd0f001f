#include "run/outcome.h"

#include <signal.h>
#include <sys/wait.h>

struct Outcome {
    const Options *options;
    unsigned passed; /* one bit for each MilestoneKind */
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

bool outcome_has(const Outcome *outcome, MilestoneKind kind)
{
    return outcome->passed >> kind & 1;
}

static bool is_halted(const Outcome *outcome)
{
    return outcome->options->halt_on_error && outcome_has(outcome, MILESTONE_PREDICTION);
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
    if (outcome->passed & endings || is_halted(outcome))
        return PHASE_OVER;
    return has_deadlock_with(outcome, ON_DEADLOCK_KILL) ||
                   has_deadlock_with(outcome, ON_DEADLOCK_STOP)
               ? PHASE_LAST_CHECK
               : PHASE_WATCHING;
}

bool outcome_kills_tree(const Outcome *outcome)
{
    const bool is_cut_short =
        outcome_has(outcome, MILESTONE_FAILURE) ||
        (outcome_has(outcome, MILESTONE_TIMEOUT) &&
         !has_deadlock_with(outcome, ON_DEADLOCK_STOP)) ||
        (is_halted(outcome) && !outcome_has(outcome, MILESTONE_COMMAND_ENDED));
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
    const bool found = outcome_has(outcome, MILESTONE_DEADLOCK) ||
                       outcome_has(outcome, MILESTONE_PAST_DEADLOCK) ||
                       (outcome_has(outcome, MILESTONE_PREDICTION) && !timed_out);
    const int status = outcome->wait_status;
    if (found && outcome->options->error_status != 0)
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
    return found && WTERMSIG(status) == SIGKILL ? 128 + SIGKILL : -WTERMSIG(status);
}
