/* The parking_lot crate. A waiter sleeps on a word of its own, in a record whose key is the
 * object's address. */
#include "runtimes/runtime.h"
#include "runtimes/rust.h"

#include <linux/futex.h>
#include <sys/syscall.h>

enum { KEY_BEFORE_WORD = 32, MUTEX_CONTENDED = 3 };
enum { RW_PARKED = 3, RW_WRITER = 8, RW_ONE_READER = 16 };

static bool makes_futex_call(const Futex *futex, Place function, Extent extent,
                             const InstructionSummary *instruction)
{
    (void)futex, (void)function, (void)extent;
    return instruction->loaded == SYS_futex;
}

static bool is_contended_mutex(const Futex *futex, Address key)
{
    uint8_t state;
    return target_read(futex->target, key, &state, sizeof state) && state == MUTEX_CONTENDED;
}

static void describe_lock(Wait *wait, uint8_t size)
{
    wait->search.size = size;
    wait->search.as_free = (LockEdit){wait->address, size, {0}};
}

static bool as_mutex(Wait *wait)
{
    wait_set_lock(wait, OBJECT_MUTEX, "parking_lot::Mutex", 1);
    describe_lock(wait, 1);
    return true;
}

/* A writer claims the lock first, and then waits for the readers under the next key. */
static bool as_rwlock(Futex *futex, Wait *wait)
{
    const bool has_claimed = address_value(wait->address) % 2;
    wait->address = address_add(wait->address, -has_claimed);
    const uint64_t state = target_read_u64(futex->target, wait->address);
    if (!(state & RW_PARKED))
        return false;
    wait_set_lock(wait, OBJECT_RWLOCK, "parking_lot::RwLock", 8);
    describe_lock(wait, 8);
    wait->mode = caller_named(futex, "lock_shared_slow") >= 0 ? MODE_READ : MODE_WRITE;
    wait->readers = (unsigned)(state / RW_ONE_READER);
    wait->behind_writer = wait->mode == MODE_READ && wait->readers && state & RW_WRITER;
    wait->search.outside_condition_wait = true;
    wait->search.as_free.words[0] = has_claimed ? RW_WRITER : 0;
    if (wait->readers)
        wait->search.as_last_reader =
            (LockEdit){wait->address, 8, {(uint32_t)(state % RW_ONE_READER + RW_ONE_READER)}};
    return true;
}

/* A Condvar holds the address of its mutex. A notification may change the key to that address. */
static bool as_condvar(const Futex *futex, Wait *wait)
{
    const Address mutex = address_of(target_read_u64(futex->target, wait->address));
    uint8_t state;
    if (target_read(futex->target, mutex, &state, sizeof state))
        wait->released = mutex;
    else if (is_contended_mutex(futex, wait->address))
        return as_mutex(wait);
    return wait_set_type(wait, OBJECT_CONDVAR, "parking_lot::Condvar");
}

static bool decode(Futex *futex, Wait *wait)
{
    static const char SLOW_PATH[] = "8RawMutex9lock_slow";
    if (futex->command != FUTEX_WAIT || futex->shared || futex->value != 1 ||
        !futex->by_syscall_function || !caller_at(futex, 0) ||
        caller_named(futex, "8WordLock") >= 0)
        return false;
    const Address key =
        address_of(target_read_u64(futex->target, address_add(futex->word, -KEY_BEFORE_WORD)));
    uint8_t state;
    if (!target_read(futex->target, key, &state, sizeof state))
        return false;
    wait->address = key;
    const int slow_frame = caller_named(futex, SLOW_PATH);
    if (slow_frame >= 0) {
        wait->search.outside_condition_wait =
            rust_is_outside_condition_wait(futex, slow_frame, SLOW_PATH, makes_futex_call);
        return state == MUTEX_CONTENDED && as_mutex(wait);
    }
    if (caller_named(futex, "9RawRwLock") >= 0)
        return as_rwlock(futex, wait);
    if (caller_named(futex, "7Condvar19wait_until_internal") >= 0)
        return as_condvar(futex, wait);
    if (caller_named(futex, "4Once14call_once_slow") >= 0)
        return wait_set_type(wait, OBJECT_ONCE, "parking_lot::Once");
    if (state != MUTEX_CONTENDED || !module_has_rust(caller_at(futex, 0)->place.module))
        return false;
    wait->search.may_be_lock = true;
    describe_lock(wait, 1);
    return true;
}

const Runtime parking_lot_runtime = {.decode = decode};
