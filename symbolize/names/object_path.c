#include "symbolize/names/object_path.h"

#include "base/each.h"

#include <string.h>

enum { MAX_VISITS = 100000, MAX_LINKS = 4096 };

typedef struct {
    GArray *path;
    ObjectKind kind; /* sought, when finding an object */
    GArray *links;   /* found, when listing links */
    size_t visits;
} TypeSearch;

static bool search_may_go_on(TypeSearch *search, int depth)
{
    return depth < DIE_MAX_DEPTH && ++search->visits < MAX_VISITS;
}

static void push_member(GArray *path, Dwarf_Die record, const Member *member)
{
    const bool optional_value =
        (g_str_equal(member->name, "_M_value") && type_named(record, "_Storage<")) ||
        g_str_equal(member->name, "__val_");
    Dwarf_Die type = member->type;
    const bool anonymous = !*member->name && !*die_name(&type);
    const SelectorKind kind = optional_value  ? SELECTOR_DEREFERENCE
                              : anonymous     ? SELECTOR_ANONYMOUS
                              : *member->name ? SELECTOR_MEMBER
                                              : SELECTOR_BASE;
    const Selector selector = {kind, member->name, record, 0};
    if (kind != SELECTOR_MEMBER || !name_is_reserved(member->name))
        g_array_append_val(path, selector);
}

static void push_indexes(GArray *path, const ArrayShape *shape, uint64_t element)
{
    const guint first = path->len;
    for (size_t i = shape->dimensions; i-- > 0;) {
        const Selector selector = {.kind = SELECTOR_INDEX,
                                   .index = i ? element % shape->counts[i] : element};
        g_array_insert_val(path, first, selector);
        if (i > 0)
            element /= shape->counts[i];
    }
}

static bool is_bare_word(ObjectKind kind)
{
    return kind == OBJECT_FUTEX || kind == OBJECT_LIBC_LOCK;
}

/* These keep a futex word under several layers of private fields, which are no part of a name. */
static bool wraps_futex(Dwarf_Die type, ObjectKind sought)
{
    static const struct {
        const char *prefix;
        ObjectKind kind;
    } rust_types[] = {
        {"Mutex<", OBJECT_MUTEX},    {"ReentrantMutex<", OBJECT_MUTEX}, {"RwLock<", OBJECT_RWLOCK},
        {"Condvar", OBJECT_CONDVAR}, {"Barrier", OBJECT_BARRIER},       {"Once", OBJECT_ONCE},
        {"Once", OBJECT_FUTURE},     {"LazyLock<", OBJECT_ONCE},        {"Atomic", OBJECT_FUTEX}};
    if (die_language(&type) == LANGUAGE_RUST) {
        for (size_t i = 0; i < G_N_ELEMENTS(rust_types); i++)
            if ((is_bare_word(sought) || sought == rust_types[i].kind) &&
                type_named(type, rust_types[i].prefix))
                return true;
        return false;
    }
    if (sought == OBJECT_FUTURE || sought == OBJECT_EVENT || sought == OBJECT_SEMAPHORE)
        return type_named(type, "latch") || type_named(type, "atomic<") ||
               type_named(type, "atomic_flag") || type_named(type, "counting_semaphore<") ||
               type_named(type, "_State_baseV2");
    return false;
}

/* Abseil's types are one word. A program may have a Mutex of its own, around a larger lock. */
static bool is_abseil_object(Dwarf_Die type, ObjectKind sought)
{
    Dwarf_Die record = type_peel(type);
    const char *name = die_name(&record);
    return (sought == OBJECT_MUTEX || sought == OBJECT_RWLOCK || sought == OBJECT_CONDVAR) &&
           (g_str_equal(name, "Mutex") || g_str_equal(name, "CondVar")) &&
           (type_size(type) == sizeof(uint64_t) || type_is_opaque(type));
}

static PathMatch find_in(TypeSearch *search, Dwarf_Die type, uint64_t offset, int depth);

static PathMatch find_in_members(TypeSearch *search, Dwarf_Die record, uint64_t offset, int depth)
{
    const guint length = search->path->len;
    PathMatch result = MATCH_NO;
    const GArray *members = type_members(record);
    EACH (Member, member, members) {
        if (member->bit_field || offset < member->offset ||
            (member->size > 0 && offset - member->offset >= member->size))
            continue;
        push_member(search->path, record, member);
        const PathMatch fit = find_in(search, member->type, offset - member->offset, depth + 1);
        if (fit == MATCH_YES)
            return fit;
        g_array_set_size(search->path, length);
        /* A member of unknown size ends where a later one starts. */
        result = fit;
    }
    return result;
}

