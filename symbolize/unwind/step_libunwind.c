#include "symbolize/unwind/steps.h"

#include <libunwind-ptrace.h>

typedef struct {
    unw_addr_space_t space;
    /* libunwind-ptrace remembers one module, and reads all the mappings again for the next. So
     * each module gets a handle of its own, or NULL once libunwind has failed to find its tables.
     */
    GHashTable *handles;
} LibunwindCache;

/* libunwind-ptrace passes its own handle to the accessors, which leaves no room for this. */
static struct {
    Unwinder *unwinder;
    const LiveFrame *frame;
    bool tables_missing;
} current;

/* libunwind's accessors fix these signatures. */
static int access_memory(unw_addr_space_t space G_GNUC_UNUSED, unw_word_t address,
                         unw_word_t *value, int write, void *handle G_GNUC_UNUSED)
{
    return !write && page_cache_word(&current.unwinder->memory, address, value) ? 0 : -UNW_EINVAL;
}

/* libunwind numbers registers as DWARF does. */
static int access_register(unw_addr_space_t space G_GNUC_UNUSED, unw_regnum_t which,
                           unw_word_t *value, int write, void *handle G_GNUC_UNUSED)
{
    if (write || which < 0 || which >= DWARF_REGISTERS)
        return -UNW_EBADREG;
    *value = which == DWARF_PC ? address_value(current.frame->pc)
                               : current.frame->registers.value[which];
    return 0;
}

static int find_tables(unw_addr_space_t space, unw_word_t pc, unw_proc_info_t *info, int need_rules,
                       void *handle)
{
    current.tables_missing = _UPT_find_proc_info(space, pc, info, need_rules, handle) < 0;
    /* Told UNW_ENOINFO, libunwind would guess from the frame pointer. */
    return current.tables_missing ? -UNW_EINVAL : 0;
}

static int no_generated_code(unw_addr_space_t space G_GNUC_UNUSED, unw_word_t *list,
                             void *handle G_GNUC_UNUSED)
{
    *list = 0;
    return -UNW_ENOINFO;
}

static void free_handle(void *handle)
{
    if (handle)
        _UPT_destroy(handle);
}

static void free_cache(void *data)
{
    LibunwindCache *cache = data;
    g_hash_table_unref(cache->handles);
    if (cache->space)
        unw_destroy_addr_space(cache->space);
    g_free(cache);
}

static LibunwindCache *cache_of(Layout *layout)
{
    LibunwindCache *cache = layout_attachment(layout);
    if (cache)
        return cache;
    /* Later releases read more accessors under the same library name, and do without null ones. */
    struct {
        unw_accessors_t known;
        void *later[4];
    } accessors = {_UPT_accessors, {NULL}};
    accessors.known.access_mem = access_memory;
    accessors.known.access_reg = access_register;
    accessors.known.find_proc_info = find_tables;
    accessors.known.get_dyn_info_list_addr = no_generated_code;
    cache = g_new(LibunwindCache, 1);
    cache->space = unw_create_addr_space(&accessors.known, 0);
    cache->handles = g_hash_table_new_full(NULL, NULL, NULL, free_handle);
    if (cache->space)
        unw_set_caching_policy(cache->space, UNW_CACHE_GLOBAL);
    layout_attach(layout, cache, free_cache);
    return cache;
}

static void *handle_for(LibunwindCache *cache, Module *module, pid_t pid)
{
    void *handle;
    if (!g_hash_table_lookup_extended(cache->handles, module, NULL, &handle)) {
        handle = _UPT_create(pid);
        g_hash_table_insert(cache->handles, module, handle);
    }
    return handle;
}

/* It opens files by their path, and needs the linker's search table. */
static bool is_within_reach(Target *target, const LiveFrame *frame)
{
    if (!target->live || abi_callee_saved() & ~frame->registers.known ||
        !module_segment(frame->place.module, PT_GNU_EH_FRAME))
        return false;
    const Mapping *mapping = target_mapping_at(target, frame->pc);
    return mapping && mapping->path[0] == '/' && !mapping->deleted;
}

static bool read_caller(unw_cursor_t *cursor, Registers *caller)
{
    const RegisterSet wanted = abi_callee_saved() | register_bit(DWARF_SP);
    *caller = (Registers){.known = wanted};
    for (int which = 0; which < DWARF_REGISTERS; which++)
        if (wanted >> which & 1 && unw_get_reg(cursor, which, &caller->value[which]) != 0)
            return false;
    unw_word_t pc;
    if (unw_get_reg(cursor, UNW_REG_IP, &pc) != 0)
        return false;
    registers_set(caller, DWARF_PC, code_address(pc));
    return true;
}

bool step_by_libunwind(Unwinder *unwinder, const LiveFrame *frame, Registers *caller)
{
    Target *target = layout_target(unwinder->layout);
    if (!is_within_reach(target, frame))
        return false;
    LibunwindCache *cache = cache_of(unwinder->layout);
    void *handle = handle_for(cache, frame->place.module, target->pid);
    if (!cache->space || !handle)
        return false;
    current.unwinder = unwinder;
    current.frame = frame;
    current.tables_missing = false;
    unw_cursor_t cursor;
    const bool stepped = unw_init_remote(&cursor, cache->space, handle) == 0 &&
                         unw_step(&cursor) > 0 && read_caller(&cursor, caller);
    if (current.tables_missing)
        g_hash_table_insert(cache->handles, frame->place.module, NULL);
    current.unwinder = NULL;
    current.frame = NULL;
    /* Where it cannot read the tables, it takes the link register and leaves the frame in place. */
    return stepped && caller->value[DWARF_SP] > frame->registers.value[DWARF_SP];
}
