#include "breakpoints/channel/channel.h"

#include "base/each.h"
#include "breakpoints/inject/image.h"
#include "tracee/live.h"

#include <string.h>

enum {
    FIRST_TABLE = 4096,
    FIRST_HOLDS = 1024,
    FIRST_SEEN = 2048,
    FIRST_RING = 2048,
    LARGEST_RING = 512 << 10,
    LARGEST_SEEN = 32 << 20,
};

static void *local(const Recording *recording, Piece piece)
{
    return arena_at(recording->arena, piece);
}

static void *for_runner(const Recording *recording, Piece piece)
{
    if (!recording->view)
        return local(recording, piece);
    return (void *)address_add(recording->view, (int64_t)piece.offset);
}

static bool view_covers(Recording *recording, size_t end)
{
    if (!recording->view || end <= recording->view_size)
        return true;
    if (recording->view_is_final)
        return false;
    const size_t size = MIN((size_t)2 << g_bit_storage(end - 1), recording->arena->capacity);
    const Address view = inject_larger_view(&recording->injector, recording->view, size);
    if (view) {
        recording->view = view;
        recording->view_size = size;
    }
    /* With a thread at hand, a failure is a refusal, and trying again would only cost time. */
    recording->view_is_final =
        !view && (recording->injector.stop || remote_is_filtered(recording_target(recording)->pid));
    return view != NULL;
}

static Piece take(Recording *recording, size_t size)
{
    const Piece piece = arena_take(recording->arena, size);
    if (view_covers(recording, piece.offset + piece.size))
        return piece;
    arena_give(recording->arena, piece);
    return (Piece){0};
}

static bool replace(Recording *recording, Piece *piece, size_t size, GArray *outgrown)
{
    const Piece larger = take(recording, size);
    if (larger.size) {
        g_array_append_val(outgrown, *piece);
        *piece = larger;
    }
    return larger.size != 0;
}

static void give_all(Arena *arena, GArray *pieces)
{
    EACH (const Piece, piece, pieces)
        arena_give(arena, *piece);
    g_array_unref(pieces);
}

ProcessState *recording_process(const Recording *recording)
{
    return local(recording, recording->process);
}

static void point_roots(const Recording *recording, Roots *roots,
                        void *(*pointer)(const Recording *, Piece))
{
    roots->threads = pointer(recording, recording->threads);
    roots->thread_mask = recording->threads.size / sizeof(ThreadSlot) - 1;
    roots->rules = pointer(recording, recording->rules);
    roots->rule_mask = recording->rules.size / sizeof(Rule) - 1;
    roots->process = pointer(recording, recording->process);
    roots->arena = pointer(recording, (Piece){0});
}

void recording_publish(Recording *recording)
{
    point_roots(recording, &recording->roots, local);
    if (!recording->view)
        return;
    Roots roots = recording->roots;
    point_roots(recording, &roots, for_runner);
    Target *target = recording_target(recording);
    const size_t masks = offsetof(Roots, thread_mask);
    EACH (const Address, image, recording->images) {
        const Address at = address_add(*image, offsetof(ImageHead, roots));
        live_write(target, at, &roots, masks);
        live_write(target, address_add(at, masks), &roots.thread_mask, sizeof roots - masks);
    }
}

static Recording *complete(Recording *recording, size_t rules_size)
{
    recording->outgrown = g_array_new(false, false, sizeof(Piece));
    recording->tracks = g_ptr_array_new();
    recording->by_thread_pointer = g_hash_table_new(NULL, NULL);
    g_ptr_array_add(recording->arena->recordings, recording);
    recording->process = take(recording, sizeof(ProcessState));
    recording->threads = take(recording, FIRST_TABLE);
    recording->rules = take(recording, rules_size);
    if (recording->process.size && recording->threads.size && recording->rules.size)
        return recording;
    recording_free(recording);
    return NULL;
}

