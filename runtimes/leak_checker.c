/* LeakSanitizer has no locks, but its check needs ptrace, so dlwatch has to let go first. */
#include "runtimes/runtime.h"

static const Hook hooks[] = {
    HOOK("__lsan_do_leak_check", PART_ALL, ACTION_LEAK_CHECK),
    HOOK("__lsan_do_recoverable_leak_check", PART_ALL, ACTION_LEAK_CHECK),
};

static bool is_linked_into(Module *program)
{
    return module_exports(program, hooks->symbol);
}

const Runtime leak_checker_runtime = {
    .files = (const char *const[]){"libasan.so", "liblsan.so", "libclang_rt.asan", NULL},
    .is_linked_into = is_linked_into,
    .hooks = hooks,
    .hook_count = G_N_ELEMENTS(hooks),
};
