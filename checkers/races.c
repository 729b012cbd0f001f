/* Implements --race. It watches variables with the debug registers, and orders the accesses by
 * every lock event. */
#include "analysis/race.h"
#include "arch/watchpoints.h"
#include "base/each.h"
#include "checkers/checker.h"
#include "checkers/race_finding.h"
#include "symbolize/names/variables.h"
#include "symbolize/unwind/stacks.h"
#include "symbolize/unwind/trapped_access.h"
#include "symbolize/unwind/unwind.h"
#include "tracee/ptrace/pause.h"

typedef struct {
    const Run *run;
    GHashTable *site_pairs, *line_pairs; /* the races seen so far */
    GHashTable *instructions;            /* the place of the last byte, as a StackId -> Extent */
    GHashTable *acquiring;               /* Thread -> the Hold that it was last about to get */
    GPtrArray *unreported;               /* of Race */
    bool has_seen_command;
} Races;

/* A lock's releases so far. Readers do not order each other. */
typedef struct {
    Clock *by_writers, *by_readers;
    uint64_t known_to; /* the number of a thread that knows all of by_writers, or 0 */
} Releases;

typedef struct {
    Watchpoint span;
    const char *name;
    Address start;  /* of the variable */
    uint64_t value; /* as last seen */
    AccessLog *log;
} Word;

typedef struct {
    size_t count, point_count;
    Word words[WATCHPOINTS];
    Watchpoint points[WATCHPOINTS]; /* each covers a word, or a part of one */
    GHashTable *releases;           /* lock -> Releases */
} RaceWatch;

static const char WATCH_KEY[] = "race watch";

/* NULL until the variables have been looked for. One with no words stands for a failure. */
static RaceWatch *watch_of(AddressSpace *space)
{
    return g_datalist_get_data(&space->checker_data, WATCH_KEY);
}

static void free_releases(void *data)
{
    clock_unref(((Releases *)data)->by_writers);
    clock_unref(((Releases *)data)->by_readers);
    g_free(data);
}

static void free_watch(void *data)
{
    RaceWatch *watch = data;
    for (size_t i = 0; i < watch->count; i++)
        g_array_unref(watch->words[i].log);
    g_hash_table_unref(watch->releases);
    g_free(watch);
}

static void set_watch(AddressSpace *space, const RaceWatch *model)
{
    RaceWatch *watch = g_memdup2(model, sizeof *model);
    watch->releases = g_hash_table_new_full(NULL, NULL, NULL, free_releases);
    for (size_t i = 0; i < watch->count; i++)
        watch->words[i].log = access_log_new();
    g_datalist_set_data_full(&space->checker_data, WATCH_KEY, watch, free_watch);
}

static uint64_t read_word(Target *target, const Watchpoint *point)
{
    uint64_t value = 0;
    target_read(target, point->address, &value, point->size);
    return value;
}

static Error *add_variable(const Run *run, AddressSpace *space, const char *name, RaceWatch *watch)
{
    Variable variable;
    Error *error = variable_find(space->layout, name, &variable);
    if (error)
        return error;
    if (variable.atomic) {
        report_remark(run->report, REMARK_DETAIL, "%s is atomic, so it cannot race", name);
        return NULL;
    }
    const Address start = layout_address(space->layout, variable.place);
    for (uint64_t done = 0; done < variable.size;) {
        Watchpoint point = {address_add(start, (int64_t)done), WATCHPOINT_BYTES};
        while (address_value(point.address) % point.size || point.size > variable.size - done)
            point.size /= 2;
        if (watch->count == WATCHPOINTS)
            return error_new("watch fewer variables, or one member or element",
                             "%s (%" G_GUINT64_FORMAT
                             " bytes) does not fit: the debug registers cover %d aligned words of "
                             "up to %d bytes in all",
                             name, variable.size, WATCHPOINTS, WATCHPOINT_BYTES);
        watch->words[watch->count++] =
            (Word){point, name, start, read_word(space->target, &point), NULL};
        done += point.size;
    }
    return NULL;
}