Recording *recording_new(const Injector *injector, const Foothold *foothold, const Roots *settings,
                         void *owner)
{
    const Recording fresh = {.arena = foothold->arena ? foothold->arena : arena_new(),
                             .owner = owner,
                             .injector = *injector,
                             .view = foothold->view,
                             .view_size = foothold->view_size,
                             .roots = *settings};
    if (!fresh.arena)
        return NULL;
    Recording *recording = g_memdup2(&fresh, sizeof fresh);
    recording->images = g_array_new(false, false, sizeof(Address));
    if (foothold->code && image_write(layout_target(injector->layout), foothold->code))
        g_array_append_val(recording->images, foothold->code);
    recording->stacks = g_hash_table_new(NULL, NULL);
    recording = complete(recording, FIRST_TABLE);
    if (recording)
        recording_publish(recording);
    return recording;
}

Recording *recording_fork(Recording *parent, const Injector *injector, void *owner)
{
    /* A child on int3 has to be able to share an arena of its own later. */
    Arena *arena = parent->view ? parent->arena : arena_new();
    if (!arena)
        return NULL;
    parent->shares_stacks = true;
    Recording *child = g_memdup2(parent, sizeof *parent);
    child->arena = arena;
    child->owner = owner;
    child->injector = *injector;
    child->slots_used = 0;
    child->images = g_array_copy(parent->images);
    g_hash_table_ref(child->stacks);
    if (!(child = complete(child, parent->rules.size)))
        return NULL;
    memcpy(local(child, child->rules), local(parent, parent->rules), parent->rules.size);
    recording_process(child)->unmappings = 1; /* inherited holds are checked once */
    recording_process(child)->sandboxed = recording_process(parent)->sandboxed;
    memcpy(recording_process(child)->generations, recording_process(parent)->generations,
           sizeof recording_process(child)->generations);
    if (arena != parent->arena)
        arena->drained = arena->header->sequence = parent->arena->drained;
    recording_publish(child);
    return child;
}

void recording_free(Recording *recording)
{
    Arena *arena = recording->arena;
    /* A released process may still be using its state. */
    const bool abandoned = recording->process.size && recording_process(recording)->released;
    while (recording->tracks->len > 0)
        track_free(g_ptr_array_index(recording->tracks, recording->tracks->len - 1));
    const Piece pieces[] = {recording->process, recording->threads, recording->rules};
    g_array_append_vals(recording->outgrown, pieces, G_N_ELEMENTS(pieces));
    arena->outlived |= abandoned;
    if (abandoned || arena->recordings->len == 1)
        g_array_set_size(recording->outgrown, 0);
    give_all(arena, recording->outgrown);
    g_array_unref(recording->images);
    g_ptr_array_unref(recording->tracks);
    g_hash_table_unref(recording->by_thread_pointer);
    g_hash_table_unref(recording->stacks);
    g_ptr_array_remove(arena->recordings, recording);
    g_free(recording);
    if (arena->recordings->len == 0)
        arena_free(arena);
}

typedef uint64_t Home(uint64_t key);

/* Both tables have two-word entries that start with their key, which is stored last. Returns
 * whether the key is new. */
static bool put_entry(const Recording *recording, Piece table, Home *home, const void *entry)
{
    uint64_t(*entries)[2] = local(recording, table);
    uint64_t words[2];
    memcpy(words, entry, sizeof words);
    const uint64_t mask = table.size / sizeof words - 1;
    for (uint64_t slot = home(words[0]), tries = 0; tries <= mask; slot++, tries++) {
        uint64_t *const place = entries[slot & mask];
        const uint64_t key = place[0];
        if (key && key != words[0])
            continue;
        __atomic_store_n(&place[1], words[1], __ATOMIC_RELEASE);
        __atomic_store_n(&place[0], words[0], __ATOMIC_RELEASE);
        return !key;
    }
    return false;
}

G_STATIC_ASSERT(sizeof(Rule) == 16 && sizeof(ThreadSlot) == 16);

/* Tables stay sparse, so that nearly every look-up ends at its first entry. */
static bool make_room(Recording *recording, Piece *table, Home *home, size_t wanted)
{
    const Piece old = *table;
    size_t size = old.size;
    while (wanted > size / sizeof(Rule) / 4)
        size *= 4;
    if (size > old.size && replace(recording, table, size, recording->outgrown)) {
        const Rule *kept = local(recording, old);
        for (size_t i = 0; i < old.size / sizeof(Rule); i++)
            if (kept[i].pc)
                put_entry(recording, *table, home, &kept[i]);
        recording_publish(recording);
    }
    return wanted < table->size / sizeof(Rule);
}

