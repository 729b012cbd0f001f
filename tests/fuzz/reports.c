/* Names, then the shape of a finding that uses them wherever a target chooses the text. */
#include "report/suppressions.h"
#include "tests/fuzz/checked_report.h"
#include "tests/fuzz/targets.h"

#include <string.h>

enum { NAMES = 6, TRACES = 4, FRAMES = 6, OBJECTS = 4, MOST_THREADS = 12, PID = 100 };

typedef struct {
    Input *input;
    const char *names[NAMES];
    const char *source; /* the path of a file whose first line is a name */
    Frame frames[TRACES][FRAMES];
    Trace traces[TRACES];
    Finding *finding;
} Maker;

static unsigned below(const Maker *maker, unsigned limit)
{
    return input_below(maker->input, limit);
}

static const char *name(const Maker *maker)
{
    return INPUT_PICK(maker->input, maker->names);
}

static const char *name_or_null(const Maker *maker)
{
    return below(maker, 4) ? name(maker) : NULL;
}

static const Trace *trace_or_null(const Maker *maker)
{
    return below(maker, 4) ? &INPUT_PICK(maker->input, maker->traces) : NULL;
}

static void *any_of(const Maker *maker, const GPtrArray *array)
{
    return array->pdata[below(maker, array->len)];
}

static void make_traces(Maker *maker)
{
    for (size_t i = 0; i < TRACES; i++) {
        maker->traces[i] = (Trace){maker->frames[i], below(maker, FRAMES + 1)};
        for (size_t depth = 0; depth < maker->traces[i].count; depth++) {
            Frame *frame = &maker->frames[i][depth];
            frame->function = name_or_null(maker);
            frame->file = below(maker, 4) ? name_or_null(maker) : maker->source;
            frame->module = name_or_null(maker);
            frame->line = (int)below(maker, 3);
            frame->inlined = below(maker, 4) == 1;
            frame->library = below(maker, 4) == 1;
        }
    }
}

static void add_object(const Maker *maker, ObjectKind kind)
{
    const bool in_memory = kind < OBJECT_THREAD || kind == OBJECT_VARIABLE;
    const Address address = in_memory ? address_of(4096 + 64 * maker->finding->objects->len) : NULL;
    FindingObject *object = finding_add_object(maker->finding, kind, PID, address);
    object->name = g_strdup(name_or_null(maker));
    object->variety = name_or_null(maker);
    object->first_taken = trace_or_null(maker);
    if (kind == OBJECT_BARRIER) {
        object->barrier.capacity = below(maker, 8);
        object->barrier.arrived = below(maker, object->barrier.capacity + 1);
        object->barrier.round = below(maker, 3);
    }
}

static void add_thread(const Maker *maker)
{
    Finding *finding = maker->finding;
    const pid_t pid = below(maker, 8) == 1 ? PID - 1 : PID;
    FindingThread *thread =
        finding_add_thread(finding, pid, PID + (pid_t)finding->threads->len, name_or_null(maker));
    thread->mode = below(maker, MODE_WRITE + 1);
    thread->stack = trace_or_null(maker);
    thread->created = trace_or_null(maker);
    for (unsigned holds = below(maker, 3); holds > 0; holds--) {
        FindingObject *held = any_of(maker, finding->objects);
        finding_add_hold(thread, held, thread->mode, trace_or_null(maker));
    }
}

static void link_wait(const Maker *maker, FindingThread *thread)
{
    const Finding *finding = maker->finding;
    thread->role = thread == finding->threads->pdata[0] ? ROLE_CAUSE : below(maker, 3);
    thread->activity = below(maker, 2) ? ACTIVITY_WAITING : below(maker, ACTIVITY_OUTSIDE + 1);
    thread->timed = below(maker, 4) == 1;
    thread->waited_ms = 700L * below(maker, 256);
    if (thread->activity == ACTIVITY_IN_CALL || thread->activity == ACTIVITY_POLLING)
        thread->call = g_strdup(name(maker));
    if (thread->activity != ACTIVITY_WAITING)
        return;
    thread->object = any_of(maker, finding->objects);
    thread->blockers_hold = below(maker, 4);
    for (unsigned count = below(maker, 3); count > 0; count--)
        g_ptr_array_add(thread->blockers, any_of(maker, finding->threads));
    if (thread->object->kind == OBJECT_BARRIER)
        g_ptr_array_add(thread->object->barrier.missing, any_of(maker, finding->threads));
}

