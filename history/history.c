#include "history/history.h"

#include "base/each.h"
#include "breakpoints/recorder/in_supervisor.h"
#include "checkers/races.h"

#include <string.h>
#include <time.h>

enum { DEPARTED_KEPT = 64, MISUSES_KEPT = 1 << 16 };

typedef struct {
    Barrier *rounds[CLOCK_USES];
} BarrierState;

static void free_barrier(void *data)
{
    BarrierState *barrier = data;
    for (ClockUse use = 0; use < CLOCK_USES; use++)
        barrier_free(barrier->rounds[use]);
    g_free(barrier);
}

static void free_origin(void *data)
{
    NamespaceOrigin *origin = data;
    g_hash_table_unref(origin->barriers);
    space_unref(origin->memory);
    g_free(origin);
}

static LockNamespace *space_for(AddressSpace *memory, uint64_t base, LockNamespace *parent,
                                uint64_t forked_at)
{
    const NamespaceOrigin origin = {space_ref(memory), base,
                                    g_hash_table_new_full(NULL, NULL, NULL, free_barrier)};
    return lock_namespace_new(memory->session->order, parent, forked_at,
                              g_memdup2(&origin, sizeof origin), free_origin);
}

static void life_unref(void *history);

static void clear_life(void *data)
{
    ThreadHistory *history = data;
    for (ClockUse use = 0; use < CLOCK_USES; use++)
        g_clear_pointer(&history->timelines[use], timeline_free);
    g_clear_pointer(&history->joining.other, life_unref);
    identity_unref(history->identity);
}

static void life_unref(void *history)
{
    g_rc_box_release_full(history, clear_life);
}

static void free_departed(void *data)
{
    g_array_unref(((EndedThread *)data)->holds);
    g_free(data);
}

History *history_new(AddressSpace *memory, const AddressSpace *parent)
{
    const History history = {parent ? space_for(memory, 0, parent->history->space,
                                                parent->probes->channel->arena->drained)
                                    : space_for(memory, 0, NULL, 0),
                             g_hash_table_new_full(NULL, NULL, NULL, life_unref),
                             g_hash_table_new_full(NULL, NULL, NULL, g_free), G_QUEUE_INIT};
    return g_memdup2(&history, sizeof history);
}

void history_free(History *history)
{
    const NamespaceOrigin *origin = lock_namespace_label(history->space);
    Session *session = origin->memory->session;
    /* Tearing down a million locks is not worth the time when dlwatch is about to exit. */
    if (session->over)
        g_ptr_array_add(session->last_spaces, history->space);
    else
        lock_namespace_release(history->space);
    g_hash_table_unref(history->joinable);
    g_hash_table_unref(history->misuses);
    g_queue_clear_full(&history->ended, free_departed);
    g_free(history);
}

ThreadHistory *life_new(const Thread *thread, ThreadHistory *creator)
{
    ThreadHistory *history = g_rc_box_new0(ThreadHistory);
    history->identity = identity_new(thread->process->pid, thread->tid);
    history->identity->ordinal = thread->process->session->threads_started++;
    history->holds = hold_stack_new();
    if (creator) {
        life_catch_up(creator);
        history->identity->created = creator->next_child_stack;
        creator->next_child_stack = NO_STACK;
    }
    for (ClockUse use = 0; use < (thread->process->session->races ? CLOCK_USES : FOR_DATA); use++)
        history->timelines[use] =
            timeline_new(history->identity, creator ? creator->timelines[use] : NULL);
    return history;
}

void life_pass_on_start_gates(Thread *creator, ThreadHistory *child)
{
    Acquisition held[START_GATES];
    size_t count, gates = 0;
    HoldEntry *holds = track_holds(creator->track, &count);
    for (HoldEntry *hold = holds; hold < holds + count; hold++) {
        const bool is_gate = gates < START_GATES && op_kind(hold->op) <= OBJECT_SPINLOCK &&
                             supervisor_run_still_held(creator->track, hold, NULL) &&
                             !history_is_handed_off(creator->process->sample, hold->lock);
        if (is_gate)
            held[gates++] = (Acquisition){{.address = hold->lock},
                                          op_mode(hold->op),
                                          .across_create = hold->op & OP_ACROSS_CREATE};
        hold->op =
            (hold->op & ~(Op)(OP_REPORTED | OP_ACROSS_CREATE)) | (is_gate ? OP_ACROSS_CREATE : 0);
    }
    start_gates_create(&creator->history->start_gates, &child->start_gates, held, gates);
}