/* Spare registers halve the largest words, so that the processor tells which part was touched. */
static void assign_registers(RaceWatch *watch)
{
    for (size_t i = 0; i < watch->count; i++)
        watch->points[watch->point_count++] = watch->words[i].span;
    while (watch->point_count < WATCHPOINTS) {
        Watchpoint *largest = watch->points;
        for (size_t i = 1; i < watch->point_count; i++)
            largest = watch->points[i].size > largest->size ? &watch->points[i] : largest;
        if (largest->size <= 1)
            break;
        largest->size /= 2;
        watch->points[watch->point_count++] =
            (Watchpoint){address_add(largest->address, (int64_t)largest->size), largest->size};
    }
}

static Error *start_watching(const Run *run, AddressSpace *space)
{
    RaceWatch watch = {0};
    if (!probes_status(space->probes).sees_locks)
        return error_new("keep its symbols, and link it with the threads library",
                         "--race cannot see the lock calls of %s", space->name);
    for (const char *const *name = run->options->race_variables; *name; name++) {
        Error *error = add_variable(run, space, *name, &watch);
        if (error)
            return error;
    }
    assign_registers(&watch);
    GArray *paused = pause_thread(space->pid);
    const bool armed = watchpoints_set(space->pid, watch.points, watch.point_count);
    pause_end(paused);
    if (!armed)
        return error_new("some virtual machines hide them; try another machine",
                         "--race needs debug registers, and the kernel refuses them");
    set_watch(space, &watch);
    return NULL;
}

/* Comes once a program's start-up libraries are loaded, before any of its code runs. */
static void find_variables(Races *races, AddressSpace *space)
{
    if (watch_of(space))
        return;
    set_watch(space, &(RaceWatch){0});
    g_autoptr(Error) error = start_watching(races->run, space);
    /* The programs that the command goes on to run need not have the variables. */
    if (error && !races->has_seen_command) {
        run_fail(races->run, g_steal_pointer(&error));
        kill(space->pid, SIGKILL);
    }
    races->has_seen_command = true;
}

static Releases *releases_of(const RaceWatch *watch, Address lock)
{
    Releases *releases = g_hash_table_lookup(watch->releases, lock);
    if (!releases)
        g_hash_table_insert(watch->releases, (gpointer)lock, releases = g_new0(Releases, 1));
    return releases;
}

static uint64_t number_of(const ThreadHistory *history)
{
    return history->identity->ordinal + 1;
}

/* Merging clocks is most of what a lock call costs here, and is needless between a clock and a
 * thread that knows all of it. */
static void acquire_from_writers(ThreadHistory *history, Releases *releases)
{
    if (releases->known_to != number_of(history))
        timeline_acquire(history->timelines[FOR_DATA], releases->by_writers);
    releases->known_to = number_of(history);
}

static void release_as_writer(ThreadHistory *history, Releases *releases)
{
    if (releases->known_to == number_of(history))
        g_clear_pointer(&releases->by_writers, clock_unref);
    else
        releases->known_to = 0;
    timeline_release(history->timelines[FOR_DATA], &releases->by_writers);
}

/* The recorder reports an acquisition before the call. By the thread's next step it has the lock,
 * so every release that came before has been delivered. */
static void complete_acquisition(const Races *races, Thread *thread)
{
    Hold *lock = g_hash_table_lookup(races->acquiring, thread);
    if (!lock || !lock->lock)
        return;
    Releases *releases =
        releases_of(watch_of(thread->process->space), g_steal_pointer(&lock->lock));
    acquire_from_writers(thread->history, releases);
    if (lock->mode == MODE_WRITE)
        timeline_acquire(thread->history->timelines[FOR_DATA], releases->by_readers);
}

