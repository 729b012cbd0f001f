/* A core file, from opening it to the finished report. */
#include "tracee/core/core.h"
#include "base/each.h"
#include "supervisor/session.h"
#include "tests/fuzz/checked_report.h"
#include "tests/fuzz/core_seeds.h"
#include "tests/fuzz/targets.h"

enum { REFUSED, DESCRIBED, PROVEN, ALL_OUTCOMES };

static Core *opened;

Error *__real_core_open(const char *path, const char *program, Core *core);
Error *__wrap_core_open(const char *path, const char *program, Core *core);

/* attach_core() leaves its core open until exit, so the linker sends the call through here. */
Error *__wrap_core_open(const char *path, const char *program, Core *core)
{
    return __real_core_open(path, program, opened = core);
}

static void check_mappings(Target *target)
{
    Address reached = NULL;
    EACH (const Mapping, mapping, target_mappings(target)) {
        g_assert_true(reached <= mapping->start && mapping->start < mapping->end);
        reached = mapping->end;
    }
}

static Outcomes run(Input *input)
{
    g_auto(MemoryFile) file = memory_file_new(input->next, input->left);
    const Options options = {
        .task = TASK_CORE, .core_path = file.path, .on_deadlock = ON_DEADLOCK_CONTINUE};
    CheckedReport checked = checked_report_open(input->left % 2, false);
    Session *session = session_new(&options, checked.report, NULL);
    const Outcome *result = session_run(session);
    const Error *error = outcome_failure(result);
    const unsigned outcome = error                                     ? REFUSED
                             : outcome_has(result, MILESTONE_DEADLOCK) ? PROVEN
                                                                       : DESCRIBED;
    if (error)
        g_assert_true(g_str_has_prefix(error->cause, file.path) && error->remedy);
    else
        check_mappings(opened->target);
    session_free(session);
    core_close(opened);
    g_assert_true((checked_report_close(&checked) > 0) == (outcome == PROVEN));
    return OUTCOME(outcome);
}

const FuzzTarget fuzz_core = {
    .name = "core",
    .run = run,
    .add_seeds = core_seeds_add,
    .expected = OUTCOME(ALL_OUTCOMES) - 1,
    .rounds = 2000,
    .binary = true,
};
