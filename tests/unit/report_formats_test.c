#include "report/dot.h"
#include "report/json.h"
#include "report/sarif.h"
#include "tests/unit/report_samples.h"

#include <unistd.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

static json_t *parse(char *owned_text)
{
    g_autofree char *text = owned_text;
    for (const char *at = text; *at; at++)
        if (!g_ascii_isprint(*at) && *at != '\n')
            ck_abort_msg("raw byte %#x", *at);
    json_error_t error;
    json_t *value = json_loads(text, JSON_REJECT_DUPLICATES, &error);
    ck_assert_msg(value, "%s", error.text);
    return value;
}

/* Follows a path such as "threads.0.name". */
static json_t *at_path(json_t *value, const char *path)
{
    g_auto(GStrv) steps = g_strsplit(path, ".", -1);
    for (char **step = steps; *step; step++)
        value = json_is_array(value) ? json_array_get(value, strtoul(*step, NULL, 10))
                                     : json_object_get(value, *step);
    ck_assert_msg(value, "nothing at %s", path);
    return value;
}

#define ASSERT_STRING(value, path, expected)                                                       \
    ck_assert_pstr_eq(json_string_value(at_path(value, path)), expected)
#define ASSERT_NUMBER(value, path, expected)                                                       \
    ck_assert_int_eq(json_integer_value(at_path(value, path)), expected)

START_TEST(json_links_threads_and_objects)
{
    g_autoptr(Finding) finding = sample_pair(FINDING_POTENTIAL_DEADLOCK);
    char *line = json_render(finding);
    ck_assert_uint_eq(occurrences(line, "\n"), 1);
    g_autoptr(json_t) root = parse(line);
    ASSERT_NUMBER(root, "schema", 1);
    ASSERT_STRING(root, "kind", "potential-deadlock");
    ASSERT_STRING(root, "cycle", "concurrent");
    ASSERT_STRING(root, "suppression", "deadlock:^post$");
    ASSERT_NUMBER(root, "location.line", 13);
    ASSERT_NUMBER(root, "threads.0.blockers.0", 1);
    ASSERT_NUMBER(root, "threads.1.object", 1);
    ASSERT_NUMBER(root, "threads.0.holds.0.object", 1);
    ASSERT_STRING(root, "objects.1.name", "ledger_lock");
    ASSERT_STRING(root, "objects.1.address", "0x5608b6c10040");
    ASSERT_STRING(root, "threads.1.created.1.function", "start_auditor");
}
END_TEST

START_TEST(json_escapes_every_ascii_control)
{
    char name[128] = "";
    for (size_t code = 1; code < sizeof name; code++)
        name[code - 1] = (char)code;
    g_autoptr(json_t) root = parse(json_finish("", json_pack("[o]", json_from_text(name)), ""));
    ASSERT_STRING(root, "0", name);
}
END_TEST

START_TEST(json_describes_a_barrier)
{
    g_autoptr(Finding) finding = sample_barrier(FINDING_DEADLOCK);
    g_autoptr(json_t) root = parse(json_render(finding));
    ASSERT_NUMBER(root, "objects.1.barrier.capacity", 3);
    ASSERT_NUMBER(root, "objects.1.barrier.missing.0", 3);
    ASSERT_STRING(root, "threads.3.activity", "exited");
}
END_TEST

START_TEST(json_keeps_the_wanted_hold_among_many)
{
    g_autoptr(Finding) finding = sample_pair(FINDING_DEADLOCK);
    for (int i = 0; i < 100000; i++)
        finding_add_hold(thread_at(finding, 0), add_object(finding, OBJECT_MUTEX, NULL),
                         MODE_EXCLUSIVE, NULL);
    g_autoptr(json_t) root = parse(json_render(finding));
    ASSERT_NUMBER(root, "threads.0.hold_count", 100001);
    ck_assert_uint_eq(json_array_size(at_path(root, "threads.0.holds")), 257);
    ASSERT_STRING(root, "threads.0.holds.0.taken.0.function", "post");
}
END_TEST

static const char *fingerprint(const Finding *finding)
{
    g_autoptr(json_t) root = parse(json_render(finding));
    return g_intern_string(json_string_value(at_path(root, "fingerprint")));
}

