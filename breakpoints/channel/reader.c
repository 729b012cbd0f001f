#include "breakpoints/channel/reader.h"

#include "base/each.h"
#include "breakpoints/channel/unwind_rules.h"
#include "breakpoints/recorder/in_supervisor.h"
#include "symbolize/unwind/stacks.h"

/* The next unread event of one thread. */
typedef struct {
    Track *track;
    const uint64_t *ring;
    uint64_t mask, head, sequence;
} Cursor;

static const Listener *listener;

void listener_set(const Listener *chosen)
{
    listener = chosen;
}

const Listener *listener_get(void)
{
    return listener;
}

StackId listener_stack(Track *track, uint64_t hash)
{
    __auto_type recent = &track->recent[(hash >> 32) % G_N_ELEMENTS(track->recent)];
    if (recent->hash != hash || recent->stack == NO_STACK) {
        recent->hash = hash;
        recent->stack =
            GPOINTER_TO_UINT(g_hash_table_lookup(track->recording->stacks, GSIZE_TO_POINTER(hash)));
    }
    return recent->stack;
}

static bool define_stack(Recording *recording, const Event *event)
{
    Place places[STACK_FRAMES];
    size_t count = 0;
    if (event->count == 0)
        return true;
    for (uint32_t i = 1; i < event->count; i++) {
        places[count] = layout_locate(recording->injector.layout, address_of(event->words[i] - 1));
        count += places[count].module != NULL;
    }
    return g_hash_table_insert(recording->stacks, GSIZE_TO_POINTER(event->words[0]),
                               GUINT_TO_POINTER(stack_intern(places, count)));
}

static bool read_event(Cursor *cursor, Event *event)
{
    static const uint32_t least_words[EVENT_TYPES] = {
        [EVENT_STACK] = 1,       [EVENT_HOLD] = 3,       [EVENT_REQUEST] = 4, [EVENT_RETIRE] = 1,
        [EVENT_MISUSE] = 3,      [EVENT_BARRIER] = 3,    [EVENT_CREATE] = 1,  [EVENT_JOIN] = 3,
        [EVENT_UNSEEN_HOLD] = 1, [EVENT_START_GATE] = 1, [EVENT_ACQUIRE] = 1, [EVENT_RELEASE] = 1,
        [EVENT_TIMER] = 3,
    };
    uint64_t at = cursor->track->tail + 1;
    const uint64_t meta = cursor->ring[at++ & cursor->mask];
    event->sequence = cursor->sequence;
    event->type = (EventType)(meta & 0xff);
    event->count = (uint32_t)meta >> 8;
    event->op = (Op)(meta >> 32);
    event->depth = cursor->ring[at++ & cursor->mask];
    if (event->type >= EVENT_TYPES || event->count < least_words[event->type] ||
        event->count > G_N_ELEMENTS(event->words) || at + event->count > cursor->head) {
        listener->blind(cursor->track->recording->owner,
                        "it overwrote dlwatch's records, so lock orders may have been missed");
        cursor->track->tail = cursor->head;
        return false;
    }
    for (uint32_t i = 0; i < event->count; i++)
        event->words[i] = cursor->ring[at++ & cursor->mask];
    cursor->track->tail = at;
    return true;
}

