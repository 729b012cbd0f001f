#include "cli/option_values.h"
#include "cli/options.h"
#include "tests/unit/run_cases.h"

#include <check.h>

static Options options;
static char **words;

static Error *parse(const char *defaults, const char *arguments)
{
    if (defaults)
        g_setenv("DLWATCH_OPTIONS", defaults, true);
    else
        g_unsetenv("DLWATCH_OPTIONS");
    g_autofree char *line = g_strconcat("dlwatch ", arguments, NULL);
    int count;
    g_strfreev(words);
    ck_assert(g_shell_parse_argv(line, &count, &words, NULL));
    return options_parse(count, words, &options);
}

static void accept_line(const char *defaults, const char *arguments)
{
    g_autoptr(Error) error = parse(defaults, arguments);
    ck_assert_msg(!error, "%s: %s", arguments, error ? error->cause : "");
}

static void assert_list(const char *const *list, const char *expected)
{
    g_autofree char *joined = g_strjoinv(",", (char **)list);
    ck_assert_str_eq(joined, expected);
}

START_TEST(a_bare_command_gets_the_defaults)
{
    accept_line(NULL, "prog");
    ck_assert_int_eq(options.task, TASK_LAUNCH);
    ck_assert_int_eq(options.timeout_us, 0);
    ck_assert_int_eq(options.stall_us, 30000000);
    ck_assert_int_eq(options.on_deadlock, ON_DEADLOCK_KILL);
    ck_assert_int_eq(options.probe, PROBE_AUTO);
    ck_assert_int_eq(options.cycles, CYCLES_UNGUARDED);
    ck_assert_uint_eq(options.max_memory, 512 << 20);
    ck_assert_int_eq(options.error_status, 66);
    ck_assert_int_eq(options.report.color, COLOR_AUTO);
    ck_assert_int_eq(options.report.verbosity, VERBOSITY_NORMAL);
    ck_assert(!options.provoke && !options.race_variables && !options.report.text_path);
}
END_TEST

START_TEST(parsing_stops_at_the_command)
{
    accept_line(NULL, "-v prog -q --help -- x");
    assert_list((const char *const *)options.command, "prog,-q,--help,--,x");
    ck_assert_int_eq(options.report.verbosity, VERBOSITY_VERBOSE);
    accept_line(NULL, "-- --odd-name");
    assert_list((const char *const *)options.command, "--odd-name");
}
END_TEST

START_TEST(every_option_is_stored)
{
    accept_line(NULL, "-t2m --stall 0 --halt-on-error --second-stack --provoke --error-exitcode 0 "
                      "-qo text --json - --sarif=s --dot d --all prog");
    ck_assert_int_eq(options.timeout_us, 120000000);
    ck_assert_int_eq(options.stall_us, 0);
    ck_assert_int_eq(options.error_status, 0);
    ck_assert(options.halt_on_error && options.second_stack && options.provoke);
    ck_assert(options.report.unfold);
    ck_assert_int_eq(options.report.verbosity, VERBOSITY_QUIET);
    ck_assert_str_eq(options.report.text_path, "text");
    ck_assert_str_eq(options.report.json_path, "-");
    ck_assert_str_eq(options.report.sarif_path, "s");
    ck_assert_str_eq(options.report.dot_path, "d");
}
END_TEST

static const struct {
    const char *arguments;
    DeadlockAction action;
    ProbeMode probe;
    CycleFilter cycles;
    ColorChoice color;
} choices[] = {
    {"--on-deadlock=kill --probe=auto --cycles=none --color=auto p", ON_DEADLOCK_KILL, PROBE_AUTO,
     CYCLES_NONE, COLOR_AUTO},
    {"--on-deadlock=kill-process --probe=trap --cycles=concurrent --color=always p",
     ON_DEADLOCK_KILL_PROCESS, PROBE_TRAP, CYCLES_CONCURRENT, COLOR_ALWAYS},
    {"--on-deadlock=stop --probe=fast --cycles=unguarded --color=never p", ON_DEADLOCK_STOP,
     PROBE_FAST, CYCLES_UNGUARDED, COLOR_NEVER},
    {"--on-deadlock=abort p", ON_DEADLOCK_ABORT, PROBE_AUTO, CYCLES_UNGUARDED, COLOR_AUTO},
    {"--on-deadlock=continue --probe=none --cycles=all p", ON_DEADLOCK_CONTINUE, PROBE_NONE,
     CYCLES_ALL, COLOR_AUTO},
};

