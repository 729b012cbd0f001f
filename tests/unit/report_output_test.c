#include "report/report.h"
#include "report/text.h"
#include "tests/unit/report_samples.h"

#include <fcntl.h>
#include <jansson.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

static const char *contents(const char *name)
{
    g_autofree char *text = NULL;
    ck_assert(g_file_get_contents(scratch(name), &text, NULL, NULL));
    return g_intern_string(text);
}

static void redirect(int descriptor, const char *name)
{
    const int file = open(scratch(name), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    ck_assert_int_eq(dup2(file, descriptor), descriptor);
    close(file);
}

static Report *open_report(ReportOptions options)
{
    Report *report = NULL;
    ck_assert_ptr_null(report_open(&options, &report));
    report_begin(report);
    return report;
}

static void report_pair(Report *report)
{
    g_autoptr(Finding) finding = sample_pair(FINDING_DEADLOCK);
    report_finding(report, finding);
}

static size_t sarif_results(void)
{
    json_t *root = json_loads(contents("sarif"), 0, NULL);
    json_t *results = NULL;
    ck_assert_int_eq(json_unpack(root, "{s[{so}]}", "runs", "results", &results), 0);
    const size_t count = json_array_size(results);
    json_decref(root);
    return count;
}

START_TEST(files_are_complete_at_every_moment)
{
    redirect(STDERR_FILENO, "stderr");
    Report *report = open_report((ReportOptions){.json_path = scratch_file("json", "old", -1),
                                                 .sarif_path = scratch("sarif"),
                                                 .dot_path = scratch("dot")});
    ck_assert_str_eq(contents("stderr"), "");
    for (size_t count = 0; count < 3; count++) {
        ck_assert_uint_eq(occurrences(contents("json"), "}\n"), count);
        ASSERT_LACKS(contents("json"), "old{");
        ck_assert_uint_eq(sarif_results(), count);
        ck_assert_uint_eq(occurrences(contents("dot"), "subgraph"), count);
        ck_assert_uint_eq(occurrences(contents("dot"), "\n}\n"), 1);
        report_pair(report);
    }
    g_autoptr(Finding) snapshot = sample_slow_owner(FINDING_SNAPSHOT);
    report_finding(report, snapshot);
    ck_assert_ptr_null(report_close(report));
    ck_assert_uint_eq(sarif_results(), 3);
    ck_assert_uint_eq(occurrences(contents("json"), "\n"), 4);
    ck_assert_uint_eq(occurrences(contents("stderr"), "SUMMARY"), 4);
    ASSERT_LACKS(contents("stderr"), "\033");
}
END_TEST

START_TEST(dash_outlives_standard_output_and_percent_p_is_the_pid)
{
    redirect(STDOUT_FILENO, "sarif");
    Report *report = open_report((ReportOptions){.text_path = scratch("%p%%p"), .sarif_path = "-"});
    close(STDOUT_FILENO);
    report_pair(report);
    ck_assert_ptr_null(report_close(report));
    ck_assert_uint_eq(sarif_results(), 1);
    g_autofree char *name = g_strdup_printf("%d%%p", getpid());
    ASSERT_HAS(contents(name), "deadlock detected");
}
END_TEST

START_TEST(naming_standard_error_keeps_its_log)
{
    redirect(STDERR_FILENO, "stderr");
    ck_assert_int_eq(write(STDERR_FILENO, "log\n", 4), 4);
    Report *report = open_report((ReportOptions){.text_path = "/dev/stderr"});
    report_pair(report);
    ck_assert_ptr_null(report_close(report));
    ck_assert(g_str_has_prefix(contents("stderr"), "log\ndlwatch: deadlock"));
}
END_TEST

START_TEST(bad_destinations_are_refused_and_destroy_nothing)
{
    const char *kept = scratch_file("kept", "race:f\n", -1);
    const struct {
        ReportOptions options;
        const char *cause;
    } mistakes[] = {
        {{.text_path = kept, .json_path = scratch("./kept")}, "--output and --json both write"},
        {{.json_path = "-", .dot_path = "-"}, "--json and --dot both write to standard output"},
        {{.text_path = kept, .json_path = scratch("no/json")}, "No such file or directory"},
        {{.json_path = kept, .suppression_paths = (const char *[]){kept, NULL}}, "overwrite"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(mistakes); i++) {
        Report *report = NULL;
        g_autoptr(Error) error = report_open(&mistakes[i].options, &report);
        ck_assert_ptr_nonnull(error);
        ASSERT_HAS(error->cause, mistakes[i].cause);
        ck_assert_str_eq(contents("kept"), "race:f\n");
    }
}
END_TEST

START_TEST(full_disk_is_an_error_and_loses_no_finding)
{
    redirect(STDERR_FILENO, "stderr");
    Report *report = open_report((ReportOptions){.text_path = _i ? "/dev/full" : scratch("text"),
                                                 .json_path = _i ? NULL : "/dev/full"});
    report_pair(report);
    g_autoptr(Error) error = report_close(report);
    ck_assert_ptr_nonnull(error);
    ASSERT_HAS(error->cause, "/dev/full: No space left on device");
    ck_assert_uint_eq(occurrences(contents("stderr"), "deadlock detected"), 1);
}
END_TEST

START_TEST(file_that_fills_up_stays_readable)
{
    Report *report =
        open_report((ReportOptions){.text_path = "/dev/null", .sarif_path = scratch("sarif")});
    redirect(STDERR_FILENO, "stderr");
    report_pair(report);
    struct rlimit original;
    ck_assert_int_eq(getrlimit(RLIMIT_FSIZE, &original), 0);
    const struct rlimit tight = {strlen(contents("sarif")) + 100, original.rlim_max};
    ck_assert(signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &tight), 0);
    report_pair(report);
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &original), 0);
    g_autoptr(Error) error = report_close(report);
    ASSERT_HAS(error->cause, "File too large");
    ck_assert_uint_eq(sarif_results(), 1);
}
END_TEST

