#include "runtimes/declared.h"

#include "base/each.h"
#include "runtimes/runtime.h"

enum { MOST_MODULES_KEPT = 64 };

static DeclaredName names[2 * MOST_DECLARED];
static size_t name_count;
static GHashTable *by_module;
static GPtrArray *modules;

bool declared_add(const char *lock, const char *unlock)
{
    const LockType *type = lock_type_at(DECLARED_TYPE);
    const unsigned pair = (unsigned)name_count / 2;
    if (pair == MOST_DECLARED)
        return false;
    names[name_count++] = (DeclaredName){OBJECT_HOOK(lock, LOCK, type), .pair = pair};
    names[name_count++] = (DeclaredName){OBJECT_HOOK(unlock, UNLOCK, type), .pair = pair};
    return true;
}

DeclaredName *declared_names(size_t *count)
{
    *count = name_count;
    return names;
}

const GPtrArray *declared_modules(void)
{
    return modules = modules ? modules : g_ptr_array_new();
}

static void forget_module(void *module)
{
    g_hash_table_remove(by_module, module);
}

static void add_copies(GArray *functions, Module *module, DeclaredName *name)
{
    g_autoptr(GArray) copies = named_function_copies(module, name->hook.symbol);
    EACH (const FunctionCopy, copy, copies) {
        const DeclaredFunction function = {name, *copy};
        name->was_found = true;
        if (copy->first_argument == ARGUMENT_UNKNOWN)
            name->skipped_copy = g_intern_string(copy->symbol);
        else
            g_array_append_val(functions, function);
    }
}

const GArray *declared_functions_in(Module *module)
{
    if (!by_module)
        by_module = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    GArray *functions = g_hash_table_lookup(by_module, module);
    if (functions)
        return functions;
    functions = g_array_new(false, false, sizeof(DeclaredFunction));
    for (size_t i = 0; i < name_count; i++)
        add_copies(functions, module, &names[i]);
    g_hash_table_insert(by_module, module, functions);
    module_on_free(module, forget_module, module);
    if (functions->len > 0 && declared_modules()->len < MOST_MODULES_KEPT)
        g_ptr_array_add(modules, module_ref(module));
    return functions;
}