static void rename_object(FindingObject *object, const char *name)
{
    g_free(object->name);
    object->name = g_strdup(name);
}

START_TEST(fingerprint_survives_a_rerun_and_a_rebuild)
{
    g_autoptr(Finding) finding = sample_pair(_i);
    FindingThread *post = thread_at(finding, 0);
    rename_object(post->object, "buckets[3].lock");
    const char *before = fingerprint(finding);
    rename_object(post->object, "buckets[17].lock");
    post->tid = 7;
    post->object->address = address_of(64);
    post->stack = stack("~?;~lock;post.constprop.0@/other/bank.c:99;main@/other/bank.c:120");
    g_ptr_array_add(finding->threads, g_ptr_array_steal_index(finding->threads, 0));
    add_pool(finding, 3);
    ck_assert_str_eq(fingerprint(finding), before);
}
END_TEST

START_TEST(fingerprint_tells_bugs_apart)
{
    g_autoptr(Finding) finding = sample_pair(_i);
    const char *original = fingerprint(finding);
    rename_object(thread_at(finding, 0)->object, "other_lock");
    const char *other_lock = fingerprint(finding);
    thread_at(finding, 0)->stack = stack("retry@bank.c:70;main@bank.c:50");
    ck_assert_str_ne(other_lock, original);
    ck_assert_str_ne(fingerprint(finding), other_lock);
}
END_TEST

static const char *const SAME_PLACES[][2] = {
    {"post@bank.c:13;tail_caller@bank.c:20;main@bank.c:50", "post@bank.c:13;main@bank.c:50"},
    {"(anonymous namespace)::Bank<int>::post(long) const@a.cc:1", "Bank<int>::post@a.cc:2"},
    {"run(int)::{lambda()#2}::operator()() const@a.cc:1", "run::{lambda}::operator()@a.cc:1"},
    {"main::$_0::operator()() const@a.cc:1", "main::{lambda()#1}::operator()() const@a.cc:1"},
    {"Mutex::Lock()@m.h:1;MutexLock::MutexLock(Mutex*)@m.h:9;post()@a.cc:1", "post@a.cc:1"},
};

START_TEST(fingerprint_ignores_what_the_compiler_chose)
{
    g_autoptr(Finding) finding = sample_pair(FINDING_POTENTIAL_DEADLOCK);
    thread_at(finding, 0)->stack = stack(SAME_PLACES[_i][0]);
    const char *one = fingerprint(finding);
    thread_at(finding, 0)->stack = stack(SAME_PLACES[_i][1]);
    ck_assert_str_eq(fingerprint(finding), one);
}
END_TEST

static const char *fingerprint_with(const char *first, const char *second)
{
    g_autoptr(Finding) finding = sample_pair(FINDING_POTENTIAL_DEADLOCK);
    rename_object(thread_at(finding, 0)->object, first);
    rename_object(thread_at(finding, 1)->object, second);
    return fingerprint(finding);
}

START_TEST(fingerprint_ignores_the_way_to_a_member)
{
    const char *both = fingerprint_with("Account::mu.inner", "Account::mu.inner");
    ck_assert_str_eq(fingerprint_with("savings.mu.inner in main", "last->mu.inner"), both);
    ck_assert_str_eq(fingerprint_with(NULL, "Account::mu.inner"), both);
    ck_assert_str_ne(fingerprint_with("Account::log_mu.inner", "Account::mu.inner"), both);
}
END_TEST

static const char *const BLAMED[][2] = {
    {"~std::mutex::lock();db::Mutex::Lock();db::MutexLock::MutexLock(db::Mutex*);f;g", "f"},
    {"pthreadMutexEnter;sqlite3_mutex_enter;db_lock;f;g", "f"},
    {"~std::unique_lock<std::mutex>::unique_lock(std::mutex&);Semaphore::P();f;g", "f"},
    {"uv_cond_wait;Event::WaitFor(int) const;f;g", "f"},
    {"Mutex::Lock()", "Mutex::Lock()"},
    {"~std::lock_guard<std::mutex>::lock_guard(std::mutex&);Door::lock();f", "Door::lock()"},
    {"Mutex::Lock();Pool::acquire();f", "Pool::acquire()"},
    {"CondVar::Wait();Queue::Wait();f", "Queue::Wait()"},
    {"lock_accounts;f", "lock_accounts"},
    {"update_under_lock;f", "update_under_lock"},
    {"block;f", "block"},
    {"Clock::Clock();f", "Clock::Clock()"},
    {"wait_for_work;f", "wait_for_work"},
    {"LockTable::insert(int);f", "LockTable::insert(int)"},
    {"callback;my_lock;f", "callback"},
};

