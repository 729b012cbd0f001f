/* Abseil's Mutex and CondVar. A waiter sleeps on a word in its own ThreadIdentity, which is linked
 * into the object's ring of waiters. That structure identifies the wait, so no symbol is needed
 * for that. */
#include "base/each.h"
#include "runtimes/runtime.h"

#include <stddef.h>
#include <string.h>

enum { IDENTITY_ALIGNMENT = 256, IDENTITY_FUTEX = 64, QUEUED = 1 };
enum { MU_READER = 1, MU_WAIT = 4, MU_WRITER = 8, MU_ONE_READER = 256, CV_FLAGS = 3 };

#define MUTEX(bareness)                                                                            \
    {                                                                                              \
        OBJECT_MUTEX, .size = 4, .held = {.any = MU_WRITER}, .read_held = {{.any = MU_READER}},    \
                      .bare = (bareness), .try_success = UINT8_MAX, .name = "absl::Mutex"          \
    }
/* Since 2024 the destructor is inline, and empty in most builds. */
static const LockType mutex = MUTEX(BARE_IMPLICIT), old_mutex = MUTEX(BARE_WITH_CALLS);

static const char UNLOCK_SLOW[] = "10UnlockSlowE", DESTRUCTOR[] = "D2Ev",
                  LOCK_WHEN_COMMON[] = "14LockWhenCommonE";

/* These are how the mangled names of its methods start. Every wait, a CondVar's too, lets go of the
 * mutex in UnlockSlow(). The calls with a timeout pass through those with a deadline. */
static const Hook hooks[] = {
    LOCK_HOOK("4LockE", &mutex),
    LOCK_HOOK("4lockE", &mutex),
    LOCK_HOOK("10ReaderLockE", &mutex, MODE_READ),
    LOCK_HOOK("11lock_sharedE", &mutex, MODE_READ),
    TRY_HOOK("7TryLockE", &mutex),
    TRY_HOOK("8try_lockE", &mutex),
    TRY_HOOK("13ReaderTryLockE", &mutex, .mode = MODE_READ),
    TRY_HOOK("15try_lock_sharedE", &mutex, .mode = MODE_READ),
    OBJECT_HOOK("6UnlockE", UNLOCK, &mutex),
    OBJECT_HOOK("6unlockE", UNLOCK, &mutex),
    OBJECT_HOOK("12ReaderUnlockE", UNLOCK, &mutex),
    OBJECT_HOOK("13unlock_sharedE", UNLOCK, &mutex),
    LOCK_HOOK(LOCK_WHEN_COMMON, &mutex, .subject = SUBJECT_FIRST_READ_UNLESS_FOURTH),
    LOCK_HOOK("8LockWhenE", &mutex),
    LOCK_HOOK("20LockWhenWithDeadlineE", &mutex),
    LOCK_HOOK("14ReaderLockWhenE", &mutex, MODE_READ),
    LOCK_HOOK("26ReaderLockWhenWithDeadlineE", &mutex, MODE_READ),
    OBJECT_HOOK(UNLOCK_SLOW, AWAIT, &mutex),
    OBJECT_HOOK(DESTRUCTOR, DESTROY, &mutex),
};

/* Each release has a namespace of its own. A weak function is an inline one, which only leads to
 * another of these. */
static bool find_method(Module *file, const char *method, Extent *extent)
{
    static const char CLASS[] = "5Mutex";
    EACH (const NamedFunction, function, module_functions_starting(file, "_ZN4absl")) {
        const char *name = function->name + strlen("_ZN4absl");
        char *space;
        const size_t length = g_ascii_strtoull(name, &space, 10);
        if (!g_str_has_prefix(name, CLASS) && strnlen(space, length) == length)
            name = space + length;
        if (!function->is_weak && g_str_has_prefix(name, CLASS) &&
            g_str_has_prefix(name + strlen(CLASS), method) && !strchr(name, '.')) {
            *extent = function->extent;
            return true;
        }
    }
    return false;
}

static bool is_linked_into(Module *program)
{
    return find_method(program, UNLOCK_SLOW, &(Extent){0});
}

static bool has_destructor(Module *file)
{
    return find_method(file, DESTRUCTOR, &(Extent){0}) &&
           !find_method(file, LOCK_WHEN_COMMON, &(Extent){0});
}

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
    wait_set_lock(wait, word & MU_READER ? OBJECT_RWLOCK : OBJECT_MUTEX, mutex.name, 8);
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

const Runtime abseil_runtime = {
    .files = (const char *const[]){"libabsl_synchronization.so", "libabseil_dll.so", NULL},
    .is_linked_into = is_linked_into,
    .hooks = hooks,
    .hook_count = G_N_ELEMENTS(hooks),
    .find_function = find_method,
    .old_type = &old_mutex,
    .needs_old_type = has_destructor,
    .decode = decode,
};
