#include "supervisor/races.h"

#include "analysis/race.h"
#include "base/each.h"
#include "report/frames.h"
#include "supervisor/history.h"
#include "supervisor/race_report.h"
#include "symbolize/code_x86_64.h"
#include "symbolize/stacks.h"
#include "symbolize/variables.h"
#include "tracee/pause.h"
#include "tracee/watchpoints.h"

struct Races {
    Session *session;
    GHashTable *site_pairs;
    GHashTable *instruction_sizes; /* the place of the last byte, as a StackId -> size */
    GPtrArray *unreported;         /* of Race */
};

/* A lock's releases so far. Readers do not order each other. */
typedef struct {
    Clock *by_writers, *by_readers;
    uint64_t known_to; /* the number of a thread that knows all of by_writers, or 0 */
} Releases;

struct RaceWatch {
    size_t count;
    Watchpoint points[WATCHPOINTS];
    struct {
        const char *name;
        Address start;
        uint64_t value; /* as last seen */
        AccessLog *log;
    } words[WATCHPOINTS];
    GHashTable *releases; /* lock -> Releases */
};

Races *races_new(Session *session)
{
    const Races races = {session, g_hash_table_new(NULL, NULL), g_hash_table_new(NULL, NULL),
                         g_ptr_array_new_with_free_func((GDestroyNotify)race_free)};
    return g_memdup2(&races, sizeof races);
}

void races_free(Races *races)
{
    g_hash_table_unref(races->site_pairs);
    g_hash_table_unref(races->instruction_sizes);
    g_ptr_array_unref(races->unreported);
    g_free(races);
}

static void free_releases(void *data)
{
    clock_unref(((Releases *)data)->by_writers);
    clock_unref(((Releases *)data)->by_readers);
    g_free(data);
}

static RaceWatch *watch_like(const RaceWatch *model)
{
    RaceWatch *watch = g_memdup2(model, sizeof *model);
    watch->releases = g_hash_table_new_full(NULL, NULL, NULL, free_releases);
    for (size_t i = 0; i < watch->count; i++)
        watch->words[i].log = access_log_new();
    return watch;
}

void race_watch_free(RaceWatch *watch)
{
    for (size_t i = 0; i < watch->count; i++)
        access_log_free(watch->words[i].log);
    g_hash_table_unref(watch->releases);
    g_free(watch);
}

static uint64_t read_word(Target *target, const Watchpoint *point)
{
    uint64_t value = 0;
    target_read(target, point->address, &value, point->size);
    return value;
}

static Error *add_variable(Memory *memory, const char *name, RaceWatch *watch)
{
    Variable variable;
    Error *error = variable_find(memory->layout, name, &variable);
    if (error || variable.atomic) {
        if (!error)
            report_remark(memory->session->report, REMARK_DETAIL, "%s is atomic, so it cannot race",
                          name);
        return error;
    }
    const Address start = layout_address(memory->layout, variable.place);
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
        watch->words[watch->count].name = name;
        watch->words[watch->count].start = start;
        watch->words[watch->count].value = read_word(memory->target, &point);
        watch->points[watch->count++] = point;
        done += point.size;
    }
    return NULL;
}

static Error *start_watching(Memory *memory)
{
    RaceWatch watch = {0};
    if (!memory->probes || !memory->probes->map.has_threads_library)
        return error_new("keep its symbols, and link it with the threads library",
                         "--race cannot see the lock calls of %s", memory->name);
    for (const char *const *name = memory->session->options->race_variables; *name; name++) {
        Error *error = add_variable(memory, *name, &watch);
        if (error)
            return error;
    }
    GArray *paused = pause_thread(memory->pid);
    const bool armed = watchpoints_set(memory->pid, watch.points, watch.count);
    pause_end(paused);
    if (!armed)
        return error_new("some virtual machines hide them; try another machine",
                         "--race needs debug registers, and the kernel refuses them");
    memory->race = watch_like(&watch);
    return NULL;
}

void races_on_code_loaded(Memory *memory, bool at_exec)
{
    Session *session = memory->session;
    const bool awaits_loader = at_exec && memory->probes && !memory->probes->map.is_static;
    if (!session->races || memory->race_decided || awaits_loader)
        return;
    memory->race_decided = true;
    g_autoptr(Error) error = start_watching(memory);
    /* The programs that the command goes on to run need not have the variables. */
    if (error && session->execs == 1) {
        session->failure = g_steal_pointer(&error);
        session->over = session->to_be_killed = true;
        kill(memory->pid, SIGKILL);
    }
}