START_TEST(wrappers_are_told_from_ordinary_functions)
{
    g_autoptr(Finding) finding = sample_pair(FINDING_DEADLOCK);
    thread_at(finding, 0)->stack = stack(BLAMED[_i][0]);
    g_autoptr(json_t) root = parse(json_render(finding));
    ASSERT_STRING(root, "location.function", BLAMED[_i][1]);
}
END_TEST

static const char *const NESTERS[][2] = {
    {"visit@a.c:3;visit@a.c:5;main@a.c:9", "visit@a.c:3;main@a.c:9"},
    {"both_lock@a.c:3;main@a.c:9", "both_lock@a.c:2;main@a.c:9"},
    {"grab@a.c:1;each@a.c:3;main@a.c:9", "grab@a.c:1;each@a.c:2;main@a.c:9"},
};

START_TEST(the_function_that_nests_the_locks_is_blamed)
{
    g_autoptr(Finding) finding = sample_pair(FINDING_DEADLOCK);
    FindingThread *thread = thread_at(finding, 0);
    thread->stack = stack(NESTERS[_i][0]);
    g_array_index(thread->holds, FindingHold, 0).taken = stack(NESTERS[_i][1]);
    g_autoptr(json_t) root = parse(json_render(finding));
    ASSERT_NUMBER(root, "location.line", 3);
}
END_TEST

static json_t *sarif_document(const Finding *finding, const char *root)
{
    g_autofree char *header = sarif_header(root);
    g_autofree char *result = sarif_render(finding, root, true, NULL);
    return parse(g_strconcat(header, result, SARIF_TRAILER, NULL));
}

START_TEST(sarif_places_a_result_in_the_repository)
{
    g_autoptr(Finding) finding = sample_pair(FINDING_POTENTIAL_DEADLOCK);
    thread_at(finding, 0)->stack = stack("~lock;wrap@/srcs/vendor.h:3;post@a b/c#%\xff.c:13");
    g_autoptr(json_t) root = sarif_document(finding, "/src");
    ASSERT_STRING(root, "version", "2.1.0");
    ASSERT_STRING(root, "runs.0.originalUriBaseIds.SRCROOT.uri", "file:///src/");
    ASSERT_STRING(root, "runs.0.tool.driver.rules.1.id", "potential-deadlock");
    json_t *result = at_path(root, "runs.0.results.0");
    ASSERT_NUMBER(result, "ruleIndex", 1);
    ASSERT_STRING(result, "partialFingerprints.dlwatch/v2", fingerprint(finding));
    json_t *place = at_path(result, "locations.0.physicalLocation");
    ASSERT_STRING(place, "artifactLocation.uri", "a%20b/c%23%25%FF.c");
    ASSERT_STRING(place, "artifactLocation.uriBaseId", "SRCROOT");
    ASSERT_NUMBER(place, "region.startLine", 13);
    ASSERT_STRING(result, "stacks.0.frames.1.location.physicalLocation.artifactLocation.uri",
                  "file:///srcs/vendor.h");
    ck_assert_uint_eq(json_array_size(at_path(result, "relatedLocations")), 4);
}
END_TEST

START_TEST(sarif_always_has_a_location)
{
    static const char uri[] = "runs.0.results.0.locations.0.physicalLocation.artifactLocation.uri";
    static const Frame anonymous = {.offset = 1};
    g_autoptr(Finding) finding = sample_pair(FINDING_DEADLOCK);
    thread_at(finding, 0)->stack = &(Trace){&anonymous, 1};
    g_autoptr(json_t) with_another_stack = sarif_document(finding, "/src");
    ASSERT_STRING(with_another_stack, uri, "audit.c");
    g_autoptr(Finding) threadless = sample(FINDING_TIMEOUT);
    g_autoptr(json_t) with_none = sarif_document(threadless, "/src");
    ASSERT_STRING(with_none, uri, "bank");
}
END_TEST

