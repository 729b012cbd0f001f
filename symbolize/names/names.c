#include "symbolize/names/names.h"

#include "base/each.h"
#include "symbolize/names/global_roots.h"
#include "symbolize/names/guard_sites.h"
#include "symbolize/names/libc_objects.h"
#include "symbolize/names/local_variables.h"
#include "symbolize/names/route_names.h"
#include "symbolize/names/static_variables.h"
#include "symbolize/source/debug_info.h"

/* Across all threads; about half a second of work. */
enum { MAX_FRAME_VARIABLES = 400000 };

struct Namer {
    Layout *layout;
    GPtrArray *threads; /* GArrays of LiveFrame */
    guint threads_read, threads_with_globals;
    size_t variables_read;
    GHashTable *places_read; /* by their list of variables */
    TypedMemory *locals, *globals;
    GlobalRoots *global_roots;
};

Namer *namer_new(Layout *layout)
{
    Namer *namer = g_new(Namer, 1);
    *namer = (Namer){.layout = layout,
                     .threads = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref),
                     .places_read = g_hash_table_new(NULL, NULL),
                     .locals = typed_memory_new(layout_target(layout)),
                     .globals = typed_memory_new(layout_target(layout))};
    namer->global_roots = global_roots_new(layout, namer->globals);
    return namer;
}

void namer_free(Namer *namer)
{
    if (!namer)
        return;
    global_roots_free(namer->global_roots);
    typed_memory_free(namer->globals);
    typed_memory_free(namer->locals);
    g_hash_table_unref(namer->places_read);
    g_ptr_array_unref(namer->threads);
    g_free(namer);
}

void namer_add_thread(Namer *namer, GArray *frames)
{
    g_ptr_array_add(namer->threads, g_array_ref(frames));
}

/* Turns the type of a variable-length array into that of its elements, and gives their number. */
static uint64_t run_time_length(StackCursor frame, Dwarf_Die *type)
{
    Dwarf_Die array = type_peel(*type), range;
    ArrayShape shape;
    uint64_t number;
    if (!type_array_shape(array, &shape) || shape.dimensions != 1 || shape.counts[0] != 0 ||
        dwarf_child(&array, &range) != 0)
        return 0;
    if (value_of_attribute(frame, &range, DW_AT_upper_bound, &number))
        number++;
    else if (!value_of_attribute(frame, &range, DW_AT_count, &number))
        return 0;
    if (number > 0)
        *type = shape.element;
    return number;
}

static void read_variable(Namer *namer, StackCursor frame, LocalVariable variable)
{
    VariableValue value;
    if (!path_may_hold_object(variable.type) || ++namer->variables_read > MAX_FRAME_VARIABLES ||
        !value_of_variable(frame, &variable.die, &value))
        return;
    const uint64_t count = run_time_length(frame, &variable.type);
    typed_memory_add(namer->locals,
                     (RootVariable){variable.die, variable.function, variable.parameter}, &value,
                     variable.type, count, variable.initialised);
}

static void read_thread(Namer *namer, const GArray *frames)
{
    EACH (const LiveFrame, frame, frames) {
        const GArray *variables = local_variables_at(frame->place);
        const StackCursor cursor = {layout_target(namer->layout), frames, frame_index};
        EACH (const LocalVariable, variable, variables)
            read_variable(namer, cursor, *variable);
    }
}

static void read_threads(Namer *namer)
{
    while (namer->threads_read < namer->threads->len)
        read_thread(namer, namer->threads->pdata[namer->threads_read++]);
}

static void add_globals_of_frames(Namer *namer)
{
    while (namer->threads_with_globals < namer->threads->len) {
        const GArray *frames = namer->threads->pdata[namer->threads_with_globals++];
        EACH (const LiveFrame, frame, frames)
            if (g_hash_table_add(namer->places_read, (GArray *)local_variables_at(frame->place)))
                global_roots_add_for_code(namer->global_roots, frame->place);
    }
}

static char *symbol_name(Place place)
{
    Extent extent;
    const char *symbol = module_symbol_at(debug_info_symbols(place.module), place.offset, &extent);
    if (!symbol)
        return NULL;
    g_autofree char *name = static_symbol_name(symbol);
    return place.offset == extent.offset
               ? g_steal_pointer(&name)
               : g_strdup_printf("%s+%lu", name, place.offset - extent.offset);
}

char *static_object_name(Place place, ObjectKind kind)
{
    g_autoptr(GArray) path = g_array_new(false, false, sizeof(Selector));
    Route route = {.path = path};
    switch (route_to_static(&route, place, kind)) {
    case MATCH_YES:
        return route_expression(&route);
    case MATCH_UNKNOWN:
        return symbol_name(place);
    default:
        return NULL;
    }
}

