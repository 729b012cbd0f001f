/* The recorder as it runs inside a target: no libc, no vector registers, and no writable data but
 * its roots. */
#include "breakpoints/recorder/image_layout.h"
#include "breakpoints/recorder/system_calls.h"
#include "runtimes/glib_types.h"
#include "runtimes/glibc_types.h"

#pragma GCC visibility push(hidden)

extern ImageHead image_head;
extern const char image_end[];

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
    return &image_head.label.types[op_type_number(op)];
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

static bool may_be_vfork_child(const Roots *roots, const ThreadState *thread)
{
    return !is_sandboxed(roots) && SYSCALL(SYS_gettid, 0) != thread->tid;
}

enum { SET_SIGNAL_MASK = 2 };

static bool block_signals(const Roots *roots, uint64_t *mask)
{
    /* A filter that another thread installs for all may send this one, which must not be blocked.
     */
    enum { BLOCK = 0, BAD_SYSTEM_CALL = 31 };
    const uint64_t all = ~(1ULL << (BAD_SYSTEM_CALL - 1));
    return !is_sandboxed(roots) &&
           SYSCALL(SYS_rt_sigprocmask, BLOCK, (uintptr_t)&all, (uintptr_t)mask, sizeof all) == 0;
}

static void restore_signals(uint64_t mask)
{
    SYSCALL(SYS_rt_sigprocmask, SET_SIGNAL_MASK, (uintptr_t)&mask, 0, sizeof mask);
}

static Range signal_stack(const Roots *roots, const ThreadState *thread)
{
    SignalStack stack = {0};
    const bool is_told =
        !is_sandboxed(roots) && SYSCALL(SYS_sigaltstack, 0, (uintptr_t)&stack) == 0 && stack.size;
    return is_told ? (Range){stack.start, stack.size} : thread->signal_stack;
}

static void zero(void *memory, uint64_t size)
{
    zero_words(memory, size / sizeof(uint64_t));
}

static void redirect_start(Roots *roots, ThreadState *creator, Call *call, Ticket *ticket)
{
    (void)creator;
    __atomic_add_fetch(&roots->inherited.starting, 1, __ATOMIC_RELAXED);
    call->arguments[2] = (uintptr_t)entry_thread_start;
    call->arguments[3] = (uintptr_t)ticket;
}

/* libc puts a thread's control block at the top of its stack's mapping. Nothing below the stack
 * pointer is ever read, so in a sandbox, where a test is a round trip, the range reaches further.
 */
static void assume_stack(const Roots *roots, ThreadState *thread, Address sp)
{
    const uint64_t reach = (uint64_t)MOST_PAGES_BRIDGED * PAGE_BYTES;
    const uint64_t low = page_start(sp) - (is_sandboxed(roots) ? reach : 0);
    if (!thread || !address_within(address_of(thread_pointer()), sp, reach))
        return;
    thread->readable.size = 0;
    SIGNAL_FENCE();
    thread->readable.start = address_of(low);
    SIGNAL_FENCE();
    thread->readable.size = thread_pointer() - low;
}

ThreadStart record_thread_start(Ticket *ticket);
ThreadStart record_thread_start(Ticket *ticket)
{
    Roots *roots = &image_head.roots;
    const ThreadStart start = {ticket->routine, ticket->argument};
    if (supervisor_lives(roots))
        assume_stack(roots, start_thread(roots, ticket), (Address)&start);
    pieces_give(roots->inherited.arena, ticket->self, ticket);
    __atomic_sub_fetch(&roots->inherited.starting, 1, __ATOMIC_RELEASE);
    return start;
}

/* Any result but 0 is returned to the caller of the hooked function, which then does not run. */
uint64_t record_before(Call *call);
uint64_t record_before(Call *call)
{
    Roots *roots = &image_head.roots;
    if (!roots->inherited.arena)
        return 0;
    const Action action = op_action((Op)call->op);
    if (action >= ACTION_PRCTL)
        return action == ACTION_SYSCALL ? on_syscall(roots, call) : before_in_target(roots, call);
    /* The frames of those two are large, and a lock call may have little stack. */
    recorder_before(roots, call);
    return 0;
}

static bool is_recorder_code(Address pc)
{
    return address_value(pc) >= (uintptr_t)(&image_head + 1) &&
           address_value(pc) < (uintptr_t)image_end;
}

static void leave_interrupted_work(void)
{
    leave_work((*exit_point_slot(&image_head.roots))->sp);
}

COLD void record_after(Call *call, int result)
{
    Roots *roots = &image_head.roots;
    if (!roots->inherited.arena)
        return;
    if (op_action((Op)call->op) != ACTION_FORK)
        recorder_after(roots, call, result);
    else if (result == 0)
        divert_interrupted_work(roots, call->sp);
}

typedef int Original(uint64_t, uint64_t, uint64_t, uint64_t);

