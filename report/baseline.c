/* An entry matches by its stored fingerprint, or by the one that its stacks give today. Computing
 * that is slow, so it is done only for entries that mention the names in a finding of this run. */
#include "report/baseline.h"

#include "base/hash.h"
#include "report/baseline_file.h"
#include "report/function_name.h"
#include "report/stored_finding.h"

typedef struct Record {
    const BaselineFile *file;
    const BaselineEntry *entry;
    struct Record *next_alike; /* with the same stored fingerprint */
    const struct Bug *bug;     /* the one that it counts for, once it has been parsed or matched */
    unsigned parses;
} Record;

/* What is known about one of today's fingerprints. */
typedef struct Bug {
    GHashTable *stored_places, *seen_places;
    bool has_records, has_any_places; /* the second: a record gives no places to go by */
    bool was_seen;
} Bug;

struct Baseline {
    GPtrArray *files;
    GArray *records;
    GHashTable *by_stored_fingerprint; /* -> the first Record */
    GHashTable *bugs;                  /* a fingerprint -> Bug */
};

static void free_bug(void *data)
{
    Bug *bug = data;
    g_hash_table_unref(bug->stored_places);
    g_hash_table_unref(bug->seen_places);
    g_free(bug);
}

static Bug *bug_for(Baseline *baseline, const char *fingerprint)
{
    Bug *bug = g_hash_table_lookup(baseline->bugs, fingerprint);
    if (!bug) {
        bug = g_new(Bug, 1);
        *bug = (Bug){g_hash_table_new(NULL, NULL), .seen_places = g_hash_table_new(NULL, NULL)};
        g_hash_table_insert(baseline->bugs, g_strdup(fingerprint), bug);
    }
    return bug;
}

Error *baseline_open(const char *const *paths, Baseline **baseline)
{
    Baseline *opened = *baseline = g_new(Baseline, 1);
    *opened = (Baseline){g_ptr_array_new_with_free_func((GDestroyNotify)baseline_file_free),
                         g_array_new(false, false, sizeof(Record)),
                         g_hash_table_new(g_str_hash, g_str_equal),
                         g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_bug)};
    for (; *paths; paths++) {
        BaselineFile *file;
        Error *error = baseline_file_read(*paths, &file);
        g_ptr_array_add(opened->files, file);
        if (error)
            return error;
        EACH (const BaselineEntry, entry, file->entries)
            g_array_append_vals(opened->records, &(Record){file, .entry = entry}, 1);
    }
    for (guint i = opened->records->len; i-- > 0;) {
        Record *record = &g_array_index(opened->records, Record, i);
        char *stored = (char *)record->entry->fingerprint;
        if (!*stored)
            continue;
        record->next_alike = g_hash_table_lookup(opened->by_stored_fingerprint, stored);
        g_hash_table_insert(opened->by_stored_fingerprint, stored, record);
    }
    return NULL;
}

void baseline_free(Baseline *baseline)
{
    g_hash_table_unref(baseline->bugs);
    g_hash_table_unref(baseline->by_stored_fingerprint);
    g_array_unref(baseline->records);
    g_ptr_array_unref(baseline->files);
    g_free(baseline);
}

size_t baseline_size(const Baseline *baseline)
{
    return baseline->records->len;
}

/* A place is a line that requests a lock. One helper may take every unnamed lock of a program, so
 * for those, each set of callers is a place too. Races and stalls have none, as they vary by run.
 */
static void add_places(GHashTable *places, const FindingView *view)
{
    if (view->finding->kind != FINDING_POTENTIAL_DEADLOCK)
        return;
    guint callers = 0;
    g_autoptr(GHashTable) distinct = g_hash_table_new(g_str_hash, g_str_equal);
    EACH_POINTER (const FindingThread, thread, view->key_threads) {
        const Frame *site = fingerprint_site(view, thread->stack);
        const Frame *caller = fingerprint_caller(view, thread->stack);
        if (site && site->line > 0)
            g_hash_table_add(places, GINT_TO_POINTER(site->line));
        if (caller && caller->function && g_hash_table_add(distinct, (void *)caller->function))
            callers += (guint)hash_pair(g_str_hash(caller->function), 0);
    }
    if (!fingerprint_names_an_object(view))
        g_hash_table_add(places, GUINT_TO_POINTER(callers));
}

static void add_record(Bug *bug, Record *record, const FindingView *view)
{
    record->bug = bug;
    bug->has_records = true;
    bug->has_any_places |= !view;
    if (view)
        add_places(bug->stored_places, view);
}

static bool is_wrapper_in(const FindingView *view, const char *function)
{
    g_autofree char *name = function_stable(function);
    EACH_POINTER (const Frame, wrapper, view->wrapper_lines) {
        g_autofree char *other = wrapper->function ? function_stable(wrapper->function) : NULL;
        if (g_strcmp0(name, other) == 0)
            return true;
    }
    return false;
}