START_TEST(choices_match_their_enums)
{
    accept_line(NULL, choices[_i].arguments);
    ck_assert_int_eq(options.on_deadlock, choices[_i].action);
    ck_assert_int_eq(options.probe, choices[_i].probe);
    ck_assert_int_eq(options.cycles, choices[_i].cycles);
    ck_assert_int_eq(options.report.color, choices[_i].color);
}
END_TEST

START_TEST(an_attached_process_is_left_running_unless_asked)
{
    accept_line(NULL, "-p 12");
    ck_assert_int_eq(options.task, TASK_INSPECT);
    ck_assert_int_eq(options.pid, 12);
    ck_assert_int_eq(options.on_deadlock, ON_DEADLOCK_CONTINUE);
    accept_line(NULL, "-p 12 --watch --probe=fast --on-deadlock=kill");
    ck_assert_int_eq(options.task, TASK_WATCH);
    ck_assert_int_eq(options.on_deadlock, ON_DEADLOCK_KILL);
}
END_TEST

START_TEST(a_core_takes_a_program_and_later_options)
{
    accept_line("--probe=fast --on-deadlock=stop", "--core dump");
    ck_assert_int_eq(options.task, TASK_CORE);
    ck_assert_int_eq(options.on_deadlock, ON_DEADLOCK_CONTINUE);
    ck_assert_ptr_null(options.core_program);
    accept_line(NULL, "--core dump prog --all");
    ck_assert_str_eq(options.core_path, "dump");
    ck_assert_str_eq(options.core_program, "prog");
    ck_assert(options.report.unfold);
}
END_TEST

START_TEST(the_command_line_overrides_the_environment)
{
    accept_line(" -t 5 -q\n--json 'a b.json' -o \"c\\\"d\" ", "-t 7 -v prog");
    ck_assert_int_eq(options.timeout_us, 7000000);
    ck_assert_int_eq(options.report.verbosity, VERBOSITY_VERBOSE);
    ck_assert_str_eq(options.report.json_path, "a b.json");
    ck_assert_str_eq(options.report.text_path, "c\"d");
    accept_line("", "prog");
    accept_line(" \t", "prog");
}
END_TEST

START_TEST(lists_accumulate)
{
    accept_line("--race a --suppressions x",
                "--race b --race c --race d --race e --race f --suppressions y --debug-dir / "
                "--debug-dir . prog");
    assert_list(options.race_variables, "a,b,c,d,e,f");
    assert_list(options.report.suppression_paths, "x,y");
    assert_list(options.debug_folders, "/,.");
}
END_TEST

START_TEST(own_locks_are_pairs_of_names)
{
    accept_line("--lock a/b",
                "--lock a/b --lock ' n::L<1, 2>::take(int, char*) / n::L<4/2>::drop() '"
                " --classes prog");
    ck_assert(options.classes);
    ck_assert_uint_eq(options.own_lock_count, 2);
    ck_assert_str_eq(options.own_locks[0].lock, "a");
    ck_assert_str_eq(options.own_locks[0].unlock, "b");
    ck_assert_str_eq(options.own_locks[1].lock, "n::L<1, 2>::take(int, char*)");
    ck_assert_str_eq(options.own_locks[1].unlock, "n::L<4/2>::drop()");
}
END_TEST

START_TEST(defaults_for_another_task_are_left_aside)
{
    accept_line("--classes --lock a/b --sysroot /missing", "-p 12");
    ck_assert(!options.classes);
    accept_line("--classes", "--cycles=none prog");
    ck_assert(!options.classes);
}
END_TEST

START_TEST(the_last_list_of_failing_kinds_wins)
{
    accept_line("--fail-on=data-race", "--fail-on 'stall, deadlock' prog");
    ck_assert_uint_eq(options.fail_on, 1 << FINDING_STALL | 1 << FINDING_DEADLOCK);
    accept_line(NULL, "--fail-on=none prog");
    ck_assert_uint_eq(options.fail_on, 0);
}
END_TEST

START_TEST(help_and_version_always_answer)
{
    accept_line("--nonsense", "--help --more-nonsense");
    ck_assert_int_eq(options.task, TASK_HELP);
    accept_line("'", "--watch --version");
    ck_assert_int_eq(options.task, TASK_VERSION);
}
END_TEST