START_TEST(sarif_sees_through_a_symlinked_root)
{
    ck_assert_int_eq(symlink(".", scratch("link")), 0);
    g_autoptr(Finding) finding = sample_pair(FINDING_DEADLOCK);
    g_autofree char *place = g_strdup_printf("post@%s:1", scratch_file("a.c", "x", -1));
    thread_at(finding, 0)->stack = stack(place);
    g_autoptr(json_t) root = sarif_document(finding, scratch("link"));
    ASSERT_STRING(root, "runs.0.results.0.locations.0.physicalLocation.artifactLocation.uri",
                  "a.c");
}
END_TEST

START_TEST(hostile_strings_stay_text)
{
    g_autoptr(Finding) finding = sample_hostile(_i);
    g_autofree char *valid = g_utf8_make_valid(HOSTILE, -1);
    g_autoptr(json_t) root = parse(json_render(finding));
    ASSERT_STRING(root, "threads.0.name", valid);
    g_autoptr(json_t) sarif = sarif_document(finding, "/src");
    ASSERT_STRING(sarif, "runs.0.results.0.locations.0.logicalLocations.0.fullyQualifiedName",
                  valid);

    g_autofree char *graph = dot_render(finding, 0, false);
    ASSERT_HAS(graph, "\\\"a\\\\\\\"\\\\\\\\\\\\n\\\\x1b[2J\\\\u009b\\\\u202e\\\\xff&amp;lt;\\\"");
    ck_assert_uint_eq(occurrences(graph, "\n"), 3 + occurrences(graph, "];\n"));
}
END_TEST

START_TEST(dot_draws_the_cycle_and_bounds_a_huge_one)
{
    g_autoptr(Finding) pair = sample_pair(FINDING_DEADLOCK);
    g_autofree char *graph = dot_render(pair, 3, false);
    ASSERT_HAS(graph, "f3_2 [label=\"audit_lock\\nmutex\"");
    ASSERT_HAS(graph, "f3_0 -> f3_2 [label=\"waits for\"");
    ASSERT_HAS(graph, "f3_2 -> f3_1 [label=\"held by\"");
    ck_assert_uint_eq(occurrences(graph, " -> "), 4);

    g_autoptr(Finding) ring = sample_ring(5000);
    g_autofree char *large = dot_render(ring, 0, false);
    ck_assert_uint_le(occurrences(large, "\n"), 300);
    ASSERT_HAS(large, "4936 more threads");
}
END_TEST

int main(void)
{
    TCase *tests = tcase_create("formats");
    tcase_add_test(tests, json_links_threads_and_objects);
    tcase_add_test(tests, json_escapes_every_ascii_control);
    tcase_add_test(tests, json_describes_a_barrier);
    tcase_add_test(tests, json_keeps_the_wanted_hold_among_many);
    tcase_add_loop_test(tests, fingerprint_survives_a_rerun_and_a_rebuild, 0, 2);
    tcase_add_loop_test(tests, fingerprint_tells_bugs_apart, 0, 2);
    tcase_add_loop_test(tests, fingerprint_ignores_what_the_compiler_chose, 0,
                        G_N_ELEMENTS(SAME_PLACES));
    tcase_add_test(tests, fingerprint_ignores_the_way_to_a_member);
    tcase_add_loop_test(tests, wrappers_are_told_from_ordinary_functions, 0, G_N_ELEMENTS(BLAMED));
    tcase_add_loop_test(tests, the_function_that_nests_the_locks_is_blamed, 0,
                        G_N_ELEMENTS(NESTERS));
    tcase_add_test(tests, sarif_always_has_a_location);
    tcase_add_test(tests, sarif_places_a_result_in_the_repository);
    tcase_add_test(tests, sarif_sees_through_a_symlinked_root);
    tcase_add_loop_test(tests, hostile_strings_stay_text, 0, FINDING_SNAPSHOT);
    tcase_add_test(tests, dot_draws_the_cycle_and_bounds_a_huge_one);
    return run_tests("report formats", tests);
}
