#include "breakpoints/patch/sites.h"

#include "base/each.h"

#include <link.h>
#include <string.h>

typedef struct {
    const char *prefix;
    unsigned roles;
} Library;

enum { MUSL = IN_MUSL | IN_LIBC | IN_LOADER, ANYWHERE = FOR_RACES - 1 };

/* A module that has the glibc role loses it unless it really implements the locks. */
static const Library libraries[] = {
    {"libc.so.6", IN_GLIBC | IN_LIBC},
    {"libc-2.", IN_GLIBC | IN_LIBC},
    {"libpthread", IN_GLIBC},
    {"ld-linux", IN_LOADER},
    {"ld-2.", IN_LOADER},
    {"ld-musl", MUSL},
    {"libc.musl", MUSL},
    {"libc.so", MUSL},
    {"libstdc++.so", IN_CXX_RUNTIME},
    {"libc++abi.so", IN_CXX_RUNTIME},
    {"libasan.so", IN_LEAK_CHECKER},
    {"liblsan.so", IN_LEAK_CHECKER},
    {"libclang_rt.asan", IN_LEAK_CHECKER},
};

SiteMap site_map_new(unsigned wanted)
{
    return (SiteMap){g_array_new(false, false, sizeof(Site)), g_ptr_array_new(), wanted,
                     .is_static = true};
}

SiteMap site_map_copy(const SiteMap *map)
{
    SiteMap copy = *map;
    copy.sites = g_array_copy(map->sites);
    copy.searched = g_ptr_array_copy(map->searched, NULL, NULL);
    return copy;
}

void site_map_clear(SiteMap *map)
{
    g_array_unref(map->sites);
    g_ptr_array_unref(map->searched);
}

Site *site_map_find(const SiteMap *map, Address function)
{
    EACH (Site, site, map->sites)
        if (site->function.address == function)
            return site;
    return NULL;
}

static unsigned roles_by_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    for (size_t i = 0; slash && i < G_N_ELEMENTS(libraries); i++)
        if (g_str_has_prefix(slash + 1, libraries[i].prefix))
            return libraries[i].roles;
    return 0;
}

/* Looking up and decoding is done once for each file, however many processes load it. */
static const Site *find_in_file(Module *module, size_t hook)
{
    static GHashTable *files;
    if (!files)
        files = g_hash_table_new(NULL, NULL);
    Site *sites = g_hash_table_lookup(files, module);
    if (!sites)
        g_hash_table_insert(files, module, sites = g_new0(Site, hook_count));
    Site *site = &sites[hook];
    Extent extent;
    if (!site->place.module && module_find_symbol(module, hooks[hook].symbol, &extent)) {
        site->place.offset = extent.offset;
        site->function.size = extent.size;
        site->function.bytes = module_bytes(module, extent.offset, &site->function.available);
        site->jump_span = code_span_to_move(&site->function, JUMP_SIZE);
    }
    site->hook = hook;
    site->place.module = module;
    return site->function.bytes ? site : NULL;
}

static bool is_wanted(const SiteMap *map, const Hook *hook, unsigned roles)
{
    const unsigned conditions = hook->flags & (FOR_RACES | FOR_LEAKS | FOR_RECORDER);
    return hook->flags & roles & ANYWHERE &&
           !(conditions & ~(map->wanted | (map->checks_leaks ? FOR_LEAKS : 0)));
}

static void search(SiteMap *map, Layout *layout, Address file, unsigned roles)
{
    const Place start = layout_locate(layout, file);
    const Address base = address_add(file, -(int64_t)start.offset);
    Module *module = start.module;
    Extent debug;
    if (!module || !module_is_native(module) || g_ptr_array_find(map->searched, file, NULL))
        return;
    g_ptr_array_add(map->searched, (gpointer)file);
    /* Before 2.34, libc has only forwarders to libpthread, and none for the try calls. */
    if (!map->is_static && !module_find_symbol(module, "pthread_mutex_trylock", NULL))
        roles &= ~(unsigned)IN_GLIBC;
    if (roles & IN_MUSL)
        map->libc = LIBC_MUSL;
    if (roles & IN_LOADER && map->libc == LIBC_GLIBC &&
        module_find_symbol(module, "_r_debug", &debug))
        map->loader_state =
            address_add(base, (int64_t)(debug.offset + offsetof(struct r_debug, r_state)));
    for (size_t hook = 0; hook < hook_count; hook++) {
        const Site *found = is_wanted(map, &hooks[hook], roles) ? find_in_file(module, hook) : NULL;
        if (!found)
            continue;
        Site site = *found;
        site.file = file;
        site.function.address = address_add(base, (int64_t)site.place.offset);
        /* A static musl program has only the functions that it calls. */
        map->has_threads_library |=
            op_action(hooks[hook].op) == ACTION_LOCK || op_action(hooks[hook].op) == ACTION_CREATE;
        if (!site_map_find(map, site.function.address))
            g_array_append_val(map->sites, site);
    }
}

static void drop_unloaded(SiteMap *map, Layout *layout)
{
    for (guint i = map->sites->len; i-- > 0;) {
        const Site *site = &g_array_index(map->sites, Site, i);
        if (layout_locate(layout, site->function.address).module != site->place.module) {
            g_ptr_array_remove(map->searched, (gpointer)site->file);
            g_array_remove_index(map->sites, i);
        }
    }
}

/* As -static-libstdc++ makes it. The cheap questions come first, as a symbol table may be huge. */
static bool has_own_cxx_runtime(Module *program)
{
    static const char guard[] = "__cxa_guard_acquire";
    return module_exports(program, guard) ||
           (module_has_symbol_table(program) && module_has_exception_tables(program) &&
            !module_imports(program, guard) && module_find_symbol(program, guard, NULL));
}

void site_map_update(SiteMap *map, Layout *layout)
{
    drop_unloaded(map, layout);
    Module *program = layout_program(layout);
    const Address program_file =
        program ? layout_address(layout, (Place){program, module_extent(program).offset}) : NULL;
    const bool program_checks_leaks = program && module_exports(program, "__lsan_do_leak_check");
    unsigned present = program_checks_leaks ? IN_LEAK_CHECKER : 0;
    unsigned libcs = map->is_static && map->has_threads_library;
    EACH (const LoadedFile, file, layout_files(layout)) {
        present |= roles_by_name(file->path);
        libcs += (roles_by_name(file->path) & IN_LIBC) != 0;
    }
    map->has_second_libc = map->is_static && libcs > 1;
    if (map->has_second_libc)
        return;
    map->checks_leaks = present & IN_LEAK_CHECKER;
    map->is_static &= !(present & IN_LOADER);
    if (map->is_static && program) {
        const bool musl = module_find_symbol(program, "__init_libc", NULL);
        search(map, layout, program_file,
               (musl ? IN_MUSL : IN_GLIBC) | IN_LIBC | IN_LOADER | IN_CXX_RUNTIME);
        return;
    }
    if (program_checks_leaks)
        search(map, layout, program_file, IN_LEAK_CHECKER);
    EACH (const LoadedFile, file, layout_files(layout)) {
        const unsigned roles = roles_by_name(file->path);
        Module *module = roles ? layout_locate(layout, file->start).module : NULL;
        if (module)
            search(map, layout, file->start, roles);
        if (module && roles & IN_LIBC) {
            map->libc_file = (Range){file->start, module_extent(module).size};
            map->old_rwlocks = !module_find_symbol(module, "getentropy", NULL); /* new in 2.25 */
        }
    }
    if (program && has_own_cxx_runtime(program))
        search(map, layout, program_file, IN_CXX_RUNTIME);
}