static void link_request(const Maker *maker, FindingThread *thread, FindingThread *next)
{
    thread->activity = ACTIVITY_REQUESTED;
    thread->object = any_of(maker, maker->finding->objects);
    g_ptr_array_add(thread->blockers, next);
    if ((thread->blockers_hold = below(maker, 4)))
        finding_add_hold(next, thread->object, next->mode, trace_or_null(maker));
}

static void make_finding(Maker *maker)
{
    const FindingKind kind = below(maker, FINDING_SNAPSHOT + 1);
    const bool race = kind == FINDING_DATA_RACE, predicted = kind == FINDING_POTENTIAL_DEADLOCK;
    Finding *finding = maker->finding = finding_new(kind, PID);
    for (pid_t pid = PID - 1; pid <= PID; pid++) {
        const char *program = name(maker);
        finding_add_process(finding, pid, pid - 1, program, name(maker));
    }
    for (int i = 0; i < OBJECTS; i++)
        add_object(maker, race && i == 0 ? OBJECT_VARIABLE : 1 + below(maker, OBJECT_FILE_LOCK));
    for (unsigned count = race ? 2 : 1 + below(maker, MOST_THREADS); count > 0; count--)
        add_thread(maker);
    const GPtrArray *threads = finding->threads;
    EACH_POINTER (FindingThread, thread, threads) {
        if (race) {
            thread->activity = ACTIVITY_ACCESSED;
            thread->object = finding->objects->pdata[0];
        } else if (predicted) {
            link_request(maker, thread, threads->pdata[(thread_index + 1) % threads->len]);
        } else {
            link_wait(maker, thread);
        }
    }
    finding->count = below(maker, 3);
    finding->elapsed_ms = 700L * below(maker, 256);
    finding->cycle = predicted ? below(maker, CYCLE_ORDERED + 1) : CYCLE_CONCURRENT;
    finding->gate = finding->cycle == CYCLE_GATED ? any_of(maker, finding->objects) : NULL;
    finding_add_note(finding, trace_or_null(maker), "%s", maker->names[0]);
}

/* Pasted into a file, the rule that a report offers must hide that finding. */
static void check_offered_rule(const Finding *finding)
{
    g_autoptr(FindingView) view = view_new(finding, false);
    g_autofree char *rule = suppression_for(view);
    if (!rule)
        return;
    g_auto(MemoryFile) file = memory_file_new(rule, strlen(rule));
    g_autoptr(GArray) rules = suppressions_new();
    g_assert_null(suppressions_read(rules, file.path));
    if (!suppressions_match(rules, finding))
        g_error("the offered rule \"%s\" does not hide its finding", rule);
}

static Outcomes run(Input *input)
{
    Maker maker = {.input = input};
    for (size_t i = 0; i < NAMES; i++)
        maker.names[i] = input_text(input);
    g_auto(MemoryFile) source = memory_file_new(maker.names[0], strlen(maker.names[0]));
    maker.source = source.path;
    const unsigned style = below(&maker, 4);
    make_traces(&maker);
    make_finding(&maker);
    g_autoptr(Finding) finding = maker.finding;
    CheckedReport checked = checked_report_open(style & 1, style & 2);
    report_finding(checked.report, finding);
    report_remark(checked.report, REMARK_BLIND, "%s", name(&maker));
    g_assert_cmpuint(checked_report_close(&checked), ==, finding->kind != FINDING_SNAPSHOT);
    check_offered_rule(finding);
    return OUTCOME(finding->kind);
}

static void add_seeds(GPtrArray *seeds)
{
    static const char names[] =
        "a\"\\\n\033[2J\xc2\x9b\xe2\x80\xae\xff&lt;{0}\0take_gil\0/usr/lib/\xe6\xbc\xa2 "
        "e\xcc\x81.c\0"
        "bank::Ledger<std::map<int, std::vector<long> > >::post(long)::{lambda(int)#1}::"
        "operator()(int) const [clone .cold]\0"
        "<core::Pool<T> as core::Drop>::drop::h0123456789abcdef\0"
        "(anonymous namespace)::operator<< <char>(std::ostream&, char const (&)[3])[abi:cxx11]";
    g_autoptr(GPtrArray) shapes = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    seed_noise(shapes, 40, 400);
    EACH_POINTER (GBytes, shape, shapes) {
        GString *seed = g_string_new_len(names, sizeof names);
        g_string_append_len(seed, g_bytes_get_data(shape, NULL), (gssize)g_bytes_get_size(shape));
        g_ptr_array_add(seeds, g_string_free_to_bytes(seed));
    }
}

const FuzzTarget fuzz_reports = {
    .name = "reports",
    .run = run,
    .add_seeds = add_seeds,
    .expected = OUTCOME(FINDING_SNAPSHOT + 1) - 1,
    .rounds = 2000,
};
