/* The C++ runtime, whose one lock is the guard of a function-local static. It also has futures
 * and atomic waits. */
#include "libc_layout.h"
#include "runtimes/callers.h"
#include "runtimes/runtime.h"

static const char ACQUIRE[] = "__cxa_guard_acquire";

static const LockType guard = {OBJECT_STATIC_GUARD, .size = 4,
                               .held = {.any = GUARD_PENDING, .none = GUARD_DONE}};

static const Hook hooks[] = {
    HOOK(ACQUIRE, PART_ALL, ACTION_LOCK, &guard),
    HOOK("__cxa_guard_release", PART_ALL, ACTION_UNLOCK, &guard),
    HOOK("__cxa_guard_abort", PART_ALL, ACTION_UNLOCK, &guard),
};

/* As -static-libstdc++ makes it. The cheap tests come first, as a symbol table may be huge. */
static bool is_linked_into(Module *program)
{
    return module_exports(program, ACQUIRE) ||
           (module_has_exception_tables(program) && module_defines(program, ACQUIRE));
}

/* libstdc++'s atomic waits are inlined, but each counts itself in a table, by its address. One for
 * a type that is no futex word sleeps on a word in that table. */
static bool is_in_waiter_table(Futex *futex)
{
    static const char TABLE[] = "_ZZNSt8__detail18__waiter_pool_base6_S_forEPKvE3__w";
    enum { ENTRIES = 16 };
    const LiveFrame *frame = caller_at(futex, 0);
    Extent table;
    if (!frame || !module_find_symbol(frame->place.module, TABLE, &table))
        return false;
    const Address start = layout_address(futex->layout, (Place){frame->place.module, table.offset});
    const uint64_t entry = address_value(futex->word) / 4 % ENTRIES;
    return address_within(futex->word, start, table.size) ||
           futex_read(futex, start, (int)(entry * (table.size / ENTRIES))) > 0;
}

static bool decode_atomic_wait(Futex *futex, Wait *wait)
{
    if (caller_named(futex, "St5latch") >= 0 || caller_named(futex, "St3__15latch") >= 0)
        return wait_set_type(wait, OBJECT_FUTURE, "std::latch");
    if (caller_named(futex, "St18counting_semaphore") >= 0 ||
        caller_named(futex, "St18__atomic_semaphore") >= 0)
        return wait_set_type(wait, OBJECT_SEMAPHORE, "std::counting_semaphore");
    return (caller_named(futex, "_atomic_wait") >= 0 || is_in_waiter_table(futex)) &&
           wait_set_type(wait, OBJECT_EVENT, "std::atomic");
}

static bool decode(Futex *futex, Wait *wait)
{
    enum { GUARD_CONTENDED = 0x10100 };
    static const uint32_t FUTURE_AWAITED = 1U << 31;
    if (futex->value == GUARD_CONTENDED && futex->shared)
        return wait_set_type(wait, OBJECT_STATIC_GUARD, NULL);
    if (!futex->by_syscall_function)
        return false;
    if (futex->value == FUTURE_AWAITED && caller_named(futex, "__atomic_futex_unsigned") >= 0)
        return wait_set_type(wait, OBJECT_FUTURE, "std::future");
    return decode_atomic_wait(futex, wait);
}

const Runtime cxx_runtime = {
    .files = (const char *const[]){"libstdc++.so", "libc++abi.so", NULL},
    .is_linked_into = is_linked_into,
    .hooks = hooks,
    .hook_count = G_N_ELEMENTS(hooks),
    .decode = decode,
};