static void *drain(void *descriptor)
{
    GString *text = g_string_new(NULL);
    char block[512];
    for (ssize_t size; (size = read(*(int *)descriptor, block, sizeof block)) > 0;)
        g_string_append_len(text, block, size);
    return g_string_free(text, false);
}

/* Returns the end to read. */
static int pipe_to_stderr(void)
{
    int ends[2];
    ck_assert_int_eq(pipe2(ends, O_CLOEXEC), 0);
    ck_assert_int_eq(dup2(ends[1], STDERR_FILENO), STDERR_FILENO);
    close(ends[1]);
    return ends[0];
}

START_TEST(non_blocking_standard_error_gets_everything)
{
    int log = pipe_to_stderr();
    ck_assert_int_eq(fcntl(STDERR_FILENO, F_SETFL, O_NONBLOCK), 0);
    GThread *reader = g_thread_new("reader", drain, &log);
    g_autoptr(Finding) finding = sample_ring(3000);
    Report *report = open_report((ReportOptions){.unfold = true});
    report_finding(report, finding);
    ck_assert_ptr_null(report_close(report));
    redirect(STDERR_FILENO, "stderr");
    g_autofree char *received = g_thread_join(reader);
    g_autofree char *expected = text_render(finding, true, false);
    ck_assert(strcmp(received, expected) == 0);
}
END_TEST

START_TEST(pipe_with_room_gets_each_line_at_once)
{
    const int log = pipe_to_stderr();
    Report *report = open_report((ReportOptions){0});
    for (int i = 0; i < 100; i++) {
        report_remark(report, REMARK_BLIND, "%02d", i);
        ck_assert_int_eq(write(STDERR_FILENO, "own\n", 4), 4);
        char received[32] = "";
        ck_assert_int_gt(read(log, received, sizeof received - 1), 0);
        g_autofree char *expected = g_strdup_printf("dlwatch: %02d\nown\n", i);
        ck_assert_str_eq(received, expected);
    }
    ck_assert_ptr_null(report_close(report));
}
END_TEST

START_TEST(unread_pipe_is_queued_in_order_up_to_a_bound)
{
    enum { REMARKS = 100, REMARK_BYTES = 100000 };
    int log = pipe_to_stderr();
    Report *report = open_report((ReportOptions){0});
    for (int i = 0; i < REMARKS; i++)
        report_remark(report, REMARK_BLIND, "%-*d", REMARK_BYTES, i);
    ck_assert_int_eq(fcntl(STDERR_FILENO, F_GETFL) & O_NONBLOCK, 0);
    GThread *reader = g_thread_new("reader", drain, &log);
    ck_assert_ptr_null(report_close(report));
    redirect(STDERR_FILENO, "stderr");
    g_autofree char *received = g_thread_join(reader);
    g_auto(GStrv) lines = g_strsplit(received, "\n", -1);
    const guint kept = g_strv_length(lines) - 2;
    ck_assert(kept > REMARKS / 2 && kept < REMARKS);
    for (guint i = 0; i < kept; i++) {
        g_autofree char *expected = g_strdup_printf("dlwatch: %-*u", REMARK_BYTES, i);
        ck_assert(strcmp(lines[i], expected) == 0);
    }
    g_autofree char *count = g_strdup_printf("dropped from it: %u in all", REMARKS - kept);
    ASSERT_HAS(lines[kept], count);
}
END_TEST