/* No call that needs a result has a fourth argument. */
int entry_wrapped(uint64_t first, uint64_t second, uint64_t third, Op op, Original *original);
int entry_wrapped(uint64_t first, uint64_t second, uint64_t third, Op op, Original *original)
{
    Call call = {{first, second, third}, CALLER_SP(), CALLER_FP(), op, {0}};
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
#define DEFINE_WALKING_ENTRY(entry, name, type, op, walk, next)                                    \
    __attribute__((noinline)) static int entry(Address lock, ThreadState *thread)                  \
    {                                                                                              \
        uint64_t site;                                                                             \
        if (UNLIKELY(!(walk)))                                                                     \
            return next;                                                                           \
        return LIKELY(push_if_seen(&image_head.roots, thread, &(type), op, lock, site))            \
                   ? original_##name(lock)                                                         \
                   : second_try_##name(lock, thread, site);                                        \
    }
#define DEFINE_LOCK(name, type, number, mode)                                                      \
    DECLARE_SLOT(name)                                                                             \
    COLD int second_try_##name(Address lock, ThreadState *thread, uint64_t site)                   \
    {                                                                                              \
        return push_if_no_news(&image_head.roots, thread, &(type), LOCK_OP(number, mode), lock,    \
                               site)                                                               \
                   ? original_##name(lock)                                                         \
                   : slow_##name(lock);                                                            \
    }                                                                                              \
    DEFINE_WALKING_ENTRY(                                                                          \
        general_##name, name, type, LOCK_OP(number, mode),                                         \
        walk_quickly(&image_head.roots, thread, CALLER_SP(), CALLER_FP(), SITE_OWN_FRAMES, &site), \
        slow_##name(lock))                                                                         \
    DEFINE_WALKING_ENTRY(plain_##name, name, type, LOCK_OP(number, mode),                          \
                         walk_plainly(&image_head.roots, thread, CALLER_SP(), &site),              \
                         general_##name(lock, thread))                                             \
    __attribute__((noinline)) static int far_##name(Address lock, ThreadState *thread)             \
    {                                                                                              \
        if (push_by_shortcut(&image_head.roots, thread, &(type), LOCK_OP(number, mode), lock,      \
                             CALLER_SP(), true))                                                   \
            return original_##name(lock);                                                          \
        return can_do_without_shortcut(thread) ? plain_##name(lock, thread) : slow_##name(lock);   \
    }                                                                                              \
    int entry_##name(Address lock);                                                                \
    __attribute__((aligned(64))) int entry_##name(Address lock)                                    \
    {                                                                                              \
        ThreadState *thread = find_thread(&image_head.roots);                                      \
        if (UNLIKELY(!thread))                                                                     \
            return slow_##name(lock);                                                              \
        return LIKELY(push_by_shortcut(&image_head.roots, thread, &(type), LOCK_OP(number, mode),  \
                                       lock, CALLER_SP(), false))                                  \
                   ? original_##name(lock)                                                         \
                   : far_##name(lock, thread);                                                     \
    }
#define DEFINE_UNLOCK(name)                                                                        \
    DECLARE_SLOT(name)                                                                             \
    DEFINE_ENTRY(general_##name, release_out_of_order(&image_head.roots, lock), original_##name,   \
                 slow_##name)                                                                      \
    DEFINE_ENTRY(entry_##name, release_quickly(&image_head.roots, lock), original_##name,          \
                 general_##name)
QUICK_LOCKS(DEFINE_LOCK)
QUICK_UNLOCKS(DEFINE_UNLOCK)
DEFINE_LOCK(GMUTEX_LOCK, glib_mutex, GLIB_MUTEX_NUMBER, MODE_EXCLUSIVE)
DEFINE_UNLOCK(GMUTEX_UNLOCK)
DECLARE_SLOT(FREE)
DEFINE_ENTRY(entry_FREE, !may_have_bare_locks(&image_head.roots, malloc_block(lock)), original_FREE,
             slow_FREE)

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

/* In the assembly of LIST_ENTRY. */
#define SLOT_STUB "image_head + %c0"
#define SLOT_DISPLACED "image_head + %c0 + %c1"
#define LIST_ENTRY(name, glue)                                                                     \
    __asm__(".pushsection .head, \"ax\"\n"                                                         \
            ".long enter_" #name " - image_head\n"                                                 \
            ".popsection\n" glue ::"i"(offsetof(ImageHead, slots[QUICK_##name])),                  \
            "i"(HOOK_STUB_SIZE));
#define LIST_QUICK_ENTRY(name, ...)                                                                \
    LIST_ENTRY(name, QUICK_ENTRY_GLUE(#name, SLOT_STUB, SLOT_DISPLACED))

/* Never called: a function is the only place where assembly can take C constants. */
__attribute__((used)) static void lay_out_head(void)
{
    __asm__(".pushsection .head, \"ax\"\n"
            "image_head: .zero %c0\n"
            ".long entry_before - image_head, enter_wrapped - image_head\n"
            ".popsection\n" CALLING_ENTRY_GLUE("wrapped")::"i"(sizeof(ImageHead)));
    QUICK_LOCKS(LIST_QUICK_ENTRY)
    QUICK_UNLOCKS(LIST_QUICK_ENTRY)
    LIST_ENTRY(MUTEX_TRY,
               CALLING_ENTRY_GLUE("MUTEX_TRY") ".set original_MUTEX_TRY, " SLOT_DISPLACED)
    QUICK_OTHERS(LIST_QUICK_ENTRY)
}