static const struct {
    const char *defaults, *arguments, *cause;
} refusals[] = {
    {NULL, "", "no command"},
    {NULL, "-v --", "no command"},
    {NULL, "--nonsense p", "unknown option '--nonsense'"},
    {NULL, "-v -xv p", "unknown option '-xv'"},
    {NULL, "--pro p", "--probe or --provoke"},
    {NULL, "-t", "--timeout needs DURATION"},
    {NULL, "--json", "--json needs FILE"},
    {NULL, "--json= p", "empty"},
    {NULL, "--all=1 p", "--all takes no value"},
    {NULL, "-t soon p", "'soon'"},
    {NULL, "--stall -1 p", "--stall needs a duration, and '-1' is negative"},
    {NULL, "-t 5min p", "has an unknown unit"},
    {NULL, "-t 1,5 p", "has a malformed number"},
    {NULL, "-t 1m30 p", "lacks its last unit"},
    {NULL, "-t 30s1m p", "larger units first"},
    {NULL, "-t make check", "'make' does not start with a number"},
    {NULL, "-t 100001h p", "is longer than 100000h"},
    {NULL, "--json --all p", "'--all' looks like an option"},
    {NULL, "-o -- p", "'--' looks like an option"},
    {NULL, "--probe=Fast p", "auto|trap|fast|none"},
    {NULL, "--error-exitcode 256 p", "0 to 255"},
    {NULL, "--max-memory 1T p", "--max-memory needs a size above 0, not '1T'"},
    {NULL, "-p 0", "'0'"},
    {NULL, "-p -1", "'-1'"},
    {NULL, "-p 12x", "'12x'"},
    {NULL, "-p ' 12'", "' 12'"},
    {NULL, "-p 4294967297", "'4294967297'"},
    {NULL, "-p 1 -p 2", "twice"},
    {NULL, "-p 1 prog", "'prog'"},
    {NULL, "-p 1 --core c", "-p and --core"},
    {NULL, "--watch p", "--watch needs -p"},
    {NULL, "--core c p extra", "'extra'"},
    {NULL, "--core c --on-deadlock=kill", "--on-deadlock does not work with --core"},
    {NULL, "-p 1 --probe=trap", "-p alone"},
    {NULL, "--provoke -p 1", "--provoke does not work with -p"},
    {NULL, "--provoke --core c", "--provoke does not work with --core"},
    {NULL, "--provoke --probe=none p", "--provoke does not work with --probe=none"},
    {NULL, "--provoke --cycles=none p", "--cycles=none"},
    {NULL, "--race x -p 1 --watch", "--race does not work with -p"},
    {NULL, "--debug-dir /dev/null p", "'/dev/null'"},
    {NULL, "--fail-on=timeout p", "no kind 'timeout'"},
    {NULL, "--fail-on=deadlock, p", "no kind ''"},
    {NULL, "--fail-on=none,stall p", "none in a list"},
    {NULL, "--lock a p", "one / between them"},
    {NULL, "--lock a/b/c p", "one / between them"},
    {NULL, "--lock 'a/ ' p", "no function to unlock"},
    {NULL, "--lock /b p", "no function to lock"},
    {NULL, "--lock a/a p", "two different functions"},
    {NULL, "--lock a/b --lock b/a p", "contradicts"},
    {NULL, "--lock a/b -p 1", "--lock does not work with -p alone"},
    {NULL, "--classes --probe=none p", "--classes does not work with --probe=none"},
    {NULL, "--classes --cycles=none p", "--classes does not work with --cycles=none"},
    {NULL, "--classes --core c", "--classes does not work with --core"},
    {NULL, "--sysroot / p", "--sysroot needs --core"},
    {NULL, "--sysroot /dev/null --core c", "'/dev/null'"},
    {NULL, "--report-dir -v p", "'-v' looks like an option"},
    {"--probe=none", "--race x p", "--probe=none (from DLWATCH_OPTIONS)"},
    {"-t x", "p", "in DLWATCH_OPTIONS: --timeout"},
    {"-t", "5 p", "in DLWATCH_OPTIONS: --timeout needs"},
    {"-o 'x", "p", "in DLWATCH_OPTIONS: a quote"},
    {"-v other", "p", "'other' is not an option"},
    {"-p 1", "p", "--pid cannot be a default"},
};

