/* musl's waits. Few of its objects record an owner, and most need the frames to be told apart. */
#include "runtimes/futex.h"

#include "libc_layout.h"

#include <linux/futex.h>

enum { LARGEST_TID = 1 << 22, TYPE_BITS = 15, STREAM_WAITERS = 0x40000000, ONCE_AWAITED = 3 };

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
    wait->owner = plain ? 0 : (pid_t)(futex_read(futex, futex->word, 0) & FUTEX_OWNER_BITS);
    wait->anyone_may_unlock = plain;
    wait->shared = type & MUTEX_SHARED;
    return true;
}

static bool decode_join(Futex *futex, Wait *wait)
{
    const pid_t tid =
        wait_thread_id_at(futex->target, address_add(futex->word, -MUSL_THREAD_STATE));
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

bool musl_decode(Futex *futex, Wait *wait)
{
    if (futex->command == FUTEX_WAIT_BITSET)
        return false;
    if (decode_mutex(futex, wait) || decode_join(futex, wait) || decode_by_frames(futex, wait) ||
        decode_stream(futex, wait))
        return true;
    wait->kind = OBJECT_ONCE;
    return futex->value == ONCE_AWAITED;
}
