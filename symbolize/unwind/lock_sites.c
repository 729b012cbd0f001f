#include "symbolize/unwind/lock_sites.h"

#include "symbolize/elf/module_private.h"

#include <inttypes.h>
#include <string.h>

/* An unoptimised guard is many small functions deep. A large one does more than unlock. */
enum { MOST_CALLEES = 256, LARGEST_CALLEE = 1024, LARGEST_WRAPPER = 1024 };

static bool is_unlock(const char *name)
{
    return name && (strcasestr(name, "unlock") || strstr(name, "_unset_") ||
                    strstr(name, "critical_end") || strstr(name, "critical_name_end") ||
                    strstr(name, "guard_release") || strstr(name, "once_init_leave"));
}

/* Adds the small functions that this one calls or jumps to. */
static bool calls_unlock(Module *module, Extent function, GArray *callees, GHashTable *seen)
{
    InstructionSummary next;
    for (uint64_t at = function.offset;
         at - function.offset < function.size && code_summarize(module_code(module), at, &next);
         at = next.end) {
        if ((next.flow != FLOW_CALL && !flow_jumps(next.flow)) || !next.target ||
            next.target - function.offset < function.size ||
            !g_hash_table_add(seen, GSIZE_TO_POINTER(next.target)))
            continue;
        const char *import = module_import_at(module, next.target);
        Extent callee;
        if (is_unlock(import ?: module_symbol_at(module, next.target, NULL)))
            return true;
        if (!import && callees->len < MOST_CALLEES &&
            module_function_at(module, next.target, &callee) && callee.size <= LARGEST_CALLEE)
            g_array_append_val(callees, callee);
    }
    return false;
}

static bool may_unlock(Module *module, Extent function)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) functions = g_array_new(false, false, sizeof(Extent));
    g_array_append_val(functions, function);
    for (guint i = 0; i < functions->len; i++)
        if (calls_unlock(module, g_array_index(functions, Extent, i), functions, seen))
            return true;
    return false;
}

static bool locks_for_itself(Place call)
{
    Extent function;
    if (!module_is_native(call.module) || !module_may_be_own_code(call.module, call.offset) ||
        !module_function_at(call.module, call.offset, &function))
        return false;
    GHashTable *verdicts = module_table(call.module, &call.module->lock_sites, NULL);
    const gpointer key = GSIZE_TO_POINTER(function.offset);
    if (!g_hash_table_contains(verdicts, key)) {
        const bool verdict = function.size > LARGEST_WRAPPER || may_unlock(call.module, function);
        g_hash_table_insert(verdicts, key, GINT_TO_POINTER(verdict));
    }
    return g_hash_table_lookup(verdicts, key) != NULL;
}

char *module_identity(const Module *module)
{
    size_t size = 0;
    const guchar *id = module->build_id ? g_bytes_get_data(module->build_id, &size) : NULL;
    return id ? g_base64_encode(id, size) : g_strdup(module->path);
}

static void describe_call(GString *key, Place call)
{
    Extent function;
    const char *symbol = module_symbol_at(call.module, call.offset, &function);
    g_autofree char *file = symbol ? NULL : module_identity(call.module);
    if (symbol)
        g_string_append_printf(key, "%s %08" PRIx64 " %" PRIx64 "|", symbol,
                               call.offset - function.offset, function.size);
    else
        g_string_append_printf(key, "%s %08" PRIx64 "|", file, call.offset);
}

char *lock_site_key(const Place *places, size_t count)
{
    size_t site = 0;
    while (site < count && !locks_for_itself(places[site]))
        site++;
    if (site == count)
        return NULL;
    GString *key = g_string_new(NULL);
    for (size_t i = site + 1; i-- > 0;)
        describe_call(key, places[i]);
    return g_string_free(key, false);
}
