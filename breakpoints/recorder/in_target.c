/* The recorder as it runs inside a target: no libc, no writable data of its own, no vector
 * registers, and no system call but futex. */
#include "breakpoints/recorder/calls.h"
#include "breakpoints/recorder/image_layout.h"
#include "recorder_support.h"
#include "runtimes/glibc_types.h"

#include <linux/futex.h>

#pragma GCC visibility push(hidden)

enum { SPINS_WHILE_HEARD = 2000 };

extern const ImageHead image_head;

/* If one of these faults, the supervisor steps over it with a result of 0. */
HOT uint64_t load64(Address base, int64_t offset)
{
    return *(const volatile uint64_t *)address_add(base, offset);
}

HOT uint32_t load32(Address base, int64_t offset)
{
    return *(const volatile uint32_t *)address_add(base, offset);
}

HOT LockWords lock_words(const LockType *type, Address lock)
{
    (void)type;
    return (LockWords)lock;
}

HOT const LockType *type_of(Op op)
{
    return &image_head.types[op_type_number(op)];
}

static uint64_t claim_tag(Address word, uint64_t found, uint64_t tag)
{
    const uint64_t before = __sync_val_compare_and_swap((uint64_t *)word, found, tag);
    return before == found ? tag : before;
}

HOT uint64_t thread_pointer(void)
{
    return current_thread_handle();
}

static long call_futex(uint64_t word, int op, uint32_t value, uint64_t fourth)
{
    return raw_syscall(SYS_futex, word, (uint64_t)op, value, fourth, word);
}

static void futex(uint32_t *word, int op, uint32_t value)
{
    /* The timeout is how a sleeper notices that the supervisor has died. */
    const int64_t tenth_of_a_second[2] = {0, 100000000};
    call_futex((uintptr_t)word, op, value, (uintptr_t)tenth_of_a_second);
}

/* It reads the word, and then wakes and moves nobody. */
static bool is_safe_to_load(const Roots *roots, Address word)
{
    return roots->process->sandboxed ||
           call_futex(address_value(word), FUTEX_CMP_REQUEUE_PRIVATE, 0, 0) != -EFAULT;
}

static bool supervisor_lives(const Roots *roots)
{
    return __atomic_load_n(&roots->arena->supervisor, __ATOMIC_RELAXED) & FUTEX_TID_MASK &&
           !__atomic_load_n(&roots->process->released, __ATOMIC_RELAXED);
}

static bool is_heard(const Roots *roots)
{
    return __atomic_load_n(&roots->arena->listening, __ATOMIC_SEQ_CST);
}

static void wake_supervisor(const Roots *roots)
{
    __atomic_add_fetch(&roots->arena->wakeups, 1, __ATOMIC_SEQ_CST);
    if (!roots->process->sandboxed && !is_heard(roots))
        futex(&roots->arena->wakeups, FUTEX_WAKE, 1);
}

static bool await_change(const Roots *roots, uint32_t *word, uint32_t value, int most_spins)
{
    for (int spins = 0; __atomic_load_n(word, __ATOMIC_ACQUIRE) == value; spins++) {
        if (!supervisor_lives(roots))
            return false;
        if (roots->process->sandboxed || (spins < most_spins && is_heard(roots)))
            spin_wait();
        else
            futex(word, FUTEX_WAIT, value);
    }
    return true;
}

static bool ask(const Roots *roots, ThreadState *thread, QueryKind query)
{
    __atomic_store_n(&thread->ask, query, __ATOMIC_RELEASE);
    wake_supervisor(roots);
    /* Emptying a ring takes long, and the supervisor needs the core. */
    return await_change(roots, &thread->ask, query, query == QUERY_RING ? 0 : SPINS_WHILE_HEARD);
}

static bool process_query(const Roots *roots, uint64_t reason)
{
    ProcessState *process = roots->process;
    for (bool sent = false;;) {
        const uint32_t answered = __atomic_load_n(&process->process_replies, __ATOMIC_ACQUIRE);
        if (sent && __atomic_load_n(&process->process_query, __ATOMIC_ACQUIRE) != reason)
            return true;
        if (!sent && __sync_bool_compare_and_swap(&process->process_query, 0, reason)) {
            sent = true;
            wake_supervisor(roots);
        }
        if (!await_change(roots, &process->process_replies, answered, SPINS_WHILE_HEARD))
            return false;
    }
}

void record_before(const Call *call);
void record_before(const Call *call)
{
    recorder_before(&image_head.roots, call);
}

COLD void record_after(const Call *call, int result)
{
    if (image_head.roots.process)
        recorder_after(&image_head.roots, call, result);
}

typedef int Original(uint64_t, uint64_t, uint64_t, uint64_t);

/* No call that needs a result has a fourth argument. */
int entry_wrapped(uint64_t first, uint64_t second, uint64_t third, Op op, Original *original);
int entry_wrapped(uint64_t first, uint64_t second, uint64_t third, Op op, Original *original)
{
    const Call call = {{first, second, third, 0}, CALLER_SP(), CALLER_FP(), op, {0}};
    if (op_manner(op) != MANNER_TRY)
        record_before(&call);
    const int result = original(first, second, third, 0);
    record_after(&call, result);
    return result;
}