void history_add_thread(Thread *thread)
{
    for (size_t i = 0; i < START_GATES; i++)
        track_state(thread->track)->start_gates[i] =
            start_gates_lock_ahead(&thread->history->start_gates, i);
    g_hash_table_insert(thread->process->memory->history->joinable,
                        GSIZE_TO_POINTER(thread->track->thread_pointer),
                        g_rc_box_acquire(thread->history));
}

/* No code of ours runs when a join returns, so a timed one is judged by the clock. */
static bool ended_in_time(const ThreadHistory *joiner)
{
    enum { REAPING_DELAY_US = 1000 };
    const ThreadHistory *other = joiner->joining.other;
    ProcStatus status;
    if (!other->ended_us && proc_status(other->identity->tid, &status) && status.has_memory)
        return false;
    const int64_t now = g_get_monotonic_time();
    const int64_t shift = joiner->joining.clock == CLOCK_REALTIME ? g_get_real_time() - now : 0;
    return (other->ended_us ? other->ended_us : now) + shift - REAPING_DELAY_US <=
           joiner->joining.deadline_us;
}

void life_catch_up(ThreadHistory *history)
{
    if (G_UNLIKELY(history->start_gates.asked_for))
        start_gates_catch_up(&history->start_gates, history->timelines[FOR_ORDERS]);
    if (G_LIKELY(!history->joining.other))
        return;
    const bool joined = !history->joining.deadline_us || ended_in_time(history);
    ThreadHistory *other = g_steal_pointer(&history->joining.other);
    if (joined && other != history) {
        life_catch_up(other);
        for (ClockUse use = 0; use < CLOCK_USES && history->timelines[use]; use++)
            timeline_join(history->timelines[use], other->timelines[use]);
    }
    life_unref(other);
}

static void remember_departure(const Thread *thread, const char *name)
{
    GQueue *all = &thread->process->memory->history->ended;
    EndedThread *ended = g_new0(EndedThread, 1);
    ended->tid = thread->tid;
    ended->local_tid = (pid_t)track_state(thread->track)->tid;
    ended->holds = history_holds(thread, NULL, address_of(UINT64_MAX));
    g_strlcpy(ended->name, name, sizeof ended->name);
    memcpy(ended->barriers, thread->history->barriers, sizeof ended->barriers);
    g_queue_push_tail(all, ended);
    if (all->length <= DEPARTED_KEPT)
        return;
    GList *dropped = all->head;
    while (dropped->next && ((const EndedThread *)dropped->data)->holds->len > 0)
        dropped = dropped->next;
    dropped = dropped->next ? dropped : all->head;
    free_departed(dropped->data);
    g_queue_delete_link(all, dropped);
}

void life_end(Thread *thread, const char *name)
{
    ThreadHistory *history = thread->history;
    life_catch_up(history);
    if (name && *name)
        g_strlcpy(history->identity->name, name, sizeof history->identity->name);
    if (name && thread->track)
        remember_departure(thread, name);
    history->ended_us = g_get_monotonic_time();
    for (ClockUse use = 0; use < CLOCK_USES && history->timelines[use]; use++)
        timeline_end(history->timelines[use]);
    start_gates_clear(&history->start_gates);
    g_clear_pointer(&history->holds, hold_stack_free);
    g_clear_pointer(&thread->history, life_unref);
}

/* Only some objects say whether they are shared; for those, a list of mappings that disagrees is
 * out of date. */
static const Mapping *shared_mapping(AddressSpace *memory, Address address, bool known_shared)
{
    const Mapping *mapping = target_mapping_at(memory->target, address);
    if (!mapping || (known_shared && !mapping->shared)) {
        target_refresh_mappings(memory->target);
        mapping = target_mapping_at(memory->target, address);
    }
    return mapping && mapping->shared ? mapping : NULL;
}