void races_fork(Memory *child, const Memory *parent)
{
    child->race_decided = parent->race_decided;
    child->race = parent->race ? watch_like(parent->race) : NULL;
}

void races_arm(const Thread *thread)
{
    Memory *memory = thread->process->memory;
    if (memory->race && !watchpoints_set(thread->tid, memory->race->points, memory->race->count) &&
        kill(thread->tid, 0) == 0)
        memory_remark_blind(memory,
                            "a thread's debug registers are in use, so races may be missed");
}

void races_disarm(const Thread *thread)
{
    if (thread->process->memory->race)
        watchpoints_set(thread->tid, NULL, 0);
}

static Releases *releases_of(const RaceWatch *watch, Address lock)
{
    Releases *releases = g_hash_table_lookup(watch->releases, lock);
    if (!releases)
        g_hash_table_insert(watch->releases, (gpointer)lock, releases = g_new0(Releases, 1));
    return releases;
}

static uint64_t number_of(const Life *life)
{
    return life->actor->ordinal + 1;
}

/* Merging clocks is most of what a lock call costs here, and is needless between a clock and a
 * thread that knows all of it. */
static void acquire_from_writers(Life *life, Releases *releases)
{
    if (releases->known_to != number_of(life))
        timeline_acquire(life->timelines[FOR_DATA], releases->by_writers);
    releases->known_to = number_of(life);
}

static void release_as_writer(Life *life, Releases *releases)
{
    if (releases->known_to == number_of(life))
        g_clear_pointer(&releases->by_writers, clock_unref);
    else
        releases->known_to = 0;
    timeline_release(life->timelines[FOR_DATA], &releases->by_writers);
}

/* The recorder tells of an acquisition before the call. By the thread's next step it has the lock,
 * so every release that came before has been heard of. */
void races_settle(Thread *thread)
{
    const RaceWatch *watch = thread->process->memory->race;
    Life *life = thread->life;
    if (!watch || !life->acquiring)
        return;
    Releases *releases = releases_of(watch, g_steal_pointer(&life->acquiring));
    acquire_from_writers(life, releases);
    if (op_mode(life->acquiring_op) == MODE_WRITE)
        timeline_acquire(life->timelines[FOR_DATA], releases->by_readers);
}

void races_on_event(Thread *thread, const Event *event)
{
    const RaceWatch *watch = thread->process->memory->race;
    const Address object = address_of(event->words[0]);
    Life *life = thread->life;
    races_settle(thread);
    if (event->type == EVENT_ACQUIRE) {
        life->acquiring = object;
        life->acquiring_op = event->op;
    } else if (event->type == EVENT_RELEASE) {
        Releases *releases = releases_of(watch, object);
        if (op_mode(event->op) == MODE_READ)
            timeline_release(life->timelines[FOR_DATA], &releases->by_readers);
        else
            release_as_writer(life, releases);
    } else if (event->type == EVENT_RETIRE) {
        g_hash_table_remove(watch->releases, object);
    }
}

/* The size of the instruction that ends with this byte, or 0. Decoding up to it takes longer than
 * the trap does in a long function, so it is done once. */
static size_t size_of_instruction(Races *races, Place last_byte)
{
    const gpointer key = GUINT_TO_POINTER(stack_intern(&last_byte, 1));
    gpointer known;
    if (g_hash_table_lookup_extended(races->instruction_sizes, key, NULL, &known))
        return GPOINTER_TO_SIZE(known);
    Extent function;
    size_t size = 0;
    if (module_function_at(last_byte.module, last_byte.offset, &function))
        size = last_byte.offset + 1 -
               code_instruction_start((Code){last_byte.module, NULL}, function, last_byte.offset);
    g_hash_table_insert(races->instruction_sizes, key, GSIZE_TO_POINTER(size));
    return size;
}

/* The trap comes after the access, so the instruction is the one that ends at the pc. */
static bool decode_access(Memory *memory, const MachineState *machine, MemoryUse *use)
{
    const Place place = layout_locate(memory->layout, address_of(machine->rip - 1));
    const size_t size = place.module ? size_of_instruction(memory->session->races, place) : 0;
    if (size == 0)
        return false;
    Function code = {.size = size, .address = address_of(machine->rip - size)};
    code.bytes = module_bytes(place.module, place.offset + 1 - size, &code.available);
    return code.bytes && code_memory_use(&code, size, machine, use);
}

