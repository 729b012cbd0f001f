#include "symbolize/collect.h"

#include "base/each.h"
#include "symbolize/elf/module_private.h"
#include "symbolize/source/die_tree.h"
#include "symbolize/unwind/stacks.h"

enum {
    /* A build runs the same tools again and again, so the latest unused modules stay. */
    UNUSED_KEPT = 64,
    /* Each takes a mapping, and the kernel allows only so many. Stacks in older ones are named
     * early, and do without them. */
    KEPT_FOR_STACKS = 512,
    /* Opened between two collections. */
    FEWEST_NEW_MODULES = 32,
    MOST_NEW_MODULES = 1024,
    /* The stacks and marks that a collection may visit for each module that was opened. */
    WORK_PER_MODULE = 256,
};

static size_t due_at = UNUSED_KEPT + FEWEST_NEW_MODULES;

bool collection_is_due(void)
{
    return modules_count() >= due_at;
}

void collect(void (*mark)(const void *context), const void *context)
{
    g_autoptr(GPtrArray) unused = modules_unreferenced();
    EACH_POINTER (Module, module, unused)
        module->fate = module_index < UNUSED_KEPT ? MODULE_STAYS : MODULE_GOES;
    mark(context);
    const size_t work = stacks_claim_modules();
    size_t in_stacks = 0;
    EACH_POINTER (Module, module, unused)
        if (module->fate == MODULE_IN_STACKS)
            module->fate = ++in_stacks <= KEPT_FOR_STACKS ? MODULE_STAYS : MODULE_GOES;
    stacks_sweep();
    /* Naming a stack may have put an unused debug file to use. */
    EACH_POINTER (Module, module, unused)
        if (module->references > 0)
            module->fate = MODULE_STAYS;
    die_caches_clear();
    EACH_POINTER (Module, module, unused)
        if (module->fate == MODULE_GOES)
            module_free(module);
    due_at = modules_count() + CLAMP(work / WORK_PER_MODULE, FEWEST_NEW_MODULES, MOST_NEW_MODULES);
}