static PathMatch find_in(TypeSearch *search, Dwarf_Die type, uint64_t offset, int depth)
{
    if (!search_may_go_on(search, depth))
        return MATCH_NO;
    if (search->kind == OBJECT_VARIABLE && offset == 0)
        return MATCH_YES;
    const ObjectKind kind = type_lock_kind(type);
    if (offset == 0 && is_abseil_object(type, search->kind))
        return MATCH_YES;
    if (wraps_futex(type, search->kind) || (is_bare_word(search->kind) && kind != OBJECT_NONE))
        return offset < MAX(type_size(type), 1) ? MATCH_YES : MATCH_NO;
    if (kind != OBJECT_NONE)
        return kind == search->kind && offset == 0 ? MATCH_YES : MATCH_NO;
    /* A program may declare a one-word lock for itself. No pthread mutex would fit in that. */
    if (search->kind == OBJECT_MUTEX && offset == 0 && depth == 0 && type_members(type) &&
        type_size(type) == sizeof(uint32_t))
        return MATCH_YES;
    if (type_is_opaque(type))
        return MATCH_UNKNOWN;
    if (type_members(type))
        return find_in_members(search, type, offset, depth);
    ArrayShape shape;
    if (type_array_shape(type, &shape)) {
        push_indexes(search->path, &shape, offset / shape.element_size);
        return find_in(search, shape.element, offset % shape.element_size, depth + 1);
    }
    const int tag = type_tag(type);
    const bool number = tag == DW_TAG_base_type || tag == DW_TAG_enumeration_type;
    /* A spinlock of the program's own may be any integer. */
    if (search->kind == OBJECT_SPINLOCK)
        return number && offset == 0 ? MATCH_YES : MATCH_NO;
    /* A program may use a plain integer through std::atomic_ref. */
    return (is_bare_word(search->kind) || search->kind == OBJECT_EVENT) && number &&
                   offset % sizeof(uint32_t) == 0 && offset + sizeof(uint32_t) <= type_size(type)
               ? MATCH_YES
               : MATCH_NO;
}

PathMatch path_find(GArray *path, Dwarf_Die type, uint64_t offset, ObjectKind kind)
{
    TypeSearch search = {.path = path, .kind = kind};
    return find_in(&search, type, offset, 0);
}

static bool could_lead_to_lock(Dwarf_Die type)
{
    ArrayShape shape;
    for (int depth = 0; depth < DIE_MAX_DEPTH; depth++) {
        if (type_lock_kind(type) != OBJECT_NONE || type_members(type))
            return !type_is_opaque(type) || type_lock_kind(type) != OBJECT_NONE;
        if (type_array_shape(type, &shape))
            type = shape.element;
        else if (!type_pointee(type, &type))
            break;
    }
    return false;
}

/* Most pointers inside the standard library's classes do not lead to an object of their type. */
static bool follows_member(Dwarf_Die record, const Member *member, PointerKind *kind)
{
    static const char *const held[] = {"_M_head_impl", "_M_ptr", "_M_p",     "_M_data", "_M_device",
                                       "_M_pm",        "__ptr_", "__value_", "__m_",    NULL};
    record = type_peel(record);
    const char *owner = die_name(&record);
    const bool closure = !*owner || *owner == '<';
    const bool vector =
        (g_str_equal(member->name, "_M_start") && type_named(record, "_Vector_impl")) ||
        (g_str_equal(member->name, "__begin_") && strstr(owner, "vector"));
    *kind = vector ? POINTER_VECTOR : POINTER_PLAIN;
    if (strstr(owner, "weak_ptr<") || member->bit_field)
        return false;
    return vector || closure || !name_is_reserved(member->name) ||
           type_tag(member->type) != DW_TAG_pointer_type || g_strv_contains(held, member->name);
}

static void add_link(TypeSearch *search, Dwarf_Die pointer, PointerField link)
{
    /* A future's shared state goes by the name of the future. */
    if (type_tag(pointer) != DW_TAG_pointer_type || type_named(link.pointee, "_State_baseV2"))
        link.kind = POINTER_REFERENCE;
    else if (link.kind == POINTER_PLAIN && type_named(link.pointee, "_IO_FILE"))
        link.kind = POINTER_STREAM;
    if (link.kind != POINTER_STREAM && !could_lead_to_lock(link.pointee))
        return;
    link.path = g_array_copy(search->path);
    g_array_append_val(search->links, link);
}

static void list_in(TypeSearch *search, Dwarf_Die type, uint64_t offset, PointerKind kind,
                    int depth)
{
    if (!search_may_go_on(search, depth) || search->links->len >= MAX_LINKS)
        return;
    /* These start with a pointer to the real lock, which goes by their name. */
    if (type_named(type, "_GRWLock") || type_named(type, "_GRecMutex"))
        add_link(search, type, (PointerField){.offset = offset, .pointee = type});
    if (type_lock_kind(type) != OBJECT_NONE)
        return;
    const guint length = search->path->len, found = search->links->len;
    const GArray *members = type_members(type);
    Dwarf_Die pointee;
    ArrayShape shape;
    if (type_pointee(type, &pointee)) {
        add_link(search, type, (PointerField){.kind = kind, .offset = offset, .pointee = pointee});
    } else if (members && type_tag(type) != DW_TAG_union_type) {
        EACH (Member, member, members) {
            push_member(search->path, type, member);
            if (follows_member(type, member, &kind))
                list_in(search, member->type, offset + member->offset, kind, depth + 1);
            g_array_set_size(search->path, length);
        }
    } else if (type_array_shape(type, &shape)) {
        const uint64_t count = MIN(type_size(type) / shape.element_size, MAX_LINKS);
        for (uint64_t i = 0; i < count && (i == 0 || search->links->len > found); i++) {
            push_indexes(search->path, &shape, i);
            list_in(search, shape.element, offset + i * shape.element_size, POINTER_PLAIN,
                    depth + 1);
            g_array_set_size(search->path, length);
        }
    }
}

