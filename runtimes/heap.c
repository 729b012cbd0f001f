/* glibc's malloc has no lock that is hooked. But a lock that needs no init may end with no call
 * other than the free of its block, so these are hooked in a process that has such locks. */
#include "base/each.h"
#include "runtimes/runtime.h"

static const Hook hooks[] = {OBJECT_HOOK("free", FREE, NULL), OBJECT_HOOK("realloc", FREE, NULL)};

bool heap_is_glibcs(Layout *layout, Module *libc)
{
    if (libc == layout_program(layout))
        return module_find_symbol(libc, "_int_free", NULL);
    EACH (const LoadedFile, file, layout_files(layout)) {
        Module *module = layout_locate(layout, file->start).module;
        if (module && !libc_file(file->path).parts && module_exports(module, "free"))
            return false;
    }
    return true;
}

const Runtime heap_runtime = {.hooks = hooks, .hook_count = G_N_ELEMENTS(hooks)};