static uint8_t bytes_touched(const Watchpoint *point, const MemoryUse *use)
{
    uint8_t bytes = 0;
    for (size_t i = 0; i < point->size; i++)
        bytes |= (uint8_t)(address_within(address_add(point->address, (int64_t)i), use->address,
                                          use->size)
                           << i);
    return bytes ? bytes : UINT8_MAX;
}

enum { RECENT_SITES = 16 };

/* The word that one access touched. */
typedef struct {
    Memory *memory;
    size_t word;
    /* It may race with thousands of threads from a few sites. Each is kept plus one. */
    StackId rival_sites[RECENT_SITES];
} Watched;

/* `total += 7` may be a load and a store, but it is one bug. */
static uint64_t source_key(StackId site)
{
    const Frame *top = trace_top(stack_trace(site));
    return top && top->file && top->line ? hash_pair(g_str_hash(top->file), (uint64_t)top->line)
                                         : site;
}

static void on_race(const Access *earlier, const Access *later, void *context)
{
    Watched *watched = context;
    StackId *rival = &watched->rival_sites[earlier->site % RECENT_SITES];
    if (*rival == earlier->site + 1)
        return;
    *rival = earlier->site + 1;
    const RaceWatch *watch = watched->memory->race;
    Races *races = watched->memory->session->races;
    const char *name = watch->words[watched->word].name;
    const uint64_t first = source_key(earlier->site), second = source_key(later->site);
    const uint64_t pair = hash_pair((uintptr_t)name + MIN(first, second), MAX(first, second));
    if (g_hash_table_add(races->site_pairs, GSIZE_TO_POINTER(pair)))
        g_ptr_array_add(
            races->unreported,
            race_new(watched->memory, name, watch->words[watched->word].start, earlier, later));
}

/* Later callers check a static's guard inline, with no call to hook. */
static bool is_initialising_static(const GArray *holds)
{
    EACH (const KnownHold, hold, holds)
        if (hold->kind == OBJECT_STATIC_GUARD)
            return true;
    return false;
}

static void record_access(Thread *thread, const MachineState *machine, unsigned fired)
{
    Memory *memory = thread->process->memory;
    RaceWatch *watch = memory->race;
    Timeline *timeline = thread->life->timelines[FOR_DATA];
    Registers registers = registers_from_machine(machine);
    MemoryUse use = {0};
    const bool decoded = decode_access(memory, machine, &use);
    registers.value[DWARF_PC] -= decoded;
    g_autoptr(GArray) frames = unwind(memory->layout, &registers, STACK_FRAMES);
    g_autoptr(GArray) holds = history_holds(thread, NULL, address_of(machine->rsp));
    const StackId stack = unwind_intern(frames);
    for (size_t i = 0; i < watch->count; i++) {
        if (!(fired >> i & 1))
            continue;
        const uint64_t value = read_word(memory->target, &watch->points[i]);
        /* A string instruction traps in the middle of itself; then only a change shows a write. */
        const Access access = {timeline_now(timeline),
                               stack,
                               race_site(stack),
                               bytes_touched(&watch->points[i], &use),
                               decoded ? use.writes : value != watch->words[i].value,
                               decoded && use.locked,
                               is_initialising_static(holds),
                               holds};
        watch->words[i].value = value;
        access_log_add(watch->words[i].log, &access, on_race, &(Watched){memory, i, {0}});
    }
    /* Nothing of ours runs when a once-routine returns, so each access in it is released at once.
     */
    EACH (const KnownHold, hold, holds)
        if (hold->kind == OBJECT_ONCE)
            release_as_writer(thread->life, releases_of(watch, hold->lock));
}

void races_on_signal(Thread *thread, Stop *stop)
{
    const Memory *memory = thread->process->memory;
    siginfo_t info;
    MachineState machine;
    if (!memory->race || stop->signo != SIGTRAP || !trace_signal_info(stop->tid, &info) ||
        info.si_code != TRAP_HWBKPT)
        return;
    stop->signo = 0;
    listener_drain(memory->probes->recording->arena);
    life_catch_up(thread->life);
    races_settle(thread);
    if (trace_get_machine(stop->tid, &machine))
        record_access(thread, &machine, watchpoints_fired(stop->tid));
}

void races_flush(Races *races)
{
    Session *session = races ? races->session : NULL;
    for (guint i = 0; races && i < races->unreported->len; i++) {
        g_autoptr(Finding) finding = race_describe(g_ptr_array_index(races->unreported, i));
        if (report_suppresses(session->report, finding) ||
            (session->options->halt_on_error && session->predicted))
            continue;
        report_finding(session->report, finding);
        session_note_prediction(session);
    }
    if (races)
        g_ptr_array_set_size(races->unreported, 0);
}
