#include "breakpoints/channel/reader.h"

#include "base/each.h"
#include "breakpoints/channel/unwind_rules.h"
#include "breakpoints/recorder/in_supervisor.h"
#include "runtimes/runtime.h"
#include "symbolize/unwind/stacks.h"

/* The next unread event of one thread. */
typedef struct {
    ThreadProbes *track;
    const uint64_t *ring;
    uint64_t mask, head, sequence;
    uint64_t ahead; /* the records before this have been announced as upcoming */
} Cursor;

typedef struct {
    unsigned type;
    Op op;
    uint64_t number;
    uint32_t count;
    uint64_t words[MOST_RECORD_WORDS];
} Record;

static StackId reader_stack(ThreadProbes *track, uint64_t hash)
{
    __auto_type recent = &track->recent[(hash >> 32) % G_N_ELEMENTS(track->recent)];
    if (recent->hash != hash || recent->stack == NO_STACK) {
        recent->hash = hash;
        recent->stack =
            GPOINTER_TO_UINT(g_hash_table_lookup(track->channel->stacks, GSIZE_TO_POINTER(hash)));
    }
    return recent->stack;
}

static bool define_stack(Channel *channel, const Record *event)
{
    Place places[RECORDED_FRAMES];
    size_t count = 0;
    if (event->count == 0)
        return true;
    for (uint32_t i = 1; i < event->count; i++) {
        places[count] = layout_locate(channel->injector.layout, address_of(event->words[i] - 1));
        count += places[count].module != NULL;
    }
    return g_hash_table_insert(channel->stacks, GSIZE_TO_POINTER(event->words[0]),
                               GUINT_TO_POINTER(stack_intern(places, count)));
}

Hold reader_hold(ThreadProbes *track, const HoldEntry *entry)
{
    const Op op = entry->op;
    const LockType *type = lock_type_at(op_type_number(op));
    return (Hold){entry->lock,
                  type,
                  entry->tag,
                  entry->site ? reader_stack(track, entry->site) : NO_STACK,
                  type->kind,
                  op_mode(op),
                  op_manner(op) == MANNER_TRY,
                  op & OP_UNTAGGED,
                  op & OP_SHARED,
                  op & OP_WRITER_FIRST,
                  op & OP_ACROSS_CREATE};
}

static bool read_record(Cursor *cursor, Record *record)
{
    uint64_t at = cursor->track->tail + 1;
    const uint64_t meta = cursor->ring[at++ & cursor->mask];
    record->type = meta & 0xff;
    record->count = (uint32_t)meta >> 8;
    record->op = (Op)(meta >> 32);
    record->number = cursor->ring[at++ & cursor->mask];
    if (record->type > RECORD_STACK || record->count == 0 || record->count > MOST_RECORD_WORDS ||
        at + record->count > cursor->head) {
        channel_blind(cursor->track->channel,
                      "it overwrote dlwatch's records, so lock orders may have been missed");
        cursor->track->tail = cursor->head;
        return false;
    }
    record->words[1] = record->words[2] = record->words[3] = 0;
    for (uint32_t i = 0; i < record->count; i++)
        record->words[i] = cursor->ring[at++ & cursor->mask];
    cursor->track->tail = at;
    return true;
}

static News deliver(ThreadProbes *track, const Record *record, uint64_t sequence)
{
    const uint64_t *words = record->words;
    const ProbeHandlers *handlers = track->channel->handlers;
    if (record->type == RECORD_STACK)
        return define_stack(track->channel, record) ? NEWS_FRESH : NEWS_REPEATED;
    Event event = {.type = (EventType)record->type, .sequence = sequence, .depth = record->number};
    if (event.type == EVENT_JOIN) {
        event.join = (typeof(event.join)){address_of(words[0]), (int)words[1], (int64_t)words[2]};
    } else if (event.type == EVENT_TIMER) {
        event.timer =
            (typeof(event.timer)){(int32_t)words[0], (int64_t)words[1], (int64_t)words[2]};
    } else {
        event.object = reader_hold(track, &(HoldEntry){address_of(words[0]), words[1],
                                                       .site = words[2], .op = record->op});
        event.stack = words[3] ? reader_stack(track, words[3]) : NO_STACK;
    }
    if (event.type == EVENT_MISUSE)
        event.misuse = (Misuse)MIN(record->number, MISUSE_HELD_DESTROY);
    if (event.type == EVENT_BARRIER)
        event.barrier_capacity = (uint32_t)record->number;
    return handlers->on_event(handlers->context, track->owner, &event);
}

