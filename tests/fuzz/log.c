/* A script of what threads write into the recorder's memory, sense or not. It is drained into a
 * session's history and lock-order graph, and the predictions are reported. */
#include "breakpoints/probes_state.h"
#include "runtimes/glibc_types.h"
#include "supervisor/queries.h"
#include "tests/fuzz/checked_report.h"
#include "tests/fuzz/fake_target.h"
#include "tests/fuzz/targets.h"

enum { HEARD, COMPLAINED, PREDICTED, ALL_OUTCOMES };
enum { THREADS = 4, LOCKS = 6, STACKS = 4 };

/* A record as it is put into a log. */
typedef struct {
    unsigned type;
    Op op;
    uint64_t depth;
    uint32_t count;
    uint64_t words[MOST_RECORD_WORDS];
} Record;

static Outcomes outcomes;
static Run fuzzed;
static Tracer tracer;

/* Everything that knows the recorder's memory is from here to scribble(). */

/* What the recorder would keep for one thread. */
typedef struct {
    Arena *arena;
    ThreadState *state;
    LogBlock *block;
    size_t room;
} Writer;

static void free_probes(Probes *probes)
{
    site_map_clear(&probes->map);
    g_free(probes);
}

static Probes *probes_without_patches(AddressSpace *space)
{
    Channel *channel = channel_new(family_new(arena_new(), &tracer.handlers),
                                   &(Injector){.layout = space->layout}, space);
    channel->probes =
        g_memdup2(&(Probes){.channel = channel, .map = site_map_new(0)}, sizeof(Probes));
    channel->free_probes = free_probes;
    return channel->probes;
}

static void add_block(Writer *writer)
{
    enum { BLOCK_SIZE = 512 };
    const Piece piece = arena_take(writer->arena, BLOCK_SIZE);
    g_assert_true(piece);
    *(writer->block ? &writer->block->next : &writer->state->first_block) = piece;
    writer->block = arena_at(writer->arena, piece, 0);
    writer->room = BLOCK_SIZE / sizeof(uint64_t) - 1;
}

static Writer writer_new(const Channel *channel)
{
    Writer writer = {.arena = channel_arena(channel)};
    const Piece piece = arena_take(writer.arena, sizeof(ThreadState));
    writer.state = arena_at(writer.arena, piece, 0);
    writer.state->self = piece;
    writer.state->channel = channel->id;
    writer.state->holds_piece = arena_take(writer.arena, 8 * sizeof(HoldEntry));
    writer.state->base = arena_at(writer.arena, writer.state->holds_piece, 0);
    writer.state->top = writer.state->base;
    add_block(&writer);
    return writer;
}

static void put_words(Writer *writer, const uint64_t *words, size_t count)
{
    ThreadState *state = writer->state;
    if (writer->block->used + count > writer->room)
        add_block(writer);
    for (size_t i = 0; i < count; i++)
        writer->block->words[writer->block->used++] = words[i];
    if (!state->is_listed)
        pieces_push(&writer->arena->header->threads_with_news, state->self, &state->next_with_news);
    state->is_listed = true;
}

static void put_event(Writer *writer, const Record *event)
{
    uint64_t words[RECORD_HEAD_WORDS + MOST_RECORD_WORDS] = {
        ++writer->arena->header->sequence,
        (uint64_t)event->op << 32 | event->count << 8 | event->type, event->depth};
    for (uint32_t i = 0; i < event->count; i++)
        words[RECORD_HEAD_WORDS + i] = event->words[i];
    put_words(writer, words, RECORD_HEAD_WORDS + event->count);
}

static void drain(const Process *process)
{
    const Family *family = process->space->probes->channel->family;
    probes_flush();
    g_assert_cmpuint(family->unread->len, ==, 0);
    GHashTableIter each;
    g_hash_table_iter_init(&each, process->threads);
    for (gpointer thread; g_hash_table_iter_next(&each, &thread, NULL);)
        g_array_unref(probes_holds(((Thread *)thread)->probes, (HoldFilter){0}));
}

static void put_hold(const Writer *writer, size_t depth, HoldEntry hold)
{
    writer->state->base[depth + 1] = hold;
    writer->state->top = writer->state->base + depth + 1;
}

static void scribble(Writer *writer, Input *input)
{
    const unsigned place = input_below(input, 5);
    const uint64_t word = fake_word(input);
    if (place == 0)
        writer->block->used = MAX(writer->block->used, (uint32_t)word % 128);
    else if (place == 1)
        writer->state->top = (HoldEntry *)(uintptr_t)word;
    else if (place == 2)
        writer->arena->header->sequence = word;
    else if (place == 3)
        writer->state->holds_piece = (Piece)word % 2048;
    else
        put_words(writer, &word, 1);
}