/* An event past the limit may depend on one that was not yet visible when its ring was read. */
static bool has_event(Cursor *cursor, uint64_t limit)
{
    if (cursor->track->tail == cursor->head)
        return false;
    cursor->sequence = cursor->ring[cursor->track->tail & cursor->mask];
    return cursor->sequence <= limit ||
           cursor->sequence > __atomic_load_n(&cursor->track->recording->arena->header->sequence,
                                              __ATOMIC_RELAXED); /* garbage must not block a ring */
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

static void add_cursor(GArray *cursors, Track *track, uint64_t limit)
{
    const uint64_t head = __atomic_load_n(&track_state(track)->head, __ATOMIC_ACQUIRE);
    if (head == track->tail)
        return;
    Cursor cursor = {track, arena_at(track->recording->arena, track->ring),
                     track->ring.size / sizeof(uint64_t) - 1, head, 0};
    if (head - track->tail > cursor.mask + 1)
        track->tail = head;
    if (has_event(&cursor, limit))
        g_array_append_val(cursors, cursor);
}

void listener_drain(Arena *arena)
{
    const uint64_t limit = __atomic_load_n(&arena->header->sequence, __ATOMIC_SEQ_CST);
    g_autoptr(GArray) cursors = g_array_new(false, false, sizeof(Cursor));
    EACH_POINTER (const Recording, recording, arena->recordings)
        EACH_POINTER (Track, track, recording->tracks)
            add_cursor(cursors, track, limit);
    arena->drained = limit;
    Cursor *heap = (Cursor *)(void *)cursors->data;
    size_t count = cursors->len;
    for (size_t i = count / 2; i-- > 0;)
        sift_down(heap, count, i);
    while (count > 0) {
        Track *track = heap->track;
        Event event;
        if (read_event(heap, &event))
            track->repeats += !(event.type == EVENT_STACK ? define_stack(track->recording, &event)
                                                          : listener->event(track->owner, &event));
        if (!has_event(heap, limit)) {
            __atomic_store_n(&track_state(track)->tail, track->tail, __ATOMIC_RELEASE);
            *heap = heap[--count];
        }
        sift_down(heap, count, 0);
    }
}

Answer listener_answer(Track *track, Ask question)
{
    const Call call = track_state(track)->asked_in;
    if (question == ASK_RULE) {
        /* Any other lock is named from the frames of a thread that waits here. */
        const bool is_static =
            layout_locate(track->recording->injector.layout, address_of(call.arguments[0]))
                .module != NULL;
        /* That one rule needs no access to the target's memory, which it may have taken away. */
        rules_learn(track->recording, track_state(track)->unknown_pc, is_static);
        host_learn_stack(track->recording, call.sp, call.fp, is_static);
        listener->new_site(track->owner, &call);
        return ANSWER_YES;
    }
    listener_drain(track->recording->arena);
    if (question == ASK_RING)
        track_grow_journal(track);
    if (question == ASK_HOLDS && !track_grow_holds(track)) {
        listener->blind(track->recording->owner,
                        "there was no memory to record all the locks that one thread holds");
        return ANSWER_NO;
    }
    if (question < ASK_STEER || question > ASK_PTRACE)
        return ANSWER_YES;
    const Answer answer = listener->question(track->owner, question, &call);
    track->kept_waiting = answer == ANSWER_LATER;
    return answer;
}

void listener_answer_late(Track *track, bool answer)
{
    ThreadState *state = track_state(track);
    track->kept_waiting = false;
    state->answer = answer;
    __atomic_store_n(&state->ask, ASK_NOTHING, __ATOMIC_RELEASE);
    arena_wake(&state->ask);
}

void listener_answer_knock(Recording *recording, uint64_t reason)
{
    listener_drain(recording->arena);
    const uint64_t thread_pointer = reason & ~(uint64_t)KNOCK_LOADER;
    if (reason & KNOCK_LOADER)
        listener->loader(recording->owner);
    if (!thread_pointer || (reason & KNOCK_LOADER && recording_track_at(recording, thread_pointer)))
        return;
    /* Before glibc 2.34, the first thread learns its own id only after the loader has finished. */
    if (!listener->stranger(recording->owner, thread_pointer) && !(reason & KNOCK_LOADER))
        recording_ignore_thread(recording, thread_pointer);
}

static void serve_recording(Recording *recording)
{
    ProcessState *process = recording_process(recording);
    const uint64_t reason = __atomic_load_n(&process->knock, __ATOMIC_ACQUIRE);
    if (reason) {
        listener_answer_knock(recording, reason);
        __atomic_store_n(&process->knock, 0, __ATOMIC_RELEASE);
        __atomic_add_fetch(&process->knocks_answered, 1, __ATOMIC_RELEASE);
        arena_wake(&process->knocks_answered);
    }
    EACH_POINTER (Track, track, recording->tracks) {
        const Ask question = __atomic_load_n(&track_state(track)->ask, __ATOMIC_ACQUIRE);
        if (question == ASK_NOTHING || track->kept_waiting)
            continue;
        const Answer answer = listener_answer(track, question);
        if (answer != ANSWER_LATER)
            listener_answer_late(track, answer == ANSWER_YES);
    }
}

static bool has_rung(const Arena *arena)
{
    return __atomic_load_n(&arena->header->bell, __ATOMIC_SEQ_CST) != arena->bell_heard;
}

bool listener_serve(void)
{
    bool rang = false;
    EACH_POINTER (Arena, arena, arenas()) {
        if (!has_rung(arena))
            continue;
        rang = true;
        arena->bell_heard = __atomic_load_n(&arena->header->bell, __ATOMIC_SEQ_CST);
        EACH_POINTER (Recording, recording, arena->recordings)
            serve_recording(recording);
        listener_drain(arena);
    }
    return rang;
}

void listener_set_polling(bool polling)
{
    EACH_POINTER (Arena, arena, arenas())
        __atomic_store_n(&arena->header->listening, polling, __ATOMIC_SEQ_CST);
}

bool listener_bell_rang(void)
{
    EACH_POINTER (const Arena, arena, arenas())
        if (has_rung(arena))
            return true;
    return false;
}
