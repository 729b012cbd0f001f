/* Abseil's Mutex and CondVar. A waiter sleeps on a word in its own ThreadIdentity, which is linked
 * into the object's ring of waiters. That structure identifies the wait, so no symbol is needed. */
#include "base/each.h"
#include "runtimes/runtime.h"

#include <stddef.h>

enum { IDENTITY_ALIGNMENT = 256, IDENTITY_FUTEX = 64, QUEUED = 1 };
enum { MU_READER = 1, MU_WAIT = 4, MU_ONE_READER = 256, CV_FLAGS = 3 };

/* PerThreadSynch, with which an identity starts. */
typedef struct {
    Address next, skip;
    uint8_t may_skip, wake, cond_waiter, maybe_unlocking, suppress_errors;
    uint32_t priority, state;
    Address request;
    uint64_t readers; /* kept by the waiter that the mutex points to */
} Waiter;

/* SynchWaitParams, on the waiter's stack. */
typedef struct {
    Address how, condition;
    uint64_t timeout;
    Address condvar_mutex, waiter;
} Request;

static Address ring_of(uint64_t word)
{
    return address_of(word & ~(uint64_t)(IDENTITY_ALIGNMENT - 1));
}

typedef enum { RING_LACKS, RING_HAS, RING_TOO_LONG } RingSearch;

/* Were every waiter to walk a long ring, the time would grow with the square of their number. */
static RingSearch search_ring(const Futex *futex, Address identity, Address head)
{
    enum { LONGEST_WALK = 16 };
    Address ours = identity, theirs = head;
    for (int i = 0; i < LONGEST_WALK; i++) {
        if (ours == head || theirs == identity)
            return RING_HAS;
        ours = address_of(target_read_u64(futex->target, ours));
        theirs = address_of(target_read_u64(futex->target, theirs));
        if (!ours || !theirs || ours != ring_of(address_value(ours)) ||
            theirs != ring_of(address_value(theirs)) || ours == identity || theirs == head)
            return RING_LACKS;
    }
    return RING_TOO_LONG;
}

/* A queued waiter and its request point to each other. */
static bool read_waiter(const Futex *futex, Address identity, Waiter *waiter, Request *request)
{
    return identity && identity == ring_of(address_value(identity)) &&
           target_read(futex->target, identity, waiter, sizeof *waiter) &&
           target_read(futex->target, waiter->request, request, sizeof *request) &&
           request->waiter == identity;
}

static RingSearch search_object(const Futex *futex, Address identity, Address object, bool is_mutex)
{
    const bool may_be_object = object && address_value(object) % 8 == 0;
    const uint64_t word = may_be_object ? target_read_u64(futex->target, object) : 0;
    const uint64_t flags = word % IDENTITY_ALIGNMENT;
    Waiter head;
    Request request;
    if (!ring_of(word) || (is_mutex ? !(flags & MU_WAIT) : flags > CV_FLAGS) ||
        !read_waiter(futex, ring_of(word), &head, &request) ||
        read_waiter(futex, object, &head, &request))
        return RING_LACKS;
    return search_ring(futex, identity, ring_of(word));
}

/* The library's frames have saved the object's address. A CondVar has no flag to tell it from
 * other pointers to a waiter, so it is not looked for in those frames or in an identity. */
static Address find_object(const Futex *futex, Address identity, Address request, bool is_mutex)
{
    enum { REACH = 96 };
    g_autoptr(GArray) words = futex_stack_reach(futex, REACH);
    Address likely = NULL;
    bool several = false;
    EACH (const Address, word, words) {
        const bool is_link = (*word >= futex->call->sp && *word < address_add(request, 64)) ||
                             address_within(*word, identity, IDENTITY_ALIGNMENT);
        const RingSearch found = is_link || *word == likely
                                     ? RING_LACKS
                                     : search_object(futex, identity, *word, is_mutex);
        if (found == RING_HAS)
            return *word;
        if (found == RING_TOO_LONG) {
            several |= likely != NULL;
            likely = *word;
        }
    }
    return several ? NULL : likely;
}

/* It counts as an rwlock while readers hold it, which all its waiters agree on. */
static void describe_mutex(const Futex *futex, Wait *wait, bool reads)
{
    const uint64_t word = target_read_u64(futex->target, wait->address);
    const Address readers = address_add(ring_of(word), offsetof(Waiter, readers));
    wait_set_lock(wait, word & MU_READER ? OBJECT_RWLOCK : OBJECT_MUTEX, "absl::Mutex", 8);
    wait->mode = reads ? MODE_READ : word & MU_READER ? MODE_WRITE : MODE_EXCLUSIVE;
    wait->search.as_free = (LockEdit){wait->address, 8, {0}};
    if (!(word & MU_READER))
        return;
    wait->behind_writer = reads;
    wait->readers = (unsigned)(target_read_u64(futex->target, readers) / MU_ONE_READER);
    wait->search.as_last_reader = (LockEdit){readers, 8, {MU_ONE_READER}};
}

static bool decode(Futex *futex, Wait *wait)
{
    enum { HOW_SETS = 8, STACK_REACH = 4096 };
    const Address identity = address_add(futex->word, -IDENTITY_FUTEX);
    Waiter waiter;
    Request request;
    if (futex->value != 0 || futex->shared || !read_waiter(futex, identity, &waiter, &request) ||
        waiter.state != QUEUED || !address_within(waiter.request, futex->call->sp, STACK_REACH))
        return false;
    /* A signal moves a CondVar's waiter to the ring of its mutex without waking it. */
    if (request.condvar_mutex &&
        search_object(futex, identity, request.condvar_mutex, true) != RING_HAS) {
        wait->address = find_object(futex, identity, waiter.request, false) ?: futex->word;
        wait->released = request.condvar_mutex;
        return wait_set_type(wait, OBJECT_CONDVAR, "absl::CondVar");
    }
    wait->address = request.condvar_mutex ?: find_object(futex, identity, waiter.request, true);
    if (!wait->address)
        return false;
    /* Await() and LockWhen() may rest here while the mutex is free. */
    if (request.condition) {
        wait->released = wait->address;
        return wait_set_type(wait, OBJECT_CONDVAR, "absl::Condition");
    }
    describe_mutex(futex, wait, futex_read(futex, request.how, HOW_SETS) == MU_READER);
    wait->search.outside_condition_wait = !request.condvar_mutex && !waiter.cond_waiter;
    return true;
}

const Runtime abseil_runtime = {.decode = decode};