static void on_event(void *state, Thread *thread, const Event *event)
{
    Races *races = state;
    AddressSpace *space = thread->process->space;
    const Hold *object = &event->object;
    if (event->type == EVENT_CODE_LOADED)
        find_variables(races, space);
    if (event->type == EVENT_FORKED && watch_of(event->parent))
        set_watch(space, watch_of(event->parent));
    const RaceWatch *watch = watch_of(space);
    if (!watch || watch->count == 0)
        return;
    complete_acquisition(races, thread);
    if (event->type == EVENT_ACQUIRE) {
        g_hash_table_insert(races->acquiring, thread, g_memdup2(object, sizeof *object));
    } else if (event->type == EVENT_RELEASE && object->mode == MODE_READ) {
        timeline_release(thread->history->timelines[FOR_DATA],
                         &releases_of(watch, object->lock)->by_readers);
    } else if (event->type == EVENT_RELEASE) {
        release_as_writer(thread->history, releases_of(watch, object->lock));
    } else if (event->type == EVENT_RETIRE) {
        g_hash_table_remove(watch->releases, object->lock);
    } else if (event->type == EVENT_DETACH) {
        watchpoints_set(thread->tid, NULL, 0);
    } else if (event->type == EVENT_THREAD_START &&
               !watchpoints_set(thread->tid, watch->points, watch->point_count) &&
               kill(thread->tid, 0) == 0) {
        space_remark_blind(space, races->run->report,
                           "a thread's debug registers are in use, so races may be missed");
    }
}

/* The trap comes after the access, so the instruction is the one that ends at the pc. Decoding up
 * to it takes longer than the trap does in a long function, so it is done once. */
static bool decode_access(Races *races, AddressSpace *space, const MachineState *machine,
                          MemoryUse *use)
{
    const Place last_byte = layout_locate(space->layout, address_add(machine_pc(machine), -1));
    if (!last_byte.module)
        return false;
    const gpointer key = GUINT_TO_POINTER(stack_intern(&last_byte, 1));
    Extent *code = g_hash_table_lookup(races->instructions, key);
    if (!code) {
        g_hash_table_insert(races->instructions, key, code = g_new(Extent, 1));
        *code = trapped_lead_up(last_byte);
    }
    return trapped_access(last_byte.module, *code, space->target, machine, use);
}

/* One bit for each byte of the word that lies in the range. */
static uint8_t bytes_within(const Word *word, Address start, size_t size)
{
    uint8_t bytes = 0;
    for (size_t i = 0; i < word->span.size; i++)
        bytes |= (uint8_t)(address_within(address_add(word->span.address, (int64_t)i), start, size)
                           << i);
    return bytes;
}

static uint8_t bytes_fired(const RaceWatch *watch, const Word *word, unsigned fired)
{
    uint8_t bytes = 0;
    for (size_t i = 0; i < watch->point_count; i++)
        if (fired >> i & 1)
            bytes |= bytes_within(word, watch->points[i].address, watch->points[i].size);
    return bytes;
}

enum { RECENT_SITES = 16 };

/* The word that one access touched. */
typedef struct {
    const Races *races;
    AddressSpace *space;
    const Word *word;
    /* It may race with thousands of threads from a few sites. Each is kept plus one. */
    StackId recent_sites[2][RECENT_SITES];
} AccessContext;

/* The thread is stopped, so nothing here may load debug info. */
static void on_race(const Access *earlier, const Access *later, bool certain, void *context)
{
    AccessContext *current = context;
    StackId *recent = &current->recent_sites[certain][earlier->site % RECENT_SITES];
    if (*recent == earlier->site + 1)
        return;
    *recent = earlier->site + 1;
    const Races *races = current->races;
    const Word *word = current->word;
    const uint64_t pair = race_pair_key(word->name, earlier->site, later->site);
    if (!certain)
        report_remark(races->run->report, REMARK_BLIND,
                      "an access to %s touched one of several neighbouring bytes, so a race may be "
                      "missed; watch fewer members or elements at a time",
                      word->name);
    else if (g_hash_table_add(races->site_pairs, GSIZE_TO_POINTER(pair)))
        g_ptr_array_add(races->unreported,
                        race_new(current->space, word->name, word->start, earlier, later));
}

/* Later callers check a static's guard inline, with no call to hook. */
static bool is_initialising_static(const GArray *holds)
{
    EACH (const Hold, hold, holds)
        if (hold->kind == OBJECT_STATIC_GUARD)
            return true;
    return false;
}