/* The first release stored three frames for a held lock, too few to show a deep lock wrapper. */
static void adopt_wrappers(FindingView *stored, const FindingView *live)
{
    EACH_POINTER (const FindingThread, thread, stored->key_threads) {
        for (size_t i = 0; thread->stack && i < thread->stack->count; i++) {
            const Frame *frame = &thread->stack->frames[i];
            if (frame->library)
                continue;
            if (!frame->function || !is_wrapper_in(live, frame->function))
                break;
            g_ptr_array_add(stored->wrapper_lines, (void *)frame);
        }
    }
}

/* `matched` is the bug that has its stored fingerprint, if that is why it is wanted. */
static void parse(Baseline *baseline, Record *record, const FindingView *live, Bug *matched)
{
    g_auto(StoredFinding) stored =
        stored_finding_new(baseline_file_load(record->file, record->entry));
    g_autoptr(FindingView) view = stored.finding ? view_new(stored.finding, false) : NULL;
    if (view && record->entry->is_outdated)
        adopt_wrappers(view, live);
    record->parses++;
    const char *fingerprint = view ? fingerprint_of(view) : record->entry->fingerprint;
    add_record(matched ?: bug_for(baseline, fingerprint), record, view);
}

static bool allows(const Bug *bug, guint places)
{
    return bug->has_records &&
           (bug->has_any_places || places <= g_hash_table_size(bug->stored_places));
}

static WordFilter words_of(FindingView *view)
{
    WordFilter words = {0};
    g_autoptr(GPtrArray) names = fingerprint_names(view);
    EACH_POINTER (const char, name, names) {
        g_autofree char *escaped = g_strescape(name, NULL);
        if (g_str_equal(name, escaped)) /* or else JSON spells it differently */
            word_filter_add(&words, name, strlen(name));
    }
    return words;
}

/* An outdated record may come out differently beside another finding's wrappers. */
static bool is_worth_parsing(const Record *record, bool is_known_already)
{
    enum { MOST_PARSES = 4 };
    if (!record->entry->is_outdated)
        return !record->bug && !is_known_already;
    return !record->bug || (!record->bug->was_seen && record->parses < MOST_PARSES);
}

static void find_records(Baseline *baseline, FindingView *view, const char *fingerprint,
                         guint places)
{
    Bug *bug = bug_for(baseline, fingerprint);
    for (Record *record = g_hash_table_lookup(baseline->by_stored_fingerprint, fingerprint); record;
         record = record->next_alike) {
        if (!allows(bug, places))
            parse(baseline, record, view, bug);
        record->bug = bug;
    }
    const WordFilter words = words_of(view);
    EACH (Record, record, baseline->records)
        if (record->entry->has_stacks && is_worth_parsing(record, allows(bug, places)) &&
            word_filter_may_include(&record->entry->words, &words))
            parse(baseline, record, view, NULL);
}

static void add_to_set(gpointer key, gpointer value G_GNUC_UNUSED, gpointer set)
{
    g_hash_table_add(set, key);
}

/* Two bugs in one function, on locks with the same names or none, share a fingerprint. Lines move,
 * but a second bug adds to their number. */
Novelty baseline_judge(Baseline *baseline, const Finding *finding)
{
    if (!baseline_can_hide(finding->kind))
        return NOVELTY_NEW;
    g_autoptr(FindingView) view = view_new(finding, false);
    const char *fingerprint = fingerprint_of(view);
    Bug *bug = bug_for(baseline, fingerprint);
    g_autoptr(GHashTable) places = g_hash_table_new(NULL, NULL);
    g_hash_table_foreach(bug->seen_places, add_to_set, places);
    add_places(places, view);
    bug->was_seen = true;
    find_records(baseline, view, fingerprint, g_hash_table_size(places));
    if (!allows(bug, g_hash_table_size(places)))
        return bug->has_records ? NOVELTY_ONE_TOO_MANY : NOVELTY_NEW;
    add_places(bug->seen_places, view);
    return NOVELTY_KNOWN;
}

size_t baseline_visit_unseen(const Baseline *baseline, UnseenVisitor *visit, void *context)
{
    g_autofree bool *repeats = g_new0(bool, baseline->records->len);
    const Record *first = (const void *)baseline->records->data;
    size_t count = 0;
    EACH (const Record, record, baseline->records) {
        const bool is_settled = repeats[record_index] || (record->bug && record->bug->was_seen);
        if (!is_settled) {
            count++;
            visit(context, record->file->path, record->entry->line);
        }
        if (record->next_alike)
            repeats[record->next_alike - first] = true;
    }
    return count;
}