START_TEST(earlier_interrupt_ends_the_wait_for_a_reader)
{
    pipe_to_stderr();
    Report *report = open_report((ReportOptions){0});
    report_remark(report, REMARK_BLIND, "%2000000d", 0);
    report_pair(report);
    report_note_interrupt();
    g_autoptr(Error) error = report_close(report);
    ASSERT_HAS(error->cause, "standard error: Operation canceled");
}
END_TEST

START_TEST(color_needs_a_terminal_or_the_option)
{
    static const struct {
        ColorChoice choice;
        const char *no_color;
        bool colored;
    } cases[] = {{COLOR_AUTO, "", true},
                 {COLOR_AUTO, "1", false},
                 {COLOR_ALWAYS, "1", true},
                 {COLOR_NEVER, "", false}};
    const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    ck_assert(terminal >= 0 && unlockpt(terminal) == 0);
    g_setenv("TERM", "xterm", true);
    g_setenv("NO_COLOR", cases[_i].no_color, true);
    Report *report =
        open_report((ReportOptions){.text_path = ptsname(terminal), .color = cases[_i].choice});
    report_pair(report);
    char first = 0;
    ck_assert_int_eq(read(terminal, &first, 1), 1);
    ck_assert_int_eq(first, cases[_i].colored ? '\033' : 'd');
    ck_assert_ptr_null(report_close(report));
}
END_TEST

START_TEST(remarks_follow_the_verbosity_and_never_repeat)
{
    const char *rules[] = {scratch_file("rules", "race:f\ndeadlock:post\n", -1), NULL};
    Report *report = open_report(
        (ReportOptions){.text_path = scratch("text"), .verbosity = _i, .suppression_paths = rules});
    g_autoptr(Finding) finding = sample_pair(FINDING_POTENTIAL_DEADLOCK);
    for (int i = 0; i < 2; i++) {
        ck_assert(report_suppresses(report, finding));
        report_remark(report, REMARK_BLIND, "blind to %s", "a\nb");
        report_remark(report, REMARK_CLOSING, "closing");
    }
    ck_assert_ptr_null(report_close(report));
    g_autofree char *used =
        g_strdup_printf("dlwatch: used suppression deadlock:post (%s:2), 2 matches\n", rules[0]);
    g_autofree char *expected =
        g_strconcat("dlwatch: blind to a\\nb\n", _i == VERBOSITY_QUIET ? "" : "dlwatch: closing\n",
                    _i == VERBOSITY_VERBOSE ? used : "", NULL);
    ck_assert_str_eq(contents("text"), expected);
}
END_TEST

int main(void)
{
    TCase *tests = tcase_create("output");
    tcase_add_test(tests, files_are_complete_at_every_moment);
    tcase_add_test(tests, dash_outlives_standard_output_and_percent_p_is_the_pid);
    tcase_add_test(tests, naming_standard_error_keeps_its_log);
    tcase_add_test(tests, bad_destinations_are_refused_and_destroy_nothing);
    tcase_add_loop_test(tests, full_disk_is_an_error_and_loses_no_finding, 0, 2);
    tcase_add_test(tests, file_that_fills_up_stays_readable);
    tcase_add_test(tests, non_blocking_standard_error_gets_everything);
    tcase_add_test(tests, pipe_with_room_gets_each_line_at_once);
    tcase_add_test(tests, unread_pipe_is_queued_in_order_up_to_a_bound);
    tcase_add_test(tests, earlier_interrupt_ends_the_wait_for_a_reader);
    tcase_add_loop_test(tests, color_needs_a_terminal_or_the_option, 0, 4);
    tcase_add_loop_test(tests, remarks_follow_the_verbosity_and_never_repeat, VERBOSITY_QUIET,
                        VERBOSITY_VERBOSE + 1);
    return run_tests("report output", tests);
}