static void clear_link(void *link)
{
    g_array_unref(((PointerField *)link)->path);
}

static void *list_links(Dwarf_Die *type)
{
    g_autoptr(GArray) path = g_array_new(false, false, sizeof(Selector));
    TypeSearch search = {.path = path, .links = g_array_new(false, false, sizeof(PointerField))};
    g_array_set_clear_func(search.links, clear_link);
    list_in(&search, *type, 0, POINTER_PLAIN, 0);
    return search.links;
}

const GArray *path_pointer_fields(Dwarf_Die type)
{
    static GHashTable *cache;
    return die_cached(&cache, &type, list_links, (GDestroyNotify)g_array_unref);
}

enum { REACH_KINDS = 64, REACH_HOPS = 4 };
G_STATIC_ASSERT((int)OBJECT_VARIABLE < (int)REACH_KINDS);

/* For each number of pointers, one bit for each ObjectKind. */
typedef struct {
    uint64_t known[REACH_HOPS], found[REACH_HOPS];
} Reach;

static void *new_reach(Dwarf_Die *type)
{
    (void)type;
    return g_new0(Reach, 1);
}

static bool leads_to(Dwarf_Die type, ObjectKind sought, int hops, int depth);

static bool search_type(Dwarf_Die type, ObjectKind sought, int hops, int depth)
{
    const ObjectKind kind = type_lock_kind(type);
    Dwarf_Die pointee;
    ArrayShape shape;
    if (kind == sought || is_abseil_object(type, sought) || wraps_futex(type, sought))
        return true;
    if (kind != OBJECT_NONE)
        return false;
    if (type_pointee(type, &pointee))
        return hops > 0 && leads_to(pointee, sought, hops - 1, 0);
    const GArray *members = type_members(type);
    if (!members)
        return type_array_shape(type, &shape) && leads_to(shape.element, sought, hops, depth + 1);
    EACH (const Member, member, members)
        if (leads_to(member->type, sought, hops, depth + 1))
            return true;
    return false;
}

static bool leads_to(Dwarf_Die type, ObjectKind sought, int hops, int depth)
{
    static GHashTable *cache;
    if (!type.addr || depth >= DIE_MAX_DEPTH)
        return false;
    Reach *reach = die_cached(&cache, &type, new_reach, g_free);
    const uint64_t bit = 1ULL << sought;
    if (!(reach->known[hops] & bit)) {
        reach->known[hops] |= bit;
        reach->found[hops] |= search_type(type, sought, hops, depth) ? bit : 0;
    }
    return reach->found[hops] & bit;
}

bool path_may_lead_to(Dwarf_Die type, ObjectKind kind, int hops)
{
    const bool may_be_integer = is_bare_word(kind) || kind == OBJECT_SPINLOCK ||
                                kind == OBJECT_EVENT || kind == OBJECT_VARIABLE;
    return may_be_integer || hops >= REACH_HOPS || leads_to(type, kind, hops, 0);
}

char *path_spell(const char *root, const GArray *path, size_t first)
{
    GString *text = g_string_new(root);
    bool pointer = false; /* the text so far has yet to be dereferenced */
    for (size_t i = first; i < path->len; i++) {
        const Selector *selector = &g_array_index(path, Selector, i);
        if (selector->kind == SELECTOR_REFERENCE || selector->kind == SELECTOR_ANONYMOUS ||
            selector->kind == SELECTOR_BASE)
            continue;
        if (pointer && selector->kind != SELECTOR_MEMBER)
            g_string_append_c(g_string_prepend(text, "(*"), ')');
        if (selector->kind == SELECTOR_MEMBER)
            g_string_append_printf(text, "%s%s", pointer ? "->" : ".", selector->member);
        else if (selector->kind == SELECTOR_INDEX)
            g_string_append_printf(text, "[%lu]", selector->index);
        pointer = selector->kind == SELECTOR_DEREFERENCE;
    }
    if (pointer)
        g_string_prepend_c(text, '*');
    return g_string_free(text, false);
}

bool path_may_hold_object(Dwarf_Die type)
{
    /* A plain integer can be a futex word. */
    return type_tag(type) == DW_TAG_array_type || type_members(type) ||
           type_size(type) == sizeof(uint32_t) || path_pointer_fields(type)->len > 0;
}