bool recording_add_rules(Recording *recording, const Rule *rules, size_t count)
{
    if (!make_room(recording, &recording->rules, rule_slot, recording->rules_used + count))
        return false;
    for (size_t i = 0; i < count; i++)
        recording->rules_used += put_entry(recording, recording->rules, rule_slot, &rules[i]);
    return true;
}

void recording_unshare_stacks(Recording *recording)
{
    if (!recording->shares_stacks)
        return;
    g_autoptr(GHashTable) shared = recording->stacks;
    recording->stacks = g_hash_table_new(NULL, NULL);
    recording->shares_stacks = false;
    GHashTableIter each;
    g_hash_table_iter_init(&each, shared);
    for (gpointer hash, stack; g_hash_table_iter_next(&each, &hash, &stack);)
        g_hash_table_insert(recording->stacks, hash, stack);
}

void recording_forget_code(Recording *recording)
{
    memset(local(recording, recording->rules), 0, recording->rules.size);
    recording->rules_used = 0;
    EACH_POINTER (Track, track, recording->tracks) {
        memset(local(recording, track->seen), 0, track->seen.size);
        memset(track->recent, 0, sizeof track->recent);
    }
}

Track *recording_track_at(const Recording *recording, uint64_t thread_pointer)
{
    return g_hash_table_lookup(recording->by_thread_pointer, GSIZE_TO_POINTER(thread_pointer));
}

ThreadState *track_state(const Track *track)
{
    return local(track->recording, track->state);
}

Hold *track_holds(const Track *track, size_t *count)
{
    const Address top = (Address)__atomic_load_n(&track_state(track)->top, __ATOMIC_ACQUIRE);
    const uint64_t index =
        (address_value(top) - address_value(track->holds_address)) / sizeof(Hold);
    *count = index < track->holds.size / sizeof(Hold) ? index : 0;
    return (Hold *)local(track->recording, track->holds) + 1;
}

static void point_holds(Track *track, size_t count)
{
    ThreadState *state = track_state(track);
    Hold *base = for_runner(track->recording, track->holds);
    track->holds_address = (Address)base;
    /* No call can name this as its lock, so an unlock never takes the base for a hold. */
    ((Hold *)local(track->recording, track->holds))->lock = address_of(UINT64_MAX);
    state->base = base;
    state->top = base + count;
    state->last = base + track->holds.size / sizeof(Hold) - 1;
}

static void point_journal(Track *track)
{
    ThreadState *state = track_state(track);
    state->seen = for_runner(track->recording, track->seen);
    state->seen_mask = track->seen.size / sizeof(uint64_t) - 1;
    state->ring = for_runner(track->recording, track->ring);
    state->ring_mask = track->ring.size / sizeof(uint64_t) - 1;
    state->room_until = 0;
}

static bool set_slot(Recording *recording, uint64_t thread_pointer, const Track *track)
{
    const ThreadSlot slot = {thread_pointer, track ? for_runner(recording, track->state) : NULL};
    if (!make_room(recording, &recording->threads, home_slot, recording->slots_used + 1))
        return false;
    recording->slots_used += put_entry(recording, recording->threads, home_slot, &slot);
    return true;
}

void recording_ignore_thread(Recording *recording, uint64_t thread_pointer)
{
    if (!recording_track_at(recording, thread_pointer))
        set_slot(recording, thread_pointer, NULL);
}

static bool point_track(Track *track, size_t hold_count)
{
    point_holds(track, hold_count);
    point_journal(track);
    return set_slot(track->recording, track->thread_pointer, track);
}

