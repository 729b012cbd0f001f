/* musl's locks, hooks and waits. Few of its objects record an owner, and most waits need the frames
 * to be told apart. */
#include "libc_layout.h"
#include "runtimes/posix_hooks.h"
#include "runtimes/runtime.h"

#include <linux/futex.h>

enum { TYPE_BITS = 15, STREAM_WAITERS = 0x40000000, ONCE_AWAITED = 3 };

/* Any but a plain mutex uses its spare bytes, and is always set up by a call. */
static const LockType mutex_type = {
    OBJECT_MUTEX,
    .size = MUTEX_SPARE + 8,
    .tag_offset = MUTEX_SPARE,
    .held = {MUSL_MUTEX_WORD, .any = ALL_BITS},
    .untagged = {MUSL_MUTEX_TYPE, .any = ALL_BITS},
    MUTEX_TYPE_TESTS(MUSL_MUTEX_TYPE),
    .owner = {{MUSL_MUTEX_WORD, .mask = FUTEX_OWNER_BITS,
               .when = {MUSL_MUTEX_TYPE, .any = TYPE_BITS}}},
};

static const LockType rwlock_type = {
    OBJECT_RWLOCK,
    .size = RWLOCK_SPARE + 8,
    .tag_offset = RWLOCK_SPARE,
    .held = {.any = ALL_BITS},
    .read_held = {{.any = ALL_BITS}},
    .untagged = {MUSL_RWLOCK_SHARED, .any = ALL_BITS},
    .shared = {MUSL_RWLOCK_SHARED, .any = ALL_BITS},
};

static const LockType spinlock_type = {OBJECT_SPINLOCK, .size = 4, .held = {.any = ALL_BITS}};

static const LockType once_type = {OBJECT_ONCE, .size = 4, .held = {.any = ALL_BITS},
                                   .done = {.any = ONCE_DONE, .none = ~(uint32_t)ONCE_DONE}};

static const LockType barrier_type = {OBJECT_BARRIER, .size = BARRIER_COUNT + 4,
                                      .capacity = {{BARRIER_COUNT, .plus = 1, .mask = INT32_MAX}}};

/* A condition wait unlocks and locks through these hooks. */
static const Hook hooks[] = {
    POSIX_HOOKS(&mutex_type, &rwlock_type, &spinlock_type, &once_type, &barrier_type, CALLS_TRY),
    ON_LOCK("mtx_lock", &mutex_type, EXCLUSIVE, BLOCKING),
    ON_LOCK("mtx_trylock", &mutex_type, EXCLUSIVE, TRY, CALLS_TRY),
};

static bool decode_mutex(Futex *futex, Wait *wait)
{
    const Address address = address_add(futex->word, -MUSL_MUTEX_WORD);
    const uint32_t type = futex_read(futex, address, MUSL_MUTEX_TYPE);
    const uint32_t expected = futex->value & FUTEX_OWNER_BITS;
    const bool plain = !(type & TYPE_BITS);
    if (type & ~(uint32_t)(TYPE_BITS | MUTEX_SHARED))
        return false;
    if (futex->command != FUTEX_LOCK_PI &&
        (!(futex->value & FUTEX_WAITERS) || futex_read(futex, address, MUSL_MUTEX_WAITERS) == 0 ||
         (plain ? expected != MUSL_MUTEX_BUSY : expected >= LARGEST_TID) ||
         futex_called_from(futex, "pthread_rwlock_") || futex_called_from(futex, "sem_")))
        return false;
    wait->kind = OBJECT_MUTEX;
    wait->address = address;
    wait->owner = lock_read_owner(futex->target, &mutex_type, address);
    wait->anyone_may_unlock = plain;
    wait->shared = type & MUTEX_SHARED;
    wait->search = (OwnerSearch){.holder_alone_releases = plain, .size = MUSL_MUTEX_WAITERS};
    return true;
}

static bool decode_join(Futex *futex, Wait *wait)
{
    const pid_t tid = thread_id_at(futex->target, address_add(futex->word, -MUSL_THREAD_STATE));
    if (tid <= 0)
        return false;
    wait->kind = OBJECT_THREAD;
    wait->address = NULL;
    wait->owner = tid;
    return true;
}

static bool decode_by_frames(Futex *futex, Wait *wait)
{
    static const struct {
        const char *function;
        ObjectKind kind;
        LockMode mode;
    } calls[] = {
        {"rdlock", OBJECT_RWLOCK, MODE_READ},
        {"wrlock", OBJECT_RWLOCK, MODE_WRITE},
        {"pthread_cond_", OBJECT_CONDVAR, MODE_EXCLUSIVE},
        {"pthread_barrier_", OBJECT_BARRIER, MODE_EXCLUSIVE},
        {"sem_", OBJECT_SEMAPHORE, MODE_EXCLUSIVE},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(calls); i++) {
        if (futex_called_from(futex, calls[i].function)) {
            wait->kind = calls[i].kind;
            wait->mode = calls[i].mode;
            wait->anyone_may_unlock = wait->kind == OBJECT_RWLOCK;
            wait->destroys = futex_called_from(futex, "_destroy");
            return true;
        }
    }
    return false;
}

static bool decode_stream(Futex *futex, Wait *wait)
{
    const uint32_t owner = futex_read(futex, futex->word, 0) & FUTEX_OWNER_BITS;
    if ((futex->value & ~(uint32_t)(LARGEST_TID - 1)) != STREAM_WAITERS || owner >= LARGEST_TID ||
        !futex->from_libc)
        return false;
    wait->kind = OBJECT_LIBC_LOCK;
    wait->variety = "stdio";
    wait->owner = (pid_t)owner;
    return true;
}

static bool decode(Futex *futex, Wait *wait)
{
    if (futex->command == FUTEX_WAIT_BITSET)
        return false;
    if (decode_mutex(futex, wait) || decode_join(futex, wait) || decode_by_frames(futex, wait) ||
        decode_stream(futex, wait))
        return true;
    wait->kind = OBJECT_ONCE;
    return futex->value == ONCE_AWAITED;
}

const Runtime musl_runtime = {
    .libc = LIBC_MUSL,
    .hooks = hooks,
    .hook_count = G_N_ELEMENTS(hooks),
    .decode = decode,
};
