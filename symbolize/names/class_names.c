#include "symbolize/names/class_names.h"

#include "base/each.h"
#include "symbolize/elf/module_private.h"
#include "symbolize/names/libc_objects.h"
#include "symbolize/names/route_names.h"
#include "symbolize/names/wrapper_types.h"
#include "symbolize/source/debug_info.h"
#include "symbolize/unwind/lock_sites.h"

#include <inttypes.h>
#include <string.h>

void class_name_clear(ClassName *name)
{
    g_clear_pointer(&name->text, g_free);
    g_clear_pointer(&name->key, g_free);
}

/* Unrelated programs, and unrelated files of one program, may use the same names. */
static ClassName declared_name(ClassQuality quality, char *text, Dwarf_Die die, unsigned wrappers)
{
    if (!text)
        return NO_CLASS_NAME;
    die = die_declaration(die);
    g_autofree char *file =
        g_canonicalize_filename(debug_info_file(&die, DW_AT_decl_file) ?: "", "/");
    /* Overloaded functions may have statics of one name. */
    const uint64_t line =
        quality == CLASS_VARIABLE && strstr(text, "::") && !dwarf_hasattr(&die, DW_AT_declaration)
            ? die_number(&die, DW_AT_decl_line, 0)
            : 0;
    return (ClassName){quality, text, g_strdup_printf("%s %s:%" PRIu64, text, file, line),
                       wrappers};
}

static const Selector *selector_at(const Route *route, guint index)
{
    return &g_array_index(route->path, Selector, index);
}

/* Every element of a member is of one class. */
static ClassName member_name(const Route *route, guint index, ClassQuality quality,
                             unsigned wrappers)
{
    const Dwarf_Die owner = route_owner_at(route->path, index);
    while (selector_at(route, index)->kind != SELECTOR_MEMBER)
        index++;
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s::%s", route_record_name(owner), selector_at(route, index)->member);
    for (guint i = index + 1; i < route->path->len; i++) {
        const SelectorKind kind = selector_at(route, i)->kind;
        if (kind == SELECTOR_INDEX)
            g_string_append(text, "[]");
        else if (kind == SELECTOR_MEMBER)
            g_string_append_printf(
                text, "%s%s", selector_at(route, i - 1)->kind == SELECTOR_DEREFERENCE ? "->" : ".",
                selector_at(route, i)->member);
    }
    return declared_name(quality, g_string_free(text, false), type_peel(owner), wrappers);
}

/* Whether the lock behind a member is its own, as that of a GRecMutex is. Any other pointer may
 * lead to a lock of any class. */
static bool owns_pointee(const Route *route, guint index, Target *target, Address lock)
{
    enum { LARGEST_LOCK_ALLOCATION = 72 };
    const Selector *selector = selector_at(route, index);
    const uint64_t allocated = libc_allocation_size(target, lock);
    Member member;
    return (allocated > 0 && allocated <= LARGEST_LOCK_ALLOCATION) ||
           selector_at(route, route->last_hop - 1)->kind == SELECTOR_INDEX ||
           (type_find_member(selector->record, selector->member, &member) &&
            type_lock_kind(member.type) != OBJECT_NONE);
}

static WrapperVerdict verdict_at(const Route *route, guint index)
{
    const Dwarf_Die owner = route_owner_at(route->path, index);
    const char *record = route_record_name(owner);
    return record ? wrapper_verdict(owner, record) : WRAPPER_UNNAMED;
}

/* The first selector from which on the path stays within something that is called a lock, or is
 * used as one. */
static guint start_of_lock(const Route *route)
{
    RootVariable root = route->root;
    if (route->last_hop <= 1 && is_named_as_lock(die_name(&root.die)))
        return 0;
    for (guint i = route->last_hop - MIN(route->last_hop, 2); i < route->path->len; i++)
        if (selector_at(route, i)->kind == SELECTOR_MEMBER &&
            (is_named_as_lock(selector_at(route, i)->member) ||
             (i >= route->last_hop && verdict_at(route, i) == WRAPPER_LOCKABLE)))
            return i + 1;
    return route->path->len;
}

/* A local pointer leads elsewhere on each call, and so does an index into what a pointer leads to.
 */