/* An event past the limit may depend on one that was not yet visible when its ring was read. */
static bool has_event(Cursor *cursor, uint64_t limit)
{
    if (cursor->track->tail == cursor->head)
        return false;
    cursor->sequence = cursor->ring[cursor->track->tail & cursor->mask];
    return cursor->sequence <= limit ||
           cursor->sequence > __atomic_load_n(&cursor->track->channel->arena->header->sequence,
                                              __ATOMIC_RELAXED); /* garbage must not block a ring */
}

/* A hold is never parted from its request. The words are not checked, as they are only a hint. */
static void look_ahead(Cursor *cursor)
{
    enum { WORDS_AHEAD = 256, WORDS_FETCHED_AHEAD = 128 };
    const ProbeHandlers *handlers = cursor->track->channel->handlers;
    const uint64_t *ring = cursor->ring;
    const uint64_t mask = cursor->mask, until = cursor->track->tail + WORDS_AHEAD;
    for (unsigned type = EVENT_REQUEST; handlers->on_upcoming && cursor->ahead < cursor->head &&
                                        (type == EVENT_HOLD || cursor->ahead < until);) {
        const uint64_t at = cursor->ahead, meta = ring[(at + 1) & mask];
        type = meta & 0xff;
        cursor->ahead += MIN(RECORD_HEAD_WORDS + (meta >> 8 & 0xff), cursor->head - at);
        __builtin_prefetch(&ring[(at + WORDS_FETCHED_AHEAD) & mask]);
        if ((type == EVENT_HOLD || type == EVENT_REQUEST) &&
            !handlers->on_upcoming(cursor->track->owner, ring[(at + 2) & mask],
                                   address_of(ring[(at + RECORD_HEAD_WORDS) & mask]),
                                   op_mode((Op)(meta >> 32))))
            cursor->ahead = cursor->head;
    }
}

/* The cursors form a heap with the earliest event on top. */
static void sift_down(Cursor *heap, size_t count, size_t at)
{
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1].sequence < heap[child].sequence;
        if (heap[at].sequence <= heap[child].sequence)
            return;
        const Cursor later = heap[at];
        heap[at] = heap[child];
        heap[child] = later;
    }
}

static void add_cursor(GArray *cursors, ThreadProbes *track, uint64_t limit)
{
    const uint64_t head = __atomic_load_n(&track_state(track)->head, __ATOMIC_ACQUIRE);
    if (head == track->tail)
        return;
    Cursor cursor = {track,
                     arena_at(track->channel->arena, track->ring),
                     track->ring.size / sizeof(uint64_t) - 1,
                     head,
                     0,
                     track->tail};
    if (head - track->tail > cursor.mask + 1)
        track->tail = head;
    if (has_event(&cursor, limit))
        g_array_append_val(cursors, cursor);
}

void reader_drain(Arena *arena)
{
    const uint64_t limit = __atomic_load_n(&arena->header->sequence, __ATOMIC_SEQ_CST);
    g_autoptr(GArray) cursors = g_array_new(false, false, sizeof(Cursor));
    EACH_POINTER (const Channel, channel, arena->channels)
        EACH_POINTER (ThreadProbes, track, channel->tracks)
            add_cursor(cursors, track, limit);
    arena->drained = limit;
    Cursor *heap = (Cursor *)(void *)cursors->data;
    size_t count = cursors->len;
    for (size_t i = count / 2; i-- > 0;)
        sift_down(heap, count, i);
    while (count > 0) {
        ThreadProbes *track = heap->track;
        Record record;
        look_ahead(heap);
        if (read_record(heap, &record))
            track_note_news(track, deliver(track, &record, heap->sequence));
        if (!has_event(heap, limit)) {
            __atomic_store_n(&track_state(track)->tail, track->tail, __ATOMIC_RELEASE);
            *heap = heap[--count];
        }
        sift_down(heap, count, 0);
    }
}

static Query describe_query(QueryKind kind, const Call *call)
{
    const Op op = (Op)call->op;
    Query query = {kind,
                   {call->arguments[0], call->arguments[1]},
                   op_action(op) == ACTION_LOCK ? lock_type_at(op_type_number(op)) : NULL,
                   {{0}, 0}};
    registers_set(&query.caller, DWARF_SP, address_value(call->sp) + sizeof(Address));
    registers_set(&query.caller, DWARF_FP, address_value(call->fp));
    for (size_t i = 0; !op_needs_result(op) && i < PRESERVED_REGISTERS; i++)
        registers_set(&query.caller, preserved_registers[i], call->preserved[i]);
    return query;
}

