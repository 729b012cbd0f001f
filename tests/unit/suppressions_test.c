#include "report/suppressions.h"
#include "tests/unit/report_samples.h"

static bool hides(const char *file, const Finding *finding)
{
    g_autoptr(GArray) rules = suppressions_new();
    g_autoptr(Error) error = suppressions_read(rules, scratch_file("rules", file, -1));
    ck_assert_msg(!error, "%s", error ? error->cause : "");
    return suppressions_match(rules, finding) != NULL;
}

typedef struct {
    const char *file;
    bool hides;
} Verdict;

static const Verdict PREDICTIONS[] = {
    {"deadlock:run_audits", true},
    {"deadlock:n_aud", true},
    {"deadlock:open_audit", true},
    {"deadlock:^/src/audit.c$", true},
    {"deadlock:libc.so", true},
    {"deadlock:^run*s$", true},
    {"deadlock:*", true},
    {"deadlock:^post*$", true},
    {"deadlock:^udit", false},
    {"deadlock:run_audit$", false},
    {"deadlock:^po*ost$", false},
    {"deadlock:Post", false},
    {"deadlock:p?st", false},
    {"deadlock:^$", false},
    {"deadlock:$", false},
    {"deadlock:post # why", false},
    {"deadlock:start_auditor", false},
    {"#deadlock:post", false},
    {"", false},
    {"race:post\nrace_top:*\nmutex:post\nthread:post\nsignal:post\ncalled_from_lib:bank", false},
    {"\xef\xbb\xbf"
     "deadlock:^post$\r\n",
     true},
    {"\n\n  # note \xe9\r\n\t deadlock : ^post$ \t\r\n\r\n", true},
    {"# old Mac\rdeadlock:^post$\r", true},
    {"deadlock:^post$\xc2\xa0", true},
};

START_TEST(rules_match_as_in_threadsanitizer)
{
    g_autoptr(Finding) finding = sample_pair(FINDING_POTENTIAL_DEADLOCK);
    ck_assert_msg(hides(PREDICTIONS[_i].file, finding) == PREDICTIONS[_i].hides, "%s",
                  PREDICTIONS[_i].file);
}
END_TEST

static const Verdict RACES[] = {
    {"race:main", true},      {"race:^total$", true},     {"race_top:add_share", true},
    {"race_top:main", false}, {"race:lock_total", false}, {"deadlock:*", false},
};

START_TEST(race_rules_match_accesses_and_the_variable)
{
    g_autoptr(Finding) finding = sample_race();
    ck_assert_msg(hides(RACES[_i].file, finding) == RACES[_i].hides, "%s", RACES[_i].file);
}
END_TEST

START_TEST(hangs_are_never_hidden)
{
    g_autoptr(Finding) deadlock = sample_pair(FINDING_DEADLOCK);
    g_autoptr(Finding) timeout = sample_slow_owner(FINDING_TIMEOUT);
    ck_assert(!hides("deadlock:*\nrace:*\nmutex:*", deadlock));
    ck_assert(!hides("deadlock:*\nrace:*\nmutex:*", timeout));
}
END_TEST

static const char *const PLACES[][2] = {
    {"~lock;main@a.c:1", NULL},
    {"~lock;?", NULL},
    {"~lock", NULL},
    {"Mutex::Lock()", NULL},
    {"\xe9\x94\x81(int)", NULL},
    {"Mutex::Lock();MutexLock::MutexLock(Mutex*);debit()", "deadlock:^debit()$"},
    {"main::$_0::operator^(char*)", "deadlock:^main::*_0::operator*(char*)$"},
    {"caf\xc3\xa9\n\033", "deadlock:^caf*$"},
    {"(anonymous namespace)::Cache<std::map<int, long>, Policy>::get(int) const",
     "deadlock:^(anonymous namespace)::Cache<*>::get(*) const$"},
};

START_TEST(offered_rule_hides_its_finding_and_no_other)
{
    g_autoptr(Finding) finding = sample_pair(FINDING_POTENTIAL_DEADLOCK);
    for (guint i = 0; i < 2; i++) {
        thread_at(finding, i)->stack = stack(PLACES[_i][0]);
        g_array_set_size(thread_at(finding, i)->holds, 0);
    }
    g_autoptr(FindingView) view = view_new(finding, false);
    g_autofree char *rule = suppression_for(view);
    ck_assert_pstr_eq(rule, PLACES[_i][1]);
    if (!rule)
        return;
    ck_assert(hides(rule, finding));
    thread_at(finding, 0)->stack = thread_at(finding, 1)->stack = stack("~unrelated");
    ck_assert(!hides(rule, finding));
}
END_TEST

