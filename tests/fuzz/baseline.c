/* A baseline file. The scanner must agree with jansson, and any entry must be safe to match. */
#include "report/baseline.h"
#include "report/baseline_file.h"
#include "report/json.h"
#include "report/json_scan.h"
#include "report/stored_finding.h"
#include "tests/fuzz/memory_file.h"
#include "tests/fuzz/targets.h"

enum { REFUSED, NEW, KNOWN, REBUILT, ALL_OUTCOMES };

static Finding *inversion(FindingKind kind)
{
    static const Frame frames[][2] = {
        {{"post", "/src/a.c", .line = 3}, {"main", "/src/a.c", .line = 20}},
        {{"audit", "/src/a.c", .line = 9}, {"main", "/src/a.c", .line = 21}}};
    static const Trace traces[] = {{frames[0], 2}, {frames[1], 2}};
    Finding *finding = finding_new(kind, 1);
    for (int i = 0; i < 2; i++) {
        FindingThread *thread = finding_add_thread(finding, 1, 1 + i, NULL);
        thread->activity = kind == FINDING_STALL ? ACTIVITY_WAITING : ACTIVITY_REQUESTED;
        thread->stack = &traces[i];
        thread->object = finding_add_object(finding, OBJECT_MUTEX, 1, address_of(64 + 64UL * i));
        thread->object->name = g_strdup(i ? "ledger" : "Log::mu");
    }
    EACH_POINTER (FindingThread, thread, finding->threads) {
        FindingThread *other = finding->threads->pdata[1 - thread_index];
        g_ptr_array_add(thread->blockers, other);
        finding_add_hold(other, thread->object, MODE_EXCLUSIVE, other->stack);
    }
    return finding;
}

static void ignore_member(void *context G_GNUC_UNUSED, unsigned depth G_GNUC_UNUSED,
                          Span key G_GNUC_UNUSED, Span value G_GNUC_UNUSED)
{
}

/* jansson also refuses text for what it means, and allows deeper nesting. */
static void compare_with_jansson(const Input *input)
{
    enum { SHALLOW = 60 };
    g_autofree char *text = g_malloc0(input->left + JSON_SCAN_PADDING);
    size_t brackets = 0;
    for (size_t i = 0; i < input->left; i++) {
        text[i] = (char)input->next[i];
        brackets += text[i] == '[' || text[i] == '{';
    }
    if (*text != '{' || brackets > SHALLOW || !g_str_is_ascii(text) || strstr(text, "\\u"))
        return;
    json_error_t error;
    json_auto_t *value = json_loads(text, JSON_DISABLE_EOF_CHECK, &error);
    const char *end = json_scan(text, ignore_member, NULL);
    if (value)
        g_assert_true(end == text + error.position);
    else
        g_assert_true(!end || json_error_code(&error) == json_error_numeric_overflow);
}

static Outcomes rebuild_each(const char *path)
{
    g_autoptr(BaselineFile) file = NULL;
    g_assert_null(baseline_file_read(path, &file));
    Outcomes outcomes = 0;
    EACH (const BaselineEntry, entry, file->entries) {
        g_auto(StoredFinding) stored = stored_finding_new(baseline_file_load(file, entry));
        if (!stored.finding)
            continue;
        g_autoptr(FindingView) view = view_new(stored.finding, false);
        g_assert_cmpuint(strlen(fingerprint_of(view)), ==, FINGERPRINT_DIGITS);
        outcomes = OUTCOME(REBUILT);
    }
    return outcomes;
}

static void check_place(void *expected, const char *path, unsigned line)
{
    g_assert_true(g_str_equal(path, expected) && line > 0);
}

static Outcomes run(Input *input)
{
    compare_with_jansson(input);
    g_auto(MemoryFile) file = memory_file_new(input->next, input->left);
    g_autoptr(Baseline) baseline = NULL;
    g_autoptr(Error) error = baseline_open((const char *[]){file.path, NULL}, &baseline);
    if (error) {
        g_assert_true(g_str_has_prefix(error->cause, file.path) && error->remedy);
        return OUTCOME(REFUSED);
    }
    g_autoptr(Finding) finding = inversion(FINDING_POTENTIAL_DEADLOCK);
    const Novelty novelty = baseline_judge(baseline, finding);
    g_assert_cmpint(baseline_judge(baseline, finding), ==, novelty);
    g_assert_cmpuint(baseline_visit_unseen(baseline, check_place, file.path), <=,
                     baseline_size(baseline) - (novelty == NOVELTY_KNOWN));
    return OUTCOME(novelty == NOVELTY_KNOWN ? KNOWN : NEW) | rebuild_each(file.path);
}

static void add_seeds(GPtrArray *seeds)
{
    static const FindingKind kinds[] = {FINDING_POTENTIAL_DEADLOCK, FINDING_STALL};
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        g_autoptr(Finding) finding = inversion(kinds[i]);
        g_autofree char *line = json_render(finding);
        /* Without the time and the host, the seeds are the same on every run. */
        json_t *value = json_loads(line, 0, NULL);
        json_object_del(value, "time");
        json_object_del(value, "host");
        json_object_del(value, "fingerprint_version");
        json_object_del(value, "fingerprint");
        char *seed = json_finish("", value, "\n");
        g_ptr_array_add(seeds, g_bytes_new_take(seed, strlen(seed)));
    }
    SEED_TEXT(seeds, "\xef\xbb\xbf# old\r\n0123456789abcdef0123456789ABCDEF\r\n\r\n"
                     "{\"fingerprint\": \"0123456789abcdef0123456789abcdef\"}");
    SEED_TEXT(seeds, "{\"kind\":\"contention\",\"a\":[-1.5e+3,0,true,{},{\"b\":\"\\n}\"},{}]}\n");
}

const FuzzTarget fuzz_baseline = {
    .name = "baseline",
    .run = run,
    .add_seeds = add_seeds,
    .expected = OUTCOME(ALL_OUTCOMES) - 1,
    .rounds = 5000,
};