static char *expression_name(TypedMemory *memory, Address object, ObjectKind kind, int hops)
{
    g_autoptr(GArray) routes = typed_memory_routes(memory, object, kind, hops);
    char *best = NULL;
    EACH (const Route, route, routes) {
        g_autofree char *name = route_expression(route);
        /* A pointer to the lock alone may be one of many, and says little. */
        if (name && (!best || (best[0] == '*' && name[0] != '*'))) {
            g_free(best);
            best = g_steal_pointer(&name);
        }
    }
    return best;
}

static char *name_from_globals(Namer *namer, Address object, ObjectKind kind)
{
    add_globals_of_frames(namer);
    global_roots_add_for_program(namer->global_roots);
    global_roots_add_for_object(namer->global_roots, object);
    char *name = NULL;
    for (int hops = 1; !name && hops <= MAX_HOPS; hops++)
        name = expression_name(namer->globals, object, kind, hops);
    return name;
}

static RouteName name_from_frames(Namer *namer, Address object, ObjectKind kind)
{
    RouteName best = {.quality = NAME_NONE};
    for (int hops = 1; best.quality != NAME_MEMBER && hops <= MAX_HOPS; hops++) {
        g_autoptr(GArray) routes = typed_memory_routes(namer->locals, object, kind, hops);
        const RouteName name = route_type_name(routes, kind);
        g_free(name.quality < best.quality ? best.text : name.text);
        if (name.quality < best.quality)
            best = name;
    }
    return best;
}

/* C++ knows a lock as a member of its class. C has no such name, so a path comes first there. */
static char *pointed_to_name(Namer *namer, Address object, ObjectKind kind)
{
    const RouteName by_type = name_from_frames(namer, object, kind);
    const bool member = by_type.text && by_type.quality == NAME_MEMBER;
    if (member && !by_type.from_c)
        return by_type.text;
    char *by_path = name_from_globals(namer, object, kind);
    const bool use_path = by_path && !(member && by_path[0] == '*');
    g_free(use_path ? by_type.text : by_path);
    return use_path ? by_path : by_type.text;
}

static bool lies_in_memory(ObjectKind kind)
{
    return kind != OBJECT_NONE && kind != OBJECT_THREAD && kind != OBJECT_CHILD &&
           kind != OBJECT_PIPE && kind != OBJECT_SOCKET && kind != OBJECT_FILE_LOCK;
}

char *namer_name(Namer *namer, Address object, ObjectKind kind)
{
    if (!lies_in_memory(kind))
        return NULL;
    const Place place = layout_locate(namer->layout, object);
    char *name = g_strdup(libc_object_name(namer->layout, object, kind));
    if (!name && place.module)
        name = static_object_name(place, kind);
    if (name || kind == OBJECT_STATIC_GUARD)
        return name;
    read_threads(namer);
    name = expression_name(namer->locals, object, kind, 0);
    return name ? name : pointed_to_name(namer, object, kind);
}

static void improve_class(ClassName *best, Namer *namer, TypedMemory *memory, Address lock,
                          ObjectKind kind, int most_hops)
{
    for (int hops = 0; hops <= most_hops && best->quality > CLASS_VARIABLE; hops++) {
        g_autoptr(GArray) routes = typed_memory_routes(memory, lock, kind, hops);
        class_name_improve(best, routes, layout_target(namer->layout), lock);
    }
}

ClassName namer_class(Namer *namer, Address lock, ObjectKind kind, bool is_thorough)
{
    ClassName best = NO_CLASS_NAME;
    read_threads(namer);
    improve_class(&best, namer, namer->locals, lock, kind, is_thorough ? MAX_HOPS : 1);
    if (is_thorough && best.quality >= CLASS_DOUBTFUL) {
        add_globals_of_frames(namer);
        improve_class(&best, namer, namer->globals, lock, kind, MAX_HOPS);
    }
    return best;
}

char *namer_name_own_lock(Namer *namer, Address lock)
{
    const Place place = layout_locate(namer->layout, lock);
    char *name = namer_name(namer, lock, OBJECT_MUTEX) ?: namer_name(namer, lock, OBJECT_SPINLOCK);
    return name || !place.module ? name : symbol_name(place);
}

const Trace *namer_guard_site(Namer *namer, const GArray *frames, Address lock)
{
    return guard_site(layout_target(namer->layout), frames, lock);
}
