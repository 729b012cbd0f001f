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
    FIRST_PAIRS = 256 << 10,
    LARGEST_PAIRS = 16 << 20,
};

static void *local(const Channel *channel, Piece piece)
{
    return arena_at(channel->arena, piece);
}

static void *for_runner(const Channel *channel, Piece piece)
{
    if (!channel->view)
        return local(channel, piece);
    return (void *)address_add(channel->view, (int64_t)piece.offset);
}

static bool view_covers(Channel *channel, size_t end)
{
    if (!channel->view || end <= channel->view_size)
        return true;
    if (channel->view_is_final)
        return false;
    const size_t size = MIN((size_t)2 << g_bit_storage(end - 1), channel->arena->capacity);
    const Address view = inject_larger_view(&channel->injector, channel->view, size);
    if (view) {
        channel->view = view;
        channel->view_size = size;
    }
    /* With a thread at hand, a failure is a refusal, and trying again would only cost time. */
    channel->view_is_final =
        !view && (channel->injector.stop || remote_is_filtered(channel_target(channel)->pid));
    return view != NULL;
}

static Piece take(Channel *channel, size_t size)
{
    const Piece piece = arena_take(channel->arena, size);
    if (view_covers(channel, piece.offset + piece.size))
        return piece;
    arena_give(channel->arena, piece);
    return (Piece){0};
}