static LockId untagged_lock_id(AddressSpace *memory, Op op, Address address)
{
    LockId id = {memory->history->space, address, .kind = op_kind(op),
                 .writer_first = op & OP_WRITER_FIRST};
    const bool may_be_shared =
        op & OP_SHARED || id.kind == OBJECT_SPINLOCK || id.kind == OBJECT_BARRIER;
    const Mapping *mapping = may_be_shared ? shared_mapping(memory, address, op & OP_SHARED) : NULL;
    if (!mapping)
        return id;
    /* The offset is raised by one, as address 0 would read as no lock. */
    const uint64_t base = address_value(mapping->start) - mapping->offset - 1;
    g_autofree char *file =
        g_strdup_printf("%lx:%lx", (unsigned long)mapping->device, (unsigned long)mapping->inode);
    id.space = g_hash_table_lookup(memory->session->shared_files, file);
    if (!id.space)
        g_hash_table_insert(memory->session->shared_files, g_steal_pointer(&file),
                            id.space = space_for(memory, base, NULL, 0));
    id.address = address_add(address, -(int64_t)base);
    return id;
}

/* Fills in place: copying a record that has just been written field by field stalls the CPU. */
static inline void identify(LockId *id, AddressSpace *memory, Op op, Address address, uint64_t tag,
                            uint64_t sequence)
{
    if (op & OP_UNTAGGED)
        *id = untagged_lock_id(memory, op, address);
    else
        *id = (LockId){memory->history->space,
                       address,
                       tag,
                       MIN(tag >> TAG_BIRTH_SHIFT, sequence),
                       op_kind(op),
                       op & OP_WRITER_FIRST};
}

LockId history_lock_id(AddressSpace *memory, Op op, Address address, uint64_t tag,
                       uint64_t sequence)
{
    LockId id;
    identify(&id, memory, op, address, tag, sequence);
    return id;
}

static StackId stack_in(const Thread *thread, uint64_t hash)
{
    return reader_stack(thread->track, hash);
}

static void read_taking(Acquisition *acquisition, const Thread *thread, const Event *event,
                        uint64_t site)
{
    identify(&acquisition->lock, thread->process->memory, event->op, address_of(event->words[0]),
             event->words[1], event->sequence);
    acquisition->mode = op_mode(event->op);
    acquisition->tried = op_manner(event->op) == MANNER_TRY;
    acquisition->site = stack_in(thread, site);
    acquisition->across_create = event->op & OP_ACROSS_CREATE;
}

static bool on_request(const Thread *thread, const Event *event)
{
    const Session *session = thread->process->session;
    ThreadHistory *history = thread->history;
    read_taking(&history->request, thread, event, event->words[3]);
    start_gates_note_order(&history->start_gates, history->holds, event->depth,
                           history->timelines[FOR_ORDERS]);
    return session->steering || session->options->cycles == CYCLES_NONE ||
           order_request(session->order, history->holds, event->depth, &history->request,
                         stack_in(thread, event->words[2]),
                         timeline_now(history->timelines[FOR_ORDERS]), event->sequence);
}

static void on_retire(AddressSpace *memory, const Event *event)
{
    const Address address = address_of(event->words[0]);
    const ObjectKind kind = op_kind(event->op);
    /* A static once-control that is at 0 again is the same one, after an exception. */
    if (kind == OBJECT_ONCE && layout_locate(memory->layout, address).module)
        return;
    order_retire(memory->history->space, address, event->sequence);
    if (g_hash_table_size(memory->history->misuses) > 0)
        g_hash_table_remove(memory->history->misuses, address);
    const Mapping *mapping =
        event->op & OP_UNTAGGED && g_hash_table_size(memory->session->shared_files) > 0
            ? target_mapping_at(memory->target, address)
            : NULL;
    if (mapping && mapping->shared) {
        const LockId id = history_lock_id(memory, event->op | OP_SHARED, address, 0, 0);
        order_retire(id.space, id.address, UINT64_MAX);
    }
}

