/* The C++ runtime, whose one lock is the guard of a function-local static. */
#include "libc_layout.h"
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
           (module_has_symbol_table(program) && module_has_exception_tables(program) &&
            !module_imports(program, ACQUIRE) && module_find_symbol(program, ACQUIRE, NULL));
}

static bool decode(Futex *futex, Wait *wait)
{
    enum { GUARD_CONTENDED = 0x10100 };
    wait->kind = OBJECT_STATIC_GUARD;
    return futex->value == GUARD_CONTENDED && futex->shared;
}

const Runtime cxx_runtime = {
    .files = (const char *const[]){"libstdc++.so", "libc++abi.so", NULL},
    .is_linked_into = is_linked_into,
    .hooks = hooks,
    .hook_count = G_N_ELEMENTS(hooks),
    .decode = decode,
};
