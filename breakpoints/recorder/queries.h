/* How a recorder in a target reaches its arena, and asks the supervisor something. */
#pragma once

#include "breakpoints/recorder/threads.h"
#include "recorder_support.h"

#include <linux/errno.h>
#include <linux/futex.h>
#include <linux/mman.h>
#include <sys/syscall.h>

enum {
    SPINS_WHILE_HEARD = 2000,
    /* A recorder has no clock, so it counts its waiting in spins. These make about half a second.
     */
    PATIENCE = 1 << 24,
    SPINS_PER_NAP = PATIENCE / 5,
    NAP_NS = 100000000,
};

#define SYSCALL(number, ...) raw_syscall(number, (const uint64_t[SYSCALL_ARGUMENTS]){__VA_ARGS__})

static inline bool is_error(long result)
{
    return result < 0 && result > -PAGE_BYTES;
}

static inline bool is_sandboxed(const Roots *roots)
{
    return __atomic_load_n(&roots->inherited.sandboxed, __ATOMIC_RELAXED);
}

static inline uint64_t view_start(uint64_t view)
{
    return page_start(address_of(view));
}

static inline uint64_t view_size(uint64_t view)
{
    return 1ULL << view % PAGE_BYTES;
}

/* Maps the arena once more, as pointers into earlier views are in use. */
COLD bool widen_view(Roots *roots, uint64_t needed)
{
    uint64_t *const latest = &roots->inherited.view;
    for (uint64_t view; view_size(view = __atomic_load_n(latest, __ATOMIC_ACQUIRE)) < needed;) {
        const unsigned size_class = size_class_of(needed) + 1;
        if (is_sandboxed(roots) || needed > roots->inherited.arena->capacity)
            return false;
        /* After mlockall, the new view would be locked too, and filled with pages. */
        SYSCALL(SYS_munlock, view_start(view), view_size(view));
        const long wider =
            SYSCALL(SYS_mremap, view_start(view), 0, 1ULL << size_class, MREMAP_MAYMOVE);
        if (is_error(wider))
            return false;
        SYSCALL(SYS_madvise, (uint64_t)wider, 1ULL << size_class, MADV_DONTDUMP);
        if (!__sync_bool_compare_and_swap(latest, view, (uint64_t)wider + size_class))
            SYSCALL(SYS_munmap, (uint64_t)wider, 1ULL << size_class);
    }
    return true;
}

static void *locate_piece(void *roots, Piece piece)
{
    const uint64_t *view = &((Roots *)roots)->inherited.view;
    const uint64_t end = piece_offset(piece) + piece_size(piece);
    if (UNLIKELY(end > view_size(__atomic_load_n(view, __ATOMIC_ACQUIRE))) &&
        !widen_view(roots, end))
        return NULL;
    return (void *)(view_start(__atomic_load_n(view, __ATOMIC_ACQUIRE)) + piece_offset(piece));
}

static bool supervisor_lives(const Roots *roots)
{
    return __atomic_load_n(&roots->inherited.arena->supervisor, __ATOMIC_RELAXED) &
               FUTEX_TID_MASK &&
           !(roots->process && __atomic_load_n(&roots->process->released, __ATOMIC_RELAXED));
}

static bool is_heard(const ArenaHeader *arena)
{
    return __atomic_load_n(&arena->listening, __ATOMIC_SEQ_CST);
}

static void wake_supervisor(Roots *roots)
{
    ArenaHeader *arena = roots->inherited.arena;
    __atomic_add_fetch(&arena->wakeups, 1, __ATOMIC_SEQ_CST);
    if (!is_sandboxed(roots) && !is_heard(arena))
        SYSCALL(SYS_futex, (uintptr_t)&arena->wakeups, FUTEX_WAKE, 1);
}

static inline bool may_abandon(QueryKind kind)
{
    return kind <= QUERY_NEW_ORDER;
}

/* Returns how long it took, in spins. The timeout is how a sleeper notices that the supervisor has
 * died. */
static inline uint32_t nap(QueryState *query)
{
    const int64_t timeout[2] = {0, NAP_NS};
    const long result =
        SYSCALL(SYS_futex, (uintptr_t)&query->stage, FUTEX_WAIT, QUERY_OPEN, (uintptr_t)timeout);
    return result == -ETIMEDOUT ? SPINS_PER_NAP : SPINS_PER_NAP / 100;
}

/* If it fails, the supervisor frees the query. */
static bool await_answer(Roots *roots, QueryState *query, QueryKind kind)
{
    ArenaHeader *arena = roots->inherited.arena;
    /* Reading a backlog takes long, and the supervisor needs the core. */
    const uint32_t most_spins = kind == QUERY_DRAIN ? 0 : SPINS_WHILE_HEARD;
    uint32_t progress = __atomic_load_n(&arena->progress, __ATOMIC_RELAXED);
    for (uint64_t waited = 0; __atomic_load_n(&query->stage, __ATOMIC_ACQUIRE) == QUERY_OPEN;) {
        const bool is_long = may_abandon(kind) && waited >= PATIENCE;
        const bool is_stalled = is_long && progress == arena->progress;
        if (is_stalled)
            arena->stalled_at = progress;
        if (is_stalled || !supervisor_lives(roots))
            return !__sync_bool_compare_and_swap(&query->stage, QUERY_OPEN, QUERY_ABANDONED);
        if (is_long) {
            progress = arena->progress;
            waited = most_spins;
        }
        const bool spins = is_sandboxed(roots) || (waited < most_spins && is_heard(arena));
        if (spins)
            spin_wait();
        waited += spins ? 1 : nap(query);
    }
    return true;
}

static uint32_t ask(Roots *roots, QueryKind kind, ThreadState *thread, const Call *call,
                    uint64_t subject)
{
    const Inherited *inherited = &roots->inherited;
    ArenaHeader *arena = inherited->arena;
    if (thread)
        list_news(roots, thread);
    if (!supervisor_lives(roots) || (may_abandon(kind) && arena->stalled_at == arena->progress))
        return 0;
    const Piece piece = take_piece(roots, sizeof(QueryState));
    if (!piece)
        return 0;
    QueryState *query = locate_piece(roots, piece);
    volatile uint64_t nonce = 0;
    zero(query, sizeof *query);
    query->kind = kind;
    query->thread = thread ? thread->self : 0;
    query->channel = inherited->channel;
    query->subject = subject;
    if (call)
        query->call = *call;
    query->forks = inherited->forks;
    query->loads = inherited->loads;
    if (kind > QUERY_LOADER) {
        query->tid = is_sandboxed(roots) ? 0 : (uint32_t)SYSCALL(SYS_gettid, 0);
        query->libc_tid = own_libc_tid(roots);
        query->handle = thread_pointer();
        query->nonce = nonce =
            hash_more(piece, __atomic_add_fetch(&arena->sequence, 1, __ATOMIC_SEQ_CST));
        query->nonce_address = (Address)&nonce;
        query->own_address = (Address)query;
    }
    pieces_push(&arena->queries, piece, &query->next);
    wake_supervisor(roots);
    if (!await_answer(roots, query, kind))
        return 0;
    const uint32_t answer = query->answer;
    nonce = 0;
    give_piece(roots, piece);
    return answer;
}

/* The futex call reads the word, and then wakes and moves nobody. */
static bool is_readable(Roots *roots, Address word)
{
    const uint64_t aligned = address_value(word) & ~3ULL;
    if (is_sandboxed(roots))
        return ask(roots, QUERY_READABLE, NULL, NULL, aligned);
    return SYSCALL(SYS_futex, aligned, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, aligned) != -EFAULT;
}