static News hear_event(void *context G_GNUC_UNUSED, Thread *thread, const Event *event)
{
    g_assert_true(event->type <= EVENT_RELEASE);
    outcomes |= OUTCOME(HEARD);
    return checkers_on_event(tracer.checkers, thread, event);
}

static void hear_complaint(void *context G_GNUC_UNUSED, AddressSpace *space, const char *what)
{
    outcomes |= OUTCOME(COMPLAINED);
    space_remark_blind(space, fuzzed.report, what);
}

static void on_thread_end(void *context G_GNUC_UNUSED, Thread *thread)
{
    checkers_on_thread_end(tracer.checkers, thread);
}

static void on_process_end(void *context G_GNUC_UNUSED, Process *process)
{
    checkers_on_process_end(tracer.checkers, process);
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
    const bool names_lock = type != RECORD_STACK && (type < EVENT_CREATE || type > EVENT_NAME);
    event.words[0] = names_lock ? read_lock(input) : 1 + one_of(input, STACKS);
    for (uint32_t i = 1; i < event.count; i++)
        event.words[i] = type == RECORD_STACK
                             ? fake_code_address(input)
                             : one_of(input, i == 1 && type != EVENT_BARRIER ? 1 : STACKS + 1);
    if (is_garbage(input))
        event.count = input_below(input, G_N_ELEMENTS(event.words) + 1);
    return event;
}

/* Few handles and tickets, so that joins and creates find them. The ids are no real thread's. */
static void put_start(Writer *writer, Input *input, unsigned index)
{
    put_event(writer, &(Record){RECORD_START,
                                0,
                                FAKE_PID + input_below(input, 2 * THREADS),
                                3,
                                {index + 1, one_of(input, STACKS + 1), LIFE_STAGES}});
}

static void act(const Process *process, Writer *writer, Input *input, unsigned index)
{
    enum { DRAIN = RECORD_TYPES, SCRIBBLE, HOLD, ACTIONS };
    const unsigned action = input_below(input, 2 * ACTIONS);
    if (action == DRAIN) {
        drain(process);
    } else if (action == SCRIBBLE) {
        scribble(writer, input);
    } else if (action == HOLD) {
        const Record held = read_event(input, EVENT_HOLD);
        put_hold(
            writer, held.depth % 4,
            (HoldEntry){.lock = address_of(held.words[0]), .tag = held.words[1], .op = held.op});
    } else if (action == RECORD_START) {
        put_start(writer, input, index);
    } else {
        const Record event = read_event(input, action < RECORD_TYPES ? action : EVENT_REQUEST);
        put_event(writer, &event);
    }
}

static void play(const Process *process, Input *input)
{
    Writer writers[THREADS];
    for (unsigned index = 0; index < THREADS; index++) {
        writers[index] = writer_new(process->space->probes->channel);
        put_start(&writers[index], input, index);
    }
    while (input->left > 0) {
        const unsigned index = input_below(input, THREADS);
        act(process, &writers[index], input, index);
    }
    drain(process);
}

static Outcomes run(Input *input)
{
    static const uint8_t data[FAKE_DATA_SIZE];
    outcomes = 0;
    const Options options = {.cycles = input_below(input, 2) ? CYCLES_ALL : CYCLES_UNGUARDED};
    CheckedReport checked = checked_report_open(false, false);
    g_autoptr(Target) target = fake_target_new(data, "/lib/libc.so.6");
    History *history =
        history_new(&(HistorySettings){options.cycles, .release_space = space_unref});
    fuzzed = (Run){&options, checked.report, history,
                   tree_new(history, (TreeListener){on_thread_end, on_process_end, NULL}),
                   .outcome = outcome_new(&options)};
    tracer = tracer_new(&fuzzed, queries_handlers(&tracer));
    tracer.handlers.on_event = hear_event;
    tracer.handlers.on_blind = hear_complaint;
    AddressSpace *space = space_new(FAKE_PID, target);
    space->core =
        &(Core){.threads = &(GArray){0}}; /* so that nothing takes it for a live process */
    Process *process = process_new(fuzzed.tree, FAKE_PID, 0, space);
    space->probes = probes_without_patches(space);
    space->history = history_start_space(history, space, space->layout, NULL);
    play(process, input);
    checkers_finish(tracer.checkers);
    tree_free(fuzzed.tree);
    probes_collect(true);
    tracer_clear(&tracer);
    history_free(history);
    outcome_free(fuzzed.outcome);
    return outcomes | (checked_report_close(&checked) ? OUTCOME(PREDICTED) : 0);
}

static void add_seeds(GPtrArray *seeds)
{
    seed_noise(seeds, 40, 1500);
}

const FuzzTarget fuzz_log = {
    .name = "log",
    .run = run,
    .add_seeds = add_seeds,
    .expected = OUTCOME(ALL_OUTCOMES) - 1,
    .rounds = 2000,
};