static bool is_fixed_variable(const Route *route)
{
    if (route->root.function.addr)
        return route->last_hop == 0 && !route->root.parameter;
    for (guint i = 0; i < route->path->len; i++)
        if (route->last_hop > 0 && selector_at(route, i)->kind == SELECTOR_INDEX)
            return false;
    return true;
}

/* Goes outwards from the lock, to the first type that is sure to be more than a lock. */
static ClassName name_of_route(const Route *route, Target *target, Address lock)
{
    if (route->inferred)
        return NO_CLASS_NAME;
    const guint inside_lock = start_of_lock(route);
    struct {
        guint index;
        unsigned wrappers;
        WrapperVerdict verdict;
    } doubt = {.verdict = WRAPPER_NO};
    unsigned wrappers = 0;
    bool is_behind_wrapper = false;
    for (guint i = route->path->len; i-- > 0;) {
        const SelectorKind kind = selector_at(route, i)->kind;
        if (kind != SELECTOR_MEMBER && (kind != SELECTOR_BASE || wrappers == 0))
            continue;
        const WrapperVerdict verdict = i < inside_lock ? verdict_at(route, i) : WRAPPER_YES;
        const bool has_lock_in_it = i >= route->last_hop;
        if (verdict == WRAPPER_NO && has_lock_in_it)
            return member_name(route, i, CLASS_MEMBER, wrappers);
        if (!has_lock_in_it && (verdict == WRAPPER_NO || verdict == WRAPPER_LOCKABLE)) {
            if (doubt.verdict != WRAPPER_LOCKABLE &&
                (is_behind_wrapper || owns_pointee(route, i, target, lock)))
                return member_name(route, i, CLASS_POINTED_TO, wrappers);
            break;
        }
        if (has_lock_in_it && (verdict == WRAPPER_LOCKABLE || verdict == WRAPPER_BARE))
            doubt = (typeof(doubt)){i, wrappers, verdict};
        wrappers++;
        is_behind_wrapper |= verdict != WRAPPER_UNNAMED && !has_lock_in_it;
    }
    if (is_fixed_variable(route))
        return declared_name(CLASS_VARIABLE, route_expression(route), route->root.die, wrappers);
    return doubt.verdict == WRAPPER_NO
               ? NO_CLASS_NAME
               : member_name(route, doubt.index, CLASS_DOUBTFUL, doubt.wrappers);
}

void class_name_improve(ClassName *best, const GArray *routes, Target *target, Address lock)
{
    EACH (const Route, route, routes) {
        ClassName name = name_of_route(route, target, lock);
        const bool is_level = name.quality == best->quality;
        if (name.quality < best->quality || (is_level && name.wrappers > best->wrappers)) {
            class_name_clear(best);
            *best = name;
            continue;
        }
        if (is_level && name.wrappers == best->wrappers && g_strcmp0(name.key, best->key) != 0)
            class_name_clear(best);
        class_name_clear(&name);
    }
}

static char *symbol_key(Place place)
{
    Module *symbols = debug_info_symbols(place.module);
    Extent extent;
    const char *symbol = module_symbol_at(symbols, place.offset, &extent);
    if (!symbol) {
        g_autofree char *file = module_identity(place.module);
        return g_strdup_printf("%s %" PRIx64, file, place.offset);
    }
    g_autoptr(GArray) aliases = module_aliases_at(symbols, place.offset);
    const char *source =
        aliases->len ? module_alias_source(symbols, &g_array_index(aliases, SymbolAlias, 0)) : NULL;
    return g_strdup_printf("%s %" PRIx64 " %" PRIx64 " %s", symbol, place.offset - extent.offset,
                           extent.size, source ?: "");
}

ClassName class_name_of_static(Place place, ObjectKind kind, bool is_own)
{
    g_autoptr(GArray) path = g_array_new(false, false, sizeof(Selector));
    Route route = {.path = path};
    const ClassName name = route_to_static(&route, place, kind) == MATCH_YES
                               ? name_of_route(&route, NULL, NULL)
                               : NO_CLASS_NAME;
    if (!name.key && is_own)
        return class_name_of_static(place, OBJECT_SPINLOCK, false);
    return name.key ? name : (ClassName){CLASS_VARIABLE, .key = symbol_key(place)};
}