/* Each entry leaves by a tail call: to the displaced code if it has done all that is needed, else
 * to the next more general entry. The last of those is the stub in the slot. */
#define DEFINE_ENTRY(entry, done, original, next)                                                  \
    int entry(Address lock);                                                                       \
    __attribute__((aligned(64), noinline)) int entry(Address lock)                                 \
    {                                                                                              \
        return LIKELY(done) ? original(lock) : next(lock);                                         \
    }
#define DECLARE_SLOT(name) int slow_##name(Address lock), original_##name(Address lock);
#define LOCK_OP(number, mode) OP(ACTION_LOCK, number, mode, MANNER_BLOCKING)
/* These walk the stack first, and pass the call site on to the second try. */
#define DEFINE_LOCK_ENTRY(entry, name, type, op, walk, next)                                       \
    int entry(Address lock);                                                                       \
    __attribute__((aligned(64), noinline)) int entry(Address lock)                                 \
    {                                                                                              \
        uint64_t site;                                                                             \
        if (UNLIKELY(!(walk)))                                                                     \
            return next(lock);                                                                     \
        return LIKELY(push_if_seen(&image_head.roots, &(type), op, lock, site))                    \
                   ? original_##name(lock)                                                         \
                   : second_try_##name(lock, site);                                                \
    }
#define DEFINE_LOCK(name, type, number, mode)                                                      \
    DECLARE_SLOT(name)                                                                             \
    COLD int second_try_##name(Address lock, uint64_t site)                                        \
    {                                                                                              \
        return push_if_no_news(&image_head.roots, &(type), LOCK_OP(number, mode), lock, site)      \
                   ? original_##name(lock)                                                         \
                   : slow_##name(lock);                                                            \
    }                                                                                              \
    DEFINE_LOCK_ENTRY(                                                                             \
        general_##name, name, type, LOCK_OP(number, mode),                                         \
        walk_any_frames(&image_head.roots, CALLER_SP(), CALLER_FP(), SITE_OWN_FRAMES, &site),      \
        slow_##name)                                                                               \
    DEFINE_LOCK_ENTRY(entry_##name, name, type, LOCK_OP(number, mode),                             \
                      walk_plainly(&image_head.roots, CALLER_SP(), &site), general_##name)
#define DEFINE_UNLOCK(name)                                                                        \
    DECLARE_SLOT(name)                                                                             \
    DEFINE_ENTRY(general_##name, release_out_of_order(&image_head.roots, lock), original_##name,   \
                 slow_##name)                                                                      \
    DEFINE_ENTRY(entry_##name, release_quickly(&image_head.roots, lock), original_##name,          \
                 general_##name)
QUICK_LOCKS(DEFINE_LOCK)
QUICK_UNLOCKS(DEFINE_UNLOCK)

/* std::scoped_lock and std::lock take all but their first mutex this way. */
#define TRY_OP OP(ACTION_LOCK, GLIBC_MUTEX_NUMBER, MODE_EXCLUSIVE, MANNER_TRY)
DECLARE_SLOT(MUTEX_TRY)

COLD void record_try(Address lock, int result, Address sp, Address fp)
{
    if (result != 0 ||
        !acquire_quickly(&image_head.roots, &glibc_mutex, TRY_OP, lock, sp, fp, SITE_OWN_FRAMES))
        record_after(&(Call){{address_value(lock)}, sp, fp, TRY_OP, {0}}, result);
}

int entry_MUTEX_TRY(Address lock);
int entry_MUTEX_TRY(Address lock)
{
    const int result = original_MUTEX_TRY(lock);
    if (result != EBUSY && UNLIKELY(result != 0 || !acquire_plainly(&image_head.roots, &glibc_mutex,
                                                                    TRY_OP, lock, CALLER_SP())))
        record_try(lock, result, CALLER_SP(), CALLER_FP());
    return result;
}

#define LIST_ENTRY(name, ...)                                                                      \
    __asm__(".pushsection .head, \"ax\"\n"                                                         \
            ".long entry_" #name " - image_head\n"                                                 \
            ".set slow_" #name ", image_head + %c0\n"                                              \
            ".set original_" #name ", image_head + %c0 + %c1\n"                                    \
            ".popsection" ::"i"(offsetof(ImageHead, slots[QUICK_##name])),                         \
            "i"(HOOK_STUB_SIZE));

/* Never called: a function is the only place where assembly can take C constants. */
__attribute__((used)) static void lay_out_head(void)
{
    __asm__(".pushsection .head, \"ax\"\n"
            "image_head: .zero %c0\n"
            ".long entry_before - image_head, entry_wrapped - image_head\n"
            ".popsection" ::"i"(sizeof(ImageHead)));
    QUICK_LOCKS(LIST_ENTRY)
    QUICK_UNLOCKS(LIST_ENTRY)
    LIST_ENTRY(MUTEX_TRY)
}