static void supply_rules(ThreadProbes *track, const Call *call)
{
    /* Any other lock is named from the frames of a thread that waits here. */
    const bool is_static =
        layout_locate(track->channel->injector.layout, address_of(call->arguments[0])).module;
    /* That one rule needs no access to the target's memory, which it may have taken away. */
    rules_learn(track->channel, track_state(track)->unknown_pc, is_static);
    supervisor_run_learn_stack(track->channel, call->sp, call->fp, is_static);
}

Reply reader_reply(ThreadProbes *track, QueryKind kind)
{
    const ProbeHandlers *handlers = track->channel->handlers;
    const Call call = track_state(track)->asked_in;
    if (kind == QUERY_NEW_SITE)
        supply_rules(track, &call);
    else
        reader_drain(track->channel->arena);
    if (kind == QUERY_RING)
        track_grow_journal(track);
    if (kind == QUERY_PAIRS)
        track_grow_pairs(track);
    if (kind == QUERY_HOLDS && !track_grow_holds(track)) {
        channel_blind(track->channel,
                      "there was no memory to record all the locks that one thread holds");
        return REPLY_NO;
    }
    if (kind < QUERY_NEW_SITE || kind >= QUERY_KINDS)
        return REPLY_YES;
    const Query query = describe_query(kind, &call);
    const Reply reply = handlers->on_query(handlers->context, track->owner, &query);
    track->kept_waiting = reply == REPLY_LATER;
    return reply;
}

void reader_reply_late(ThreadProbes *track, bool answer)
{
    ThreadState *state = track_state(track);
    track->kept_waiting = false;
    state->answer = answer;
    __atomic_store_n(&state->ask, QUERY_NOTHING, __ATOMIC_RELEASE);
    arena_wake(&state->ask);
}

void reader_serve_process_query(Channel *channel, uint64_t reason)
{
    reader_drain(channel->arena);
    const uint64_t thread_pointer = reason & ~(uint64_t)LOADER_CHANGED;
    if (reason & LOADER_CHANGED)
        channel->on_loader(channel->probes);
    if (!thread_pointer || (reason & LOADER_CHANGED && channel_track_at(channel, thread_pointer)))
        return;
    /* Before glibc 2.34, the first thread learns its own id only after the loader has finished. */
    if (!channel->handlers->on_unknown_thread(channel->handlers->context, channel->owner,
                                              address_of(thread_pointer)) &&
        !(reason & LOADER_CHANGED))
        channel_ignore_thread(channel, thread_pointer);
}

static void serve_recording(Channel *channel)
{
    ProcessState *process = channel_process(channel);
    const uint64_t reason = __atomic_load_n(&process->process_query, __ATOMIC_ACQUIRE);
    if (reason) {
        reader_serve_process_query(channel, reason);
        __atomic_store_n(&process->process_query, 0, __ATOMIC_RELEASE);
        __atomic_add_fetch(&process->process_replies, 1, __ATOMIC_RELEASE);
        arena_wake(&process->process_replies);
    }
    EACH_POINTER (ThreadProbes, track, channel->tracks) {
        const QueryKind query = __atomic_load_n(&track_state(track)->ask, __ATOMIC_ACQUIRE);
        if (query == QUERY_NOTHING || track->kept_waiting)
            continue;
        const Reply answer = reader_reply(track, query);
        if (answer != REPLY_LATER)
            reader_reply_late(track, answer == REPLY_YES);
    }
}

static bool has_wakeup(const Arena *arena)
{
    return __atomic_load_n(&arena->header->wakeups, __ATOMIC_SEQ_CST) != arena->wakeups_seen;
}

bool probes_serve(void)
{
    bool woken = false;
    EACH_POINTER (Arena, arena, arenas()) {
        if (!has_wakeup(arena))
            continue;
        woken = true;
        arena->wakeups_seen = __atomic_load_n(&arena->header->wakeups, __ATOMIC_SEQ_CST);
        EACH_POINTER (Channel, channel, arena->channels)
            serve_recording(channel);
        reader_drain(arena);
    }
    return woken;
}

void probes_set_polling(bool polling)
{
    EACH_POINTER (Arena, arena, arenas())
        __atomic_store_n(&arena->header->listening, polling, __ATOMIC_SEQ_CST);
}

bool probes_have_queries(void)
{
    EACH_POINTER (const Arena, arena, arenas())
        if (has_wakeup(arena))
            return true;
    return false;
}

void probes_flush(void)
{
    EACH_POINTER (Arena, arena, arenas())
        reader_drain(arena);
}

bool probes_need_polling(void)
{
    EACH_POINTER (const Arena, arena, arenas())
        EACH_POINTER (const Channel, channel, arena->channels)
            if (channel_process(channel)->sandboxed)
                return true;
    return false;
}