static bool replace(Channel *channel, Piece *piece, size_t size, GArray *outgrown)
{
    const Piece larger = take(channel, size);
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

ProcessState *channel_process(const Channel *channel)
{
    return local(channel, channel->process);
}

static void point_roots(const Channel *channel, Roots *roots,
                        void *(*pointer)(const Channel *, Piece))
{
    roots->threads = pointer(channel, channel->threads);
    roots->thread_mask = channel->threads.size / sizeof(ThreadSlot) - 1;
    roots->rules = pointer(channel, channel->rules);
    roots->rule_mask = channel->rules.size / sizeof(Rule) - 1;
    roots->process = pointer(channel, channel->process);
    roots->arena = pointer(channel, (Piece){0});
}

void channel_publish(Channel *channel)
{
    point_roots(channel, &channel->roots, local);
    if (!channel->view)
        return;
    Roots roots = channel->roots;
    point_roots(channel, &roots, for_runner);
    Target *target = channel_target(channel);
    const size_t masks = offsetof(Roots, thread_mask);
    EACH (const Address, image, channel->images) {
        const Address at = address_add(*image, offsetof(ImageHead, roots));
        live_write(target, at, &roots, masks);
        live_write(target, address_add(at, masks), &roots.thread_mask, sizeof roots - masks);
    }
}

static Channel *complete(Channel *channel, size_t rules_size)
{
    channel->outgrown = g_array_new(false, false, sizeof(Piece));
    channel->tracks = g_ptr_array_new();
    channel->by_thread_pointer = g_hash_table_new(NULL, NULL);
    g_ptr_array_add(channel->arena->channels, channel);
    channel->process = take(channel, sizeof(ProcessState));
    channel->threads = take(channel, FIRST_TABLE);
    channel->rules = take(channel, rules_size);
    if (channel->process.size && channel->threads.size && channel->rules.size)
        return channel;
    channel_free(channel);
    return NULL;
}

Channel *channel_new(const Injector *injector, const ExecMappings *mapped, const Roots *settings,
                     AddressSpace *owner)
{
    const Channel fresh = {.arena = mapped->arena ? mapped->arena : arena_new(),
                           .owner = owner,
                           .injector = *injector,
                           .view = mapped->view,
                           .view_size = mapped->view_size,
                           .roots = *settings};
    if (!fresh.arena)
        return NULL;
    Channel *channel = g_memdup2(&fresh, sizeof fresh);
    channel->images = g_array_new(false, false, sizeof(Address));
    if (mapped->code && image_write(layout_target(injector->layout), mapped->code))
        g_array_append_val(channel->images, mapped->code);
    channel->stacks = g_hash_table_new(NULL, NULL);
    channel = complete(channel, FIRST_TABLE);
    if (channel)
        channel_publish(channel);
    return channel;
}

Channel *channel_fork(Channel *parent, const Injector *injector, AddressSpace *owner)
{
    parent->shares_stacks = true;
    Channel *child = g_memdup2(parent, sizeof *parent);
    child->owner = owner;
    child->injector = *injector;
    child->slots_used = 0;
    child->images = g_array_copy(parent->images);
    g_hash_table_ref(child->stacks);
    if (!(child = complete(child, parent->rules.size)))
        return NULL;
    memcpy(local(child, child->rules), local(parent, parent->rules), parent->rules.size);
    channel_process(child)->unmappings = 1; /* inherited holds are checked once */
    channel_process(child)->orders_off = channel_process(parent)->orders_off;
    channel_process(child)->sandboxed = channel_process(parent)->sandboxed;
    memcpy(channel_process(child)->generations, channel_process(parent)->generations,
           sizeof channel_process(child)->generations);
    channel_publish(child);
    return child;
}

void channel_free(Channel *channel)
{
    Arena *arena = channel->arena;
    /* A released process may still be using its state. */
    const bool abandoned = channel->process.size && channel_process(channel)->released;
    while (channel->tracks->len > 0)
        track_free(g_ptr_array_index(channel->tracks, channel->tracks->len - 1));
    const Piece pieces[] = {channel->process, channel->threads, channel->rules};
    g_array_append_vals(channel->outgrown, pieces, G_N_ELEMENTS(pieces));
    arena->may_stay_mapped |= abandoned;
    if (abandoned || arena->channels->len == 1)
        g_array_set_size(channel->outgrown, 0);
    give_all(arena, channel->outgrown);
    g_array_unref(channel->images);
    g_ptr_array_unref(channel->tracks);
    g_hash_table_unref(channel->by_thread_pointer);
    g_hash_table_unref(channel->stacks);
    g_ptr_array_remove(arena->channels, channel);
    g_free(channel);
    if (arena->channels->len == 0)
        arena_free(arena);
}

typedef uint64_t Home(uint64_t key);

/* Both tables have two-word entries that start with their key, which is stored last. Returns
 * whether the key is new. */
static bool put_entry(const Channel *channel, Piece table, Home *home, const void *entry)
{
    uint64_t(*entries)[2] = local(channel, table);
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
static bool make_room(Channel *channel, Piece *table, Home *home, size_t wanted)
{
    const Piece old = *table;
    size_t size = old.size;
    while (wanted > size / sizeof(Rule) / 4)
        size *= 4;
    if (size > old.size && replace(channel, table, size, channel->outgrown)) {
        const Rule *kept = local(channel, old);
        for (size_t i = 0; i < old.size / sizeof(Rule); i++)
            if (kept[i].pc)
                put_entry(channel, *table, home, &kept[i]);
        channel_publish(channel);
    }
    return wanted < table->size / sizeof(Rule);
}

bool channel_add_rules(Channel *channel, const Rule *rules, size_t count)
{
    if (!make_room(channel, &channel->rules, rule_slot, channel->rules_used + count))
        return false;
    for (size_t i = 0; i < count; i++)
        channel->rules_used += put_entry(channel, channel->rules, rule_slot, &rules[i]);
    return true;
}

void channel_unshare_stacks(Channel *channel)
{
    if (!channel->shares_stacks)
        return;
    g_autoptr(GHashTable) shared = channel->stacks;
    channel->stacks = g_hash_table_new(NULL, NULL);
    channel->shares_stacks = false;
    GHashTableIter each;
    g_hash_table_iter_init(&each, shared);
    for (gpointer hash, stack; g_hash_table_iter_next(&each, &hash, &stack);)
        g_hash_table_insert(channel->stacks, hash, stack);
}

void channel_forget_code(Channel *channel)
{
    memset(local(channel, channel->rules), 0, channel->rules.size);
    channel->rules_used = 0;
    EACH_POINTER (ThreadProbes, track, channel->tracks) {
        memset(local(channel, track->seen), 0, track->seen.size);
        memset(local(channel, track->pairs), 0, track->pairs.size);
        memset(track->recent, 0, sizeof track->recent);
    }
}

ThreadProbes *channel_track_at(const Channel *channel, uint64_t thread_pointer)
{
    return g_hash_table_lookup(channel->by_thread_pointer, GSIZE_TO_POINTER(thread_pointer));
}

ThreadState *track_state(const ThreadProbes *track)
{
    return local(track->channel, track->state);
}

HoldEntry *track_holds(const ThreadProbes *track, size_t *count)
{
    const Address top = (Address)__atomic_load_n(&track_state(track)->top, __ATOMIC_ACQUIRE);
    const uint64_t index =
        (address_value(top) - address_value(track->holds_address)) / sizeof(HoldEntry);
    *count = index < track->holds.size / sizeof(HoldEntry) ? index : 0;
    return (HoldEntry *)local(track->channel, track->holds) + 1;
}

static void point_holds(ThreadProbes *track, size_t count)
{
    ThreadState *state = track_state(track);
    HoldEntry *base = for_runner(track->channel, track->holds);
    HoldEntry *holds = local(track->channel, track->holds);
    track->holds_address = (Address)base;
    /* No call can name this as its lock, so an unlock never takes the base for a hold. */
    holds->lock = address_of(UINT64_MAX);
    if (state->first_gap)
        count = (size_t)(move_holds_down(holds + 1, holds + 1, holds + count) - holds);
    state->first_gap = state->latest_gap = NULL;
    state->base = base;
    state->top = base + count;
    state->last = base + track->holds.size / sizeof(HoldEntry) - 1;
}

static void point_journal(ThreadProbes *track)
{
    ThreadState *state = track_state(track);
    state->seen = for_runner(track->channel, track->seen);
    state->seen_mask = track->seen.size / sizeof(uint64_t) - 1;
    state->ring = for_runner(track->channel, track->ring);
    state->ring_mask = track->ring.size / sizeof(uint64_t) - 1;
    state->room_until = 0;
    state->pairs = for_runner(track->channel, track->pairs);
    state->pair_mask = track->pairs.size ? track->pairs.size / sizeof(PairEntry) - 1 : 0;
}

static bool set_slot(Channel *channel, uint64_t thread_pointer, const ThreadProbes *track)
{
    const ThreadSlot slot = {thread_pointer, track ? for_runner(channel, track->state) : NULL};
    if (!make_room(channel, &channel->threads, home_slot, channel->slots_used + 1))
        return false;
    channel->slots_used += put_entry(channel, channel->threads, home_slot, &slot);
    return true;
}

void channel_ignore_thread(Channel *channel, uint64_t thread_pointer)
{
    if (!channel_track_at(channel, thread_pointer))
        set_slot(channel, thread_pointer, NULL);
}

ThreadProbes *track_new(Channel *channel, uint64_t thread_pointer, pid_t local_tid, Thread *owner)
{
    ThreadProbes *track = g_new(ThreadProbes, 1);
    *track = (ThreadProbes){.channel = channel, .owner = owner, .thread_pointer = thread_pointer};
    track->outgrown = g_array_new(false, false, sizeof(Piece));
    track->state = take(channel, sizeof(ThreadState));
    track->holds = take(channel, FIRST_HOLDS);
    track->seen = take(channel, FIRST_SEEN);
    track->ring = take(channel, FIRST_RING);
    g_ptr_array_add(channel->tracks, track);
    g_hash_table_insert(channel->by_thread_pointer, GSIZE_TO_POINTER(thread_pointer), track);
    if (track->state.size && track->holds.size && track->seen.size && track->ring.size) {
        track_state(track)->tid = (uint32_t)local_tid;
        track_state(track)->serial = g_random_int();
        point_holds(track, 0);
        point_journal(track);
        if (set_slot(channel, thread_pointer, track))
            return track;
    }
    track_free(track);
    return NULL;
}

void track_free(ThreadProbes *track)
{
    Channel *channel = track->channel;
    const Piece pieces[] = {track->state, track->holds, track->seen, track->pairs, track->ring};
    g_array_append_vals(track->outgrown, pieces, G_N_ELEMENTS(pieces));
    g_ptr_array_remove_fast(channel->tracks, track);
    if (channel_process(channel)->released)
        g_array_set_size(track->outgrown, 0);
    /* The slot may have gone to a new thread on the same stack. */
    if (channel_track_at(channel, track->thread_pointer) == track) {
        g_hash_table_remove(channel->by_thread_pointer, GSIZE_TO_POINTER(track->thread_pointer));
        set_slot(channel, track->thread_pointer, NULL);
    }
    give_all(channel->arena, track->outgrown);
    g_free(track);
}

static bool resize_holds(ThreadProbes *track, size_t size, const HoldEntry *holds, size_t count)
{
    if (size > track->holds.size && !replace(track->channel, &track->holds, size, track->outgrown))
        return false;
    memmove(local(track->channel, track->holds), holds - 1, (count + 1) * sizeof(HoldEntry));
    point_holds(track, count);
    return true;
}

bool track_grow_holds(ThreadProbes *track)
{
    size_t count;
    const HoldEntry *holds = track_holds(track, &count);
    return resize_holds(track, track->holds.size * 4, holds, count);
}

void track_inherit(ThreadProbes *child, const ThreadProbes *parent)
{
    size_t count;
    const HoldEntry *inherited = track_holds(parent, &count);
    if (count > 0)
        target_refresh_mappings(channel_target(child->channel));
    resize_holds(child, parent->holds.size, inherited, count);
    HoldEntry *holds = track_holds(child, &count);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        /* A lock in shared memory is not copied: the parent goes on holding the one there is. */
        const Mapping *mapping = target_mapping_at(channel_target(child->channel), holds[i].lock);
        holds[i].op = (holds[i].op | OP_INHERITED) & ~(Op)(OP_REPORTED | OP_ACROSS_CREATE);
        if (holds[i].lock && (!mapping || !mapping->shared))
            holds[kept++] = holds[i];
    }
    point_holds(child, kept);
    track_start_epoch(child);
}

void track_start_epoch(ThreadProbes *track)
{
    size_t count;
    HoldEntry *base = track_holds(track, &count) - 1;
    start_epoch(base, base + count);
}

void track_grow_journal(ThreadProbes *track)
{
    Channel *channel = track->channel;
    const Piece old = track->seen;
    const size_t entries = old.size / sizeof(uint64_t);
    if (track->repeats > entries / 8 && old.size < LARGEST_SEEN &&
        replace(channel, &track->seen, old.size * 4, track->outgrown)) {
        const uint64_t *kept = local(channel, old);
        for (size_t i = 0; i < entries; i++)
            if (kept[i])
                put_seen(local(channel, track->seen), entries * 4 - 1, kept[i]);
        track->repeats = 0;
    }
    if (track->ring.size < LARGEST_RING && track->tail == track_state(track)->head)
        replace(channel, &track->ring, track->ring.size * 4, track->outgrown);
    point_journal(track);
}

void track_note_news(ThreadProbes *track, News news)
{
    track->repeats += news == NEWS_REPEATED;
    if (news == NEWS_NOT_KEPT)
        __atomic_store_n(&channel_process(track->channel)->orders_off, true, __ATOMIC_RELAXED);
    /* What is in the table is told again after each growth, so that must be paid for first. */
    if (news == NEWS_COVERED && track->pairs.size < LARGEST_PAIRS &&
        ++track->covered == MAX(track->pairs.size, FIRST_PAIRS) / sizeof(PairEntry) / 4)
        __atomic_store_n(&track_state(track)->wants_pairs, true, __ATOMIC_RELAXED);
}

void track_grow_pairs(ThreadProbes *track)
{
    track_state(track)->wants_pairs = false;
    if (track->pairs.size < LARGEST_PAIRS &&
        replace(track->channel, &track->pairs, MAX(track->pairs.size * 4, FIRST_PAIRS),
                track->outgrown))
        track->covered = 0;
    point_journal(track);
}

bool channel_inject(Channel *channel)
{
    Arena *arena = channel->arena;
    const size_t size =
        MIN(MAX(FIRST_VIEW, (size_t)1 << g_bit_storage(arena->used)), arena->capacity);
    if (channel->images->len == 0 || arena->shared)
        return false;
    channel->view =
        inject_arena(&channel->injector, arena, g_array_index(channel->images, Address, 0), size);
    if (!channel->view)
        return false;
    channel->view_size = size;
    channel_publish(channel);
    return true;
}