Track *track_new(Recording *recording, uint64_t thread_pointer, pid_t local_tid, void *owner)
{
    Track *track = g_new(Track, 1);
    *track = (Track){.recording = recording, .owner = owner, .thread_pointer = thread_pointer};
    track->outgrown = g_array_new(false, false, sizeof(Piece));
    track->state = take(recording, sizeof(ThreadState));
    track->holds = take(recording, FIRST_HOLDS);
    track->seen = take(recording, FIRST_SEEN);
    track->ring = take(recording, FIRST_RING);
    g_ptr_array_add(recording->tracks, track);
    g_hash_table_insert(recording->by_thread_pointer, GSIZE_TO_POINTER(thread_pointer), track);
    if (track->state.size && track->holds.size && track->seen.size && track->ring.size) {
        track_state(track)->tid = (uint32_t)local_tid;
        track_state(track)->serial = g_random_int();
        if (point_track(track, 0))
            return track;
    }
    track_free(track);
    return NULL;
}

void track_free(Track *track)
{
    Recording *recording = track->recording;
    const Piece pieces[] = {track->state, track->holds, track->seen, track->ring};
    g_array_append_vals(track->outgrown, pieces, G_N_ELEMENTS(pieces));
    g_ptr_array_remove_fast(recording->tracks, track);
    if (recording_process(recording)->released)
        g_array_set_size(track->outgrown, 0);
    /* The slot may have gone to a new thread on the same stack. */
    if (recording_track_at(recording, track->thread_pointer) == track) {
        g_hash_table_remove(recording->by_thread_pointer, GSIZE_TO_POINTER(track->thread_pointer));
        set_slot(recording, track->thread_pointer, NULL);
    }
    give_all(recording->arena, track->outgrown);
    g_free(track);
}

static bool resize_holds(Track *track, size_t size, const Hold *holds, size_t count)
{
    if (size > track->holds.size &&
        !replace(track->recording, &track->holds, size, track->outgrown))
        return false;
    memmove(local(track->recording, track->holds), holds - 1, (count + 1) * sizeof(Hold));
    point_holds(track, count);
    return true;
}

bool track_grow_holds(Track *track)
{
    size_t count;
    const Hold *holds = track_holds(track, &count);
    return resize_holds(track, track->holds.size * 4, holds, count);
}

void track_inherit(Track *child, const Track *parent)
{
    size_t count;
    const Hold *inherited = track_holds(parent, &count);
    if (count > 0)
        target_refresh_mappings(recording_target(child->recording));
    resize_holds(child, parent->holds.size, inherited, count);
    Hold *holds = track_holds(child, &count);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        /* A lock in shared memory is not copied: the parent goes on holding the one there is. */
        const Mapping *mapping =
            target_mapping_at(recording_target(child->recording), holds[i].lock);
        holds[i].op = (holds[i].op | OP_INHERITED) & ~(Op)(OP_REPORTED | OP_ACROSS_CREATE);
        if (!mapping || !mapping->shared)
            holds[kept++] = holds[i];
    }
    point_holds(child, kept);
    track_start_epoch(child);
}

void track_start_epoch(Track *track)
{
    size_t count;
    Hold *base = track_holds(track, &count) - 1;
    start_epoch(base, base + count);
}

void track_grow_journal(Track *track)
{
    Recording *recording = track->recording;
    const Piece old = track->seen;
    const size_t entries = old.size / sizeof(uint64_t);
    if (track->repeats > entries / 8 && old.size < LARGEST_SEEN &&
        replace(recording, &track->seen, old.size * 4, track->outgrown)) {
        const uint64_t *kept = local(recording, old);
        for (size_t i = 0; i < entries; i++)
            if (kept[i])
                put_seen(local(recording, track->seen), entries * 4 - 1, kept[i]);
        track->repeats = 0;
    }
    if (track->ring.size < LARGEST_RING && track->tail == track_state(track)->head)
        replace(recording, &track->ring, track->ring.size * 4, track->outgrown);
    point_journal(track);
}

bool recording_inject(Recording *recording)
{
    Arena *arena = recording->arena;
    const size_t size =
        MIN(MAX(FIRST_VIEW, (size_t)1 << g_bit_storage(arena->used)), arena->capacity);
    if (recording->images->len == 0 || arena->shared)
        return false;
    recording->view = inject_arena(&recording->injector, arena,
                                   g_array_index(recording->images, Address, 0), size);
    if (!recording->view)
        return false;
    recording->view_size = size;
    EACH_POINTER (Track, track, recording->tracks) {
        size_t count;
        track_holds(track, &count);
        point_track(track, count);
    }
    recording_publish(recording);
    return true;
}