static void record_access(Races *races, Thread *thread, const MachineState *machine, unsigned fired)
{
    AddressSpace *space = thread->process->space;
    RaceWatch *watch = watch_of(space);
    Timeline *timeline = thread->history->timelines[FOR_DATA];
    Registers registers = registers_from_machine(machine);
    MemoryUse use = {0};
    const bool decoded = decode_access(races, space, machine, &use);
    registers.value[DWARF_PC] -= decoded;
    g_autoptr(GArray) frames = unwind(space->layout, &registers, RECORDED_FRAMES);
    g_autoptr(GArray) holds = probes_holds(thread->probes, (HoldFilter){.sp = machine_sp(machine)});
    const StackId stack = unwind_intern(frames);
    for (size_t i = 0; i < watch->count; i++) {
        Word *word = &watch->words[i];
        const uint8_t possible = bytes_fired(watch, word, fired);
        if (!possible)
            continue;
        const uint8_t known =
            use.address ? bytes_within(word, use.address, use.size) & possible : 0;
        const uint64_t value = read_word(space->target, &word->span);
        /* A string instruction traps in the middle of itself; then only a change shows a write. */
        const Access access = {
            .moment = timeline_now(timeline),
            .stack = stack,
            .site = race_site(stack),
            .bytes = known ? known : possible,
            .inexact = decoded && !known && use.size < (size_t)__builtin_popcount(possible),
            .size = use.size,
            .writes = decoded ? use.writes : value != word->value,
            .locked = decoded && use.locked,
            .published = is_initialising_static(holds),
            .holds = holds,
        };
        word->value = value;
        access_log_add(word->log, &access, on_race,
                       &(AccessContext){.races = races, .space = space, .word = word});
    }
    /* No hook runs when a once-routine returns, so each access in it is released at once. */
    EACH (const Hold, hold, holds)
        if (hold->kind == OBJECT_ONCE)
            release_as_writer(thread->history, releases_of(watch, hold->lock));
}

static bool on_stop(void *state, Thread *thread, Stop *stop)
{
    const RaceWatch *watch =
        thread && stop->signo == SIGTRAP ? watch_of(thread->process->space) : NULL;
    siginfo_t info;
    MachineState machine;
    if (!watch || watch->count == 0 || !trace_signal_info(stop->tid, &info) ||
        info.si_code != TRAP_HWBKPT)
        return false;
    stop->signo = 0;
    probes_flush();
    history_catch_up(thread->history);
    history_settle_timed_join(thread->history);
    complete_acquisition(state, thread);
    if (machine_read(stop->tid, &machine))
        record_access(state, thread, &machine, watchpoints_fired(stop->tid));
    return false;
}

static void report_races(void *state)
{
    const Races *races = state;
    const Run *run = races->run;
    EACH_POINTER (const Race, race, races->unreported) {
        if (!g_hash_table_add(races->line_pairs, GSIZE_TO_POINTER(race_source_key(race))))
            continue;
        g_autoptr(Finding) finding = race_describe(race, run->tree);
        if (report_suppresses(run->report, finding) || outcome_is_halted(run->outcome))
            continue;
        report_finding(run->report, finding);
    }
    g_ptr_array_set_size(races->unreported, 0);
}

static int64_t on_tick(void *state, int64_t now_us G_GNUC_UNUSED)
{
    report_races(state);
    return INT64_MAX;
}

static void on_thread_end(void *state, Thread *thread)
{
    g_hash_table_remove(((Races *)state)->acquiring, thread);
}

static void *start(const Run *run)
{
    if (!run->options->race_variables || run->steering)
        return NULL;
    const Races races = {run,
                         g_hash_table_new(NULL, NULL),
                         g_hash_table_new(NULL, NULL),
                         g_hash_table_new_full(NULL, NULL, NULL, g_free),
                         g_hash_table_new_full(NULL, NULL, NULL, g_free),
                         g_ptr_array_new_with_free_func((GDestroyNotify)race_free),
                         false};
    return g_memdup2(&races, sizeof races);
}

static void free_races(void *state)
{
    Races *races = state;
    g_hash_table_unref(races->site_pairs);
    g_hash_table_unref(races->line_pairs);
    g_hash_table_unref(races->instructions);
    g_hash_table_unref(races->acquiring);
    g_ptr_array_unref(races->unreported);
    g_free(races);
}

const Checker race_checker = {
    start,         UINT_MAX,           on_event,     .on_stop = on_stop,
    on_thread_end, .on_tick = on_tick, report_races, free_races,
};
