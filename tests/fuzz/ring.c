/* A script of what threads write into the recorder's memory, sense or not. It is drained into a
 * session's history and lock-order graph, and the predictions are reported. */
#include "breakpoints/probes_state.h"
#include "checkers/checkers.h"
#include "runtimes/glibc_types.h"
#include "tests/fuzz/checked_report.h"
#include "tests/fuzz/fake_target.h"
#include "tests/fuzz/targets.h"

enum { HEARD, COMPLAINED, PREDICTED, ALL_OUTCOMES };
enum { THREADS = 4, LOCKS = 6, STACKS = 4 };

/* A record as it is put into the ring. */
typedef struct {
    unsigned type;
    Op op;
    uint64_t depth;
    uint32_t count;
    uint64_t words[MOST_RECORD_WORDS];
} Record;

static Outcomes outcomes;
static Run fuzzed;
static Checkers *checkers;

/* Everything that knows the recorder's memory is from here to scribble(). */

static Probes *probes_without_patches(AddressSpace *memory)
{
    Channel *channel =
        channel_new(&(Injector){.layout = memory->layout}, &(ExecMappings){0}, &(Roots){0}, memory);
    return g_memdup2(&(Probes){.channel = channel, .map = site_map_new(0)}, sizeof(Probes));
}

static void put_word(const ThreadProbes *track, uint64_t word)
{
    uint64_t *ring = arena_at(track->channel->arena, track->ring);
    ring[track_state(track)->head++ % (track->ring.size / sizeof *ring)] = word;
}

static void put_event(const ThreadProbes *track, const Record *event)
{
    put_word(track, ++track->channel->arena->header->sequence);
    put_word(track, (uint64_t)event->op << 32 | event->count << 8 | event->type);
    put_word(track, event->depth);
    for (uint32_t i = 0; i < event->count; i++)
        put_word(track, event->words[i]);
}

static void drain(const ThreadProbes *track)
{
    Arena *arena = track->channel->arena;
    reader_drain(arena);
    size_t count;
    track_holds(track, &count);
    g_assert_cmpuint(count, <, track->holds.size / sizeof(HoldEntry));
    g_assert_cmpuint(track->tail, ==, track_state(track)->head);
}

static void put_hold(const ThreadProbes *track, size_t depth, HoldEntry hold)
{
    size_t count;
    track_holds(track, &count)[depth] = hold;
    track_state(track)->top =
        (HoldEntry *)address_add(track->holds_address, (depth + 1) * sizeof hold);
}

static void scribble(const ThreadProbes *track, Input *input)
{
    const unsigned place = input_below(input, 4);
    const uint64_t word = fake_word(input);
    if (place == 0)
        track_state(track)->head += word;
    else if (place == 1)
        track_state(track)->top = (HoldEntry *)(uintptr_t)word;
    else if (place == 2)
        track->channel->arena->header->sequence = word;
    else
        put_word(track, word);
}

static News hear_event(void *context G_GNUC_UNUSED, Thread *thread, const Event *event)
{
    g_assert_true(event->type <= EVENT_RELEASE);
    outcomes |= OUTCOME(HEARD);
    return checkers_on_event(checkers, thread, event);
}

static void hear_complaint(void *context G_GNUC_UNUSED, AddressSpace *space, const char *what)
{
    outcomes |= OUTCOME(COMPLAINED);
    space_remark_blind(space, fuzzed.report, what);
}

static void on_thread_end(void *context G_GNUC_UNUSED, Thread *thread)
{
    checkers_on_thread_end(checkers, thread);
}

static void on_process_end(void *context G_GNUC_UNUSED, Process *process)
{
    checkers_on_process_end(checkers, process);
}

static bool is_garbage(Input *input)
{
    return input_below(input, 32) == 31;
}

/* Few values, so that events speak of the same things. */
static uint64_t one_of(Input *input, unsigned count)
{
    static const uint64_t extremes[] = {INT32_MAX, UINT32_MAX, INT64_MAX, 1ULL << 63, UINT64_MAX};
    if (!is_garbage(input))
        return input_below(input, count);
    return input_below(input, 2) ? INPUT_PICK(input, extremes) : input_number(input, 8);
}

static uint64_t read_lock(Input *input)
{
    const uint64_t number = one_of(input, LOCKS);
    return (number == 0 ? FAKE_SHARED : FAKE_DATA) + 64 * number;
}

