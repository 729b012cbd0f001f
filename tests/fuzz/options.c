/* DLWATCH_OPTIONS, then the words of a command line. They are parsed, and never acted on. */
#include "cli/options.h"
#include "cli/option_table.h"
#include "cli/option_values.h"
#include "tests/fuzz/targets.h"

#include <stdlib.h>
#include <string.h>

enum { REFUSED = TASK_VERSION + 1 };

static bool is_duration(int64_t microseconds)
{
    return microseconds >= 0 && microseconds <= LONGEST_DURATION_HOURS * G_TIME_SPAN_HOUR;
}

static void check_list(const char *const *list)
{
    for (; list && *list; list++)
        g_assert_cmpstr(*list, !=, "");
}

static void check_accepted(const Options *options)
{
    g_assert_true(is_duration(options->timeout_us) && is_duration(options->stall_us));
    g_assert_true(options->error_status >= 0 && options->error_status <= 255);
    g_assert_true(options->probe <= PROBE_NONE && options->on_deadlock <= ON_DEADLOCK_CONTINUE);
    g_assert_true(options->max_memory > 0);
    check_list(options->race_variables);
    check_list(options->debug_folders);
    check_list(options->report.suppression_paths);
    const Task task = options->task;
    if (task == TASK_HELP || task == TASK_VERSION)
        return;
    g_assert_true((task == TASK_LAUNCH) == (options->command && *options->command));
    g_assert_true((task == TASK_INSPECT || task == TASK_WATCH || task == TASK_SAMPLE) ==
                  (options->pid > 0));
    g_assert_true((task == TASK_CORE) == (options->core_path != NULL));
    g_assert_true(task != TASK_CORE || options->on_deadlock == ON_DEADLOCK_CONTINUE);
}

static Outcomes run(Input *input)
{
    /* setenv() would keep every value for good. */
    g_autofree char *defaults = g_strconcat("DLWATCH_OPTIONS=", input_text(input), NULL);
    putenv(defaults);
    g_autoptr(GPtrArray) words = g_ptr_array_new();
    g_ptr_array_add(words, (char *)"dlwatch");
    while (input->left > 0)
        g_ptr_array_add(words, input_text(input));
    g_ptr_array_add(words, NULL);
    Options options;
    g_autoptr(Error) error = options_parse((int)words->len - 1, (char **)words->pdata, &options);
    unsetenv("DLWATCH_OPTIONS");
    if (error)
        g_assert_cmpstr(error->cause, !=, "");
    else
        check_accepted(&options);
    return OUTCOME(error ? REFUSED : options.task);
}

static void add_seeds(GPtrArray *seeds)
{
    SEED_TEXT(seeds, "--timeout=1.5s --stall 500ms --cycles=all --error-exitcode 3\0true");
    SEED_TEXT(seeds, "--race 'a b' -qv\0--race=c\0--provoke\0--\0make\0check");
    SEED_TEXT(seeds, "--debug-dir=/\0--core\0dump\0program\0--json=-");
    SEED_TEXT(seeds, "--probe=trap\0-p7\0--watch\0--on-deadlock=stop");
    SEED_TEXT(seeds, "--max-memory=64MiB\0-p7");
    SEED_TEXT(seeds, "\0-p7");
    SEED_TEXT(seeds, "\0-p7\0--contention=2s");
    for (OptionId id = 0; id < OPTION_COUNT; id++) {
        const OptionSpec *spec = &option_table[id];
        const char *value = spec->value ? spec->value : "true";
        GString *seed = g_string_new(NULL);
        g_string_printf(seed, "%c--%s%c%.*s%ctrue", 0, spec->name, 0, (int)strcspn(value, "|"),
                        value, 0);
        g_ptr_array_add(seeds, g_string_free_to_bytes(seed));
    }
}

const FuzzTarget fuzz_options = {
    .name = "options",
    .run = run,
    .add_seeds = add_seeds,
    .expected = OUTCOME(REFUSED + 1) - 1,
    .rounds = 20000,
};