static void on_misuse(const Thread *thread, const Event *event)
{
    AddressSpace *memory = thread->process->memory;
    const Address lock = address_of(event->words[0]);
    const MisuseRecord *earlier = history_misuse(memory, lock);
    const MisuseRecord misused = {
        (Misuse)event->depth, event->op & OP_UNTAGGED ? 0 : event->words[1],
        stack_in(thread, event->words[2]), thread->tid,
        event->depth == MISUSE_FOREIGN_UNLOCK || (earlier && earlier->is_handed_off)};
    if (event->depth > MISUSE_HELD_DESTROY)
        return;
    if (g_hash_table_size(memory->history->misuses) >= MISUSES_KEPT)
        g_hash_table_remove_all(memory->history->misuses);
    g_hash_table_insert(memory->history->misuses, (gpointer)lock,
                        g_memdup2(&misused, sizeof misused));
    if (misused.is_handed_off) {
        const LockId id =
            history_lock_id(memory, event->op, lock, event->words[1], event->sequence);
        order_disown(&id, event->sequence);
        GHashTableIter each;
        g_hash_table_iter_init(&each, thread->process->threads);
        for (gpointer other; g_hash_table_iter_next(&each, &other, NULL);)
            start_gates_disown(&((Thread *)other)->history->start_gates, lock);
    }
}

static void on_barrier(const Thread *thread, const Event *event)
{
    ThreadHistory *history = thread->history;
    const Address address = address_of(event->words[0]);
    const LockId id =
        history_lock_id(thread->process->memory, event->op | OP_UNTAGGED, address, 0, 0);
    const NamespaceOrigin *origin = lock_namespace_label(id.space);
    BarrierState *barrier = g_hash_table_lookup(origin->barriers, id.address);
    if (!barrier) {
        g_hash_table_insert(origin->barriers, (gpointer)id.address,
                            barrier = g_new(BarrierState, 1));
        for (ClockUse use = 0; use < CLOCK_USES; use++)
            barrier->rounds[use] = barrier_new(address);
    }
    for (ClockUse use = 0; use < CLOCK_USES && history->timelines[use]; use++)
        barrier_arrive(barrier->rounds[use], history->timelines[use], (uint32_t)event->words[1]);
    size_t older = 0;
    while (older < BARRIERS_REMEMBERED - 1 && history->barriers[older] != address)
        older++;
    memmove(history->barriers + 1, history->barriers, older * sizeof(Address));
    history->barriers[0] = address;
}

static void on_join(const Thread *thread, const Event *event)
{
    ThreadHistory *other = g_hash_table_lookup(thread->process->memory->history->joinable,
                                               GSIZE_TO_POINTER(event->words[0]));
    thread->history->joining.other = other ? g_rc_box_acquire(other) : NULL;
    thread->history->joining.clock = (int)event->words[1];
    thread->history->joining.deadline_us = (int64_t)event->words[2];
}

bool history_on_event(void *owner, const Event *event)
{
    Thread *thread = owner;
    AddressSpace *memory = thread->process->memory;
    life_catch_up(thread->history);
    if (memory->race)
        races_on_event(thread, event);
    switch (event->type) {
    case EVENT_HOLD: {
        Acquisition acquisition;
        read_taking(&acquisition, thread, event, event->words[2]);
        hold_stack_set(thread->history->holds, event->depth, &acquisition);
        break;
    }
    case EVENT_REQUEST:
        return on_request(thread, event);
    case EVENT_RETIRE:
        on_retire(memory, event);
        break;
    case EVENT_MISUSE:
        on_misuse(thread, event);
        break;
    case EVENT_BARRIER:
        on_barrier(thread, event);
        break;
    case EVENT_UNSEEN_HOLD:
        timeline_disregard_past(thread->history->timelines[FOR_ORDERS]);
        break;
    case EVENT_START_GATE:
        start_gates_ask(&thread->history->start_gates, address_of(event->words[0]),
                        op_mode(event->op));
        break;
    case EVENT_CREATE:
        thread->history->next_child_stack = stack_in(thread, event->words[0]);
        break;
    case EVENT_JOIN:
        on_join(thread, event);
        break;
    case EVENT_TIMER: {
        const Thread *child = thread_find(memory->session, thread->vfork_child);
        timers_set((child ? child : thread)->process->timers, (int32_t)event->words[0],
                   (int64_t)event->words[1], (int64_t)event->words[2]);
        break;
    }
    default:
        break;
    }
    return true;
}