START_TEST(bad_input_is_refused)
{
    g_autoptr(Error) error = parse(refusals[_i].defaults, refusals[_i].arguments);
    ck_assert_msg(error, "accepted: %s", refusals[_i].arguments);
    ck_assert_msg(strstr(error->cause, refusals[_i].cause), "wrong cause: %s", error->cause);
    ck_assert_int_eq(error->status, 125);
}
END_TEST

enum { REFUSED = -1 };

static const struct {
    const char *text;
    int64_t microseconds;
} durations[] = {
    {"0", 0},
    {"0ms", 0},
    {"1.5", 1500000},
    {".25", 250000},
    {"500ms", 500000},
    {"90s", 90000000},
    {"10m", 600000000},
    {"2h", 7200000000},
    {"1.1", 1100000},
    {"0.00000001", 1},
    {"", REFUSED},
    {".", REFUSED},
    {"s", REFUSED},
    {"1.2.3", REFUSED},
    {"+1", REFUSED},
    {" 1", REFUSED},
    {"1 s", REFUSED},
    {"1e3", REFUSED},
    {"0x10", REFUSED},
    {"inf", REFUSED},
    {"nan", REFUSED},
    {"1,5", REFUSED},
    {"1m30s", 90000000},
    {"100001h", REFUSED},
    {"1h2m3.5s4ms", 3723504000},
    {"1m30", REFUSED},
    {"30s1m", REFUSED},
    {"1s1s", REFUSED},
    {"100000h1s", REFUSED},
};

START_TEST(durations_are_strict)
{
    int64_t microseconds = REFUSED;
    const bool valid = !option_read_duration(durations[_i].text, &microseconds);
    ck_assert_int_eq(valid, durations[_i].microseconds != REFUSED);
    ck_assert_int_eq(microseconds, durations[_i].microseconds);
}
END_TEST

static const struct {
    const char *text;
    size_t bytes; /* 0: refused */
} sizes[] = {
    {"4096", 4096},    {"7B", 7},           {"900K", 900 << 10},
    {"1kb", 1 << 10},  {"64m", 64 << 20},   {"64MiB", 64 << 20},
    {"8G", 8UL << 30}, {"2gib", 2UL << 30}, {"0", 0},
    {"M", 0},          {"-1M", 0},          {"1.5G", 0},
    {"1 M", 0},        {"1Mi", 0},          {"1iB", 0},
    {"1MM", 0},        {"1MBB", 0},         {"17179869184G", 0},
};

START_TEST(sizes_are_strict)
{
    g_autofree char *line = g_strdup_printf("--max-memory='%s' prog", sizes[_i].text);
    g_autoptr(Error) error = parse(NULL, line);
    ck_assert_int_eq(error == NULL, sizes[_i].bytes != 0);
    ck_assert_uint_eq(error ? 0 : options.max_memory, sizes[_i].bytes);
}
END_TEST

int main(void)
{
    TCase *tests = tcase_create("options");
    tcase_add_test(tests, a_bare_command_gets_the_defaults);
    tcase_add_test(tests, parsing_stops_at_the_command);
    tcase_add_test(tests, every_option_is_stored);
    tcase_add_loop_test(tests, choices_match_their_enums, 0, G_N_ELEMENTS(choices));
    tcase_add_test(tests, an_attached_process_is_left_running_unless_asked);
    tcase_add_test(tests, a_core_takes_a_program_and_later_options);
    tcase_add_test(tests, the_command_line_overrides_the_environment);
    tcase_add_test(tests, lists_accumulate);
    tcase_add_test(tests, own_locks_are_pairs_of_names);
    tcase_add_test(tests, defaults_for_another_task_are_left_aside);
    tcase_add_test(tests, the_last_list_of_failing_kinds_wins);
    tcase_add_test(tests, help_and_version_always_answer);
    tcase_add_loop_test(tests, bad_input_is_refused, 0, G_N_ELEMENTS(refusals));
    tcase_add_loop_test(tests, durations_are_strict, 0, G_N_ELEMENTS(durations));
    tcase_add_loop_test(tests, sizes_are_strict, 0, G_N_ELEMENTS(sizes));
    return run_cases_within("options", tests, 4);
}