static Op read_op(Input *input)
{
    static const Op usual[] = {
        OP(ACTION_LOCK, GLIBC_MUTEX_NUMBER, MODE_EXCLUSIVE, MANNER_BLOCKING),
        OP(ACTION_LOCK, GLIBC_MUTEX_NUMBER, MODE_EXCLUSIVE, MANNER_TRY),
        OP(ACTION_LOCK, GLIBC_RWLOCK_NUMBER, MODE_READ, MANNER_BLOCKING) | OP_WRITER_FIRST,
        OP(ACTION_LOCK, GLIBC_RWLOCK_NUMBER, MODE_WRITE, MANNER_BLOCKING),
        OP(ACTION_LOCK, GLIBC_SPINLOCK_NUMBER, MODE_EXCLUSIVE, MANNER_BLOCKING) | OP_UNTAGGED,
    };
    const Op op = input_below(input, 2) ? usual[0] : INPUT_PICK(input, usual);
    /* With one field wrong, it can still become part of a cycle. */
    const unsigned damage = is_garbage(input) ? input_below(input, 256) : 0;
    return op ^ (damage % 16) << damage / 16 * 2;
}

static Record read_event(Input *input, unsigned type)
{
    Record event = {.type = type, .op = read_op(input), .count = 4};
    event.depth = one_of(input, 3);
    const bool names_lock = type != RECORD_STACK && type != EVENT_CREATE && type != EVENT_JOIN;
    event.words[0] = names_lock ? read_lock(input) : 1 + one_of(input, STACKS);
    for (uint32_t i = 1; i < event.count; i++)
        event.words[i] = type == RECORD_STACK
                             ? fake_code_address(input)
                             : one_of(input, i == 1 && type != EVENT_BARRIER ? 1 : STACKS + 1);
    if (is_garbage(input))
        event.count = input_below(input, G_N_ELEMENTS(event.words) + 1);
    return event;
}

static void act(Thread **slot, Input *input)
{
    enum { DRAIN = RECORD_STACK + 1, SCRIBBLE, HOLD, EXIT, ACTIONS };
    const ThreadProbes *track = (*slot)->probes;
    const unsigned action = input_below(input, 2 * ACTIONS);
    if (action == DRAIN) {
        drain(track);
    } else if (action == SCRIBBLE) {
        scribble(track, input);
    } else if (action == HOLD) {
        const Record held = read_event(input, EVENT_HOLD);
        put_hold(
            track, held.depth % 4,
            (HoldEntry){.lock = address_of(held.words[0]), .tag = held.words[1], .op = held.op});
    } else if (action == EXIT) {
        thread_end(g_steal_pointer(slot), "worker");
    } else {
        const Record event = read_event(input, action < RECORD_STACK + 1 ? action : EVENT_REQUEST);
        put_event(track, &event);
    }
}

static void play(Process *process, Input *input)
{
    Thread *threads[THREADS] = {0};
    for (pid_t next_tid = FAKE_PID; input->left > 0;) {
        const unsigned index = input_below(input, THREADS);
        if (!threads[index]) {
            const Thread *creator = threads[input_below(input, THREADS)];
            threads[index] = thread_new(process, next_tid++, creator ? creator->history : NULL);
            thread_record(threads[index],
                          (NewThread){address_of(index + 1), .local_tid = threads[index]->tid});
        }
        act(&threads[index], input);
    }
    for (size_t i = 0; i < THREADS; i++)
        if (threads[i])
            drain(threads[i]->probes);
}

static Outcomes run(Input *input)
{
    static const uint8_t data[FAKE_DATA_SIZE];
    static const ProbeHandlers handlers = {hear_event, .on_blind = hear_complaint};
    outcomes = 0;
    const Options options = {.cycles = input_below(input, 2) ? CYCLES_ALL : CYCLES_UNGUARDED};
    CheckedReport checked = checked_report_open(false, false);
    g_autoptr(Target) target = fake_target_new(data, "/lib/libc.so.6");
    History *history =
        history_new(&(HistorySettings){options.cycles, .release_space = space_unref});
    fuzzed = (Run){&options, checked.report, history,
                   tree_new(history, (TreeListener){on_thread_end, on_process_end, NULL}),
                   .outcome = outcome_new(&options)};
    checkers = checkers_start(&fuzzed);
    AddressSpace *space = space_new(FAKE_PID, target);
    space->core = &(Core){0}; /* so that nothing takes it for a live process */
    Process *process = process_new(fuzzed.tree, FAKE_PID, 0, space);
    space->probes = probes_without_patches(space);
    space->probes->channel->handlers = &handlers;
    space->history = history_start_space(history, space, space->layout, NULL, 0);
    play(process, input);
    checkers_finish(checkers);
    tree_free(fuzzed.tree);
    checkers_free(checkers);
    history_free(history);
    outcome_free(fuzzed.outcome);
    return outcomes | (checked_report_close(&checked) ? OUTCOME(PREDICTED) : 0);
}

static void add_seeds(GPtrArray *seeds)
{
    seed_noise(seeds, 40, 1500);
}

const FuzzTarget fuzz_ring = {
    .name = "ring",
    .run = run,
    .add_seeds = add_seeds,
    .expected = OUTCOME(ALL_OUTCOMES) - 1,
    .rounds = 2000,
};