START_TEST(no_rule_names_what_one_line_inlined_twice)
{
    static const Frame calls[] = {
        {.function = "grab", .file = "a.c", .line = 1, .offset = 16, .inlined = true},
        {.function = "grab", .file = "a.c", .line = 1, .offset = 32, .inlined = true}};
    const Trace first = {&calls[0], 1}, second = {&calls[1], 1};
    g_autoptr(Finding) finding = sample_pair(FINDING_POTENTIAL_DEADLOCK);
    EACH_POINTER (FindingThread, thread, finding->threads) {
        g_array_index(thread->holds, FindingHold, 0).taken = &first;
        thread->stack = &second;
    }
    g_autoptr(FindingView) view = view_new(finding, false);
    g_autofree char *rule = suppression_for(view);
    ck_assert_ptr_null(rule);
}
END_TEST

START_TEST(offered_rule_passes_over_empty_names)
{
    static const Frame frames[] = {{.function = "", .file = "", .module = "/build/bank"},
                                   {.function = "", .file = "", .module = ""}};
    const Trace trace = {&frames[_i], 1};
    g_autoptr(Finding) finding = sample_race();
    thread_at(finding, 0)->stack = thread_at(finding, 1)->stack = &trace;
    g_autoptr(FindingView) view = view_new(finding, false);
    g_autofree char *rule = suppression_for(view);
    ck_assert_pstr_eq(rule, "race:^total$");
}
END_TEST

#define BYTES(literal) literal, sizeof(literal) - 1
static const struct {
    const char *file;
    gssize length;
    const char *cause;
} MISTAKES[] = {
    {BYTES("# ok\r\n\r\ndeadlok:f"), "rules:3: unknown suppression type \"deadlok\""},
    {BYTES("race:f\ndeadlock:  \n"), "rules:2: empty pattern"},
    {BYTES("deadlock"), "rules:1: no colon"},
    {BYTES("\xff\xfer\0a\0c\0e\0:\0f\0"), "UTF-16"},
};

START_TEST(mistakes_name_their_line)
{
    g_autoptr(GArray) rules = suppressions_new();
    g_autoptr(Error) error =
        suppressions_read(rules, scratch_file("rules", MISTAKES[_i].file, MISTAKES[_i].length));
    ck_assert_ptr_nonnull(error);
    ASSERT_HAS(error->cause, MISTAKES[_i].cause);
}
END_TEST

START_TEST(unreadable_and_endless_files_are_refused)
{
    g_autoptr(GArray) rules = suppressions_new();
    g_autoptr(Error) missing = suppressions_read(rules, scratch("missing"));
    g_autoptr(Error) folder = suppressions_read(rules, scratch_folder);
    g_autoptr(Error) endless = suppressions_read(rules, "/dev/zero");
    ASSERT_HAS(missing->cause, "No such file");
    ASSERT_HAS(folder->cause, "Is a directory");
    ASSERT_HAS(endless->cause, "16 MiB");
}
END_TEST

int main(void)
{
    TCase *tests = tcase_create("suppressions");
    tcase_add_loop_test(tests, rules_match_as_in_threadsanitizer, 0, G_N_ELEMENTS(PREDICTIONS));
    tcase_add_loop_test(tests, race_rules_match_accesses_and_the_variable, 0, G_N_ELEMENTS(RACES));
    tcase_add_test(tests, no_rule_names_what_one_line_inlined_twice);
    tcase_add_test(tests, hangs_are_never_hidden);
    tcase_add_loop_test(tests, offered_rule_hides_its_finding_and_no_other, 0,
                        G_N_ELEMENTS(PLACES));
    tcase_add_loop_test(tests, offered_rule_passes_over_empty_names, 0, 2);
    tcase_add_loop_test(tests, mistakes_name_their_line, 0, G_N_ELEMENTS(MISTAKES));
    tcase_add_test(tests, unreadable_and_endless_files_are_refused);
    return run_tests("suppressions", tests);
}
