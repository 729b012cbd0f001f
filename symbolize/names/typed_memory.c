#include "symbolize/names/typed_memory.h"

#include "base/each.h"
#include "symbolize/elf/module_file.h"
#include "symbolize/names/libc_objects.h"

enum {
    MAX_POINTERS = 200000, /* followed in each hop */
    MAX_ELEMENTS = 16384,  /* of one array, whose pointers are followed */
    MAX_ROUTES = 64,
    SIZE_CLASSES = 64,
};

typedef struct Region {
    Value value;
    uint64_t size;
    Dwarf_Die type;
    bool array;    /* of that type */
    bool inferred; /* to be an array, from the size of its allocation alone */
    bool follow;
    Root root;
    const struct Region *parent;
    const Link *link; /* in the parent */
    uint64_t element; /* of the parent, if that is an array */
    guint order;
} Region;

typedef struct {
    GPtrArray *regions;
    guint expanded;
    size_t pointers;
    /* A region smaller than 2^n bytes is listed under n and its start's bits from n up. */
    GHashTable *cells;
    uint64_t size_classes;
    GHashTable *seen;
} Hop;

struct TypedMemory {
    Target *target;
    Hop hops[MAX_HOPS + 1];
};

static guint hash_region(const void *key)
{
    return g_direct_hash(((const Region *)key)->value.address);
}

static gboolean same_region(const void *left, const void *right)
{
    const Region *a = left, *b = right;
    return a->value.address == b->value.address && a->size == b->size && a->link == b->link &&
           a->type.addr == b->type.addr;
}

TypedMemory *typed_memory_new(Target *target)
{
    TypedMemory *memory = g_new0(TypedMemory, 1);
    memory->target = target;
    for (int i = 0; i <= MAX_HOPS; i++)
        memory->hops[i] = (Hop){
            .regions = g_ptr_array_new_with_free_func(g_free),
            .cells = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
            .seen = g_hash_table_new(hash_region, same_region)};
    return memory;
}

void typed_memory_free(TypedMemory *memory)
{
    for (int i = 0; i <= MAX_HOPS; i++) {
        g_hash_table_unref(memory->hops[i].seen);
        g_hash_table_unref(memory->hops[i].cells);
        g_ptr_array_unref(memory->hops[i].regions);
    }
    g_free(memory);
}

static void *cell_key(uint64_t cell, unsigned size_class)
{
    return GSIZE_TO_POINTER(cell * SIZE_CLASSES + size_class);
}

static void add_region(Hop *hop, const Region *model)
{
    const Address start = model->value.address;
    if (model->size > INT64_MAX || (start && g_hash_table_contains(hop->seen, model)))
        return;
    Region *region = g_memdup2(model, sizeof *model);
    region->order = hop->regions->len;
    g_ptr_array_add(hop->regions, region);
    if (!start)
        return;
    g_hash_table_add(hop->seen, region);
    const unsigned size_class = g_bit_storage(region->size);
    void *key = cell_key(address_value(start) >> size_class, size_class);
    GPtrArray *cell = g_hash_table_lookup(hop->cells, key);
    if (!cell)
        g_hash_table_insert(hop->cells, key, cell = g_ptr_array_new());
    g_ptr_array_add(cell, region);
    hop->size_classes |= 1ULL << size_class;
}

void typed_memory_add(TypedMemory *memory, Root root, const Value *value, Dwarf_Die type,
                      uint64_t count, bool initialised)
{
    add_region(&memory->hops[0], &(Region){.value = *value,
                                           .size = type_size(type) * MAX(count, 1),
                                           .type = type,
                                           .array = count > 0,
                                           .follow = initialised,
                                           .root = root});
}

static bool is_this(Region *region)
{
    return !region->parent->parent && g_str_equal(die_name(&region->root.die), "this");
}

static bool ends_in_open_array(Dwarf_Die type)
{
    const GArray *members = type_members(type);
    const Member *last =
        members && members->len > 0 ? &g_array_index(members, Member, members->len - 1) : NULL;
    return last && last->size == 0 && type_tag(last->type) == DW_TAG_array_type;
}

/* A pointer does not say how many objects follow, but the allocation does. */
static void widen_to_allocation(Region *region, uint64_t size)
{
    enum { MALLOC_ROUNDING = 16 };
    if (size <= region->size)
        return;
    if (ends_in_open_array(region->type)) {
        region->size = size;
        return;
    }
    const uint64_t count = size / region->size;
    const bool whole_pages = address_value(region->value.address) % PAGE_BYTES == MALLOC_ROUNDING &&
                             (size + MALLOC_ROUNDING) % PAGE_BYTES == 0;
    /* A base class is followed by the rest of its object, not by more of its kind. */
    const uint64_t fewest = die_language(&region->type) == LANGUAGE_C ? 2 : 3;
    if (count >= fewest && (whole_pages || size % region->size < MALLOC_ROUNDING) &&
        !type_is_polymorphic(region->type) && !is_this(region)) {
        region->array = region->inferred = true;
        region->size *= count;
    }
}

static void follow_link(TypedMemory *memory, Hop *next, Region region)
{
    const Link *link = region.link;
    const uint64_t offset = region.element * type_size(region.parent->type) + link->offset;
    uint64_t words[2] = {0};
    value_read(memory->target, &region.parent->value, offset, words,
               link->kind == LINK_VECTOR ? sizeof words : sizeof *words);
    region.value.address = address_of(words[0]);
    region.type = link->pointee;
    region.size = MAX(type_size(link->pointee), 1);
    region.follow = link->kind != LINK_STREAM;
    if (!words[0])
        return;
    if (link->kind == LINK_STREAM) {
        region.value.address = libc_stream_lock(memory->target, region.value.address);
        region.size = 1;
    } else if (link->kind == LINK_VECTOR) {
        if (words[1] <= words[0] || (words[1] - words[0]) % region.size != 0)
            return;
        region.array = true;
        region.size = words[1] - words[0];
    } else if (link->kind == LINK_POINTER) {
        const uint64_t allocated = libc_allocation_size(memory->target, region.value.address);
        /* The pointer is stale, and its memory has gone to something smaller. */
        if (allocated > 0 && allocated < region.size)
            return;
        widen_to_allocation(&region, allocated);
    }
    add_region(next, &region);
}

static void expand(TypedMemory *memory, Hop *next, const Region *region)
{
    const GArray *links = path_links(region->type);
    const uint64_t count = region->array ? region->size / MAX(type_size(region->type), 1) : 1;
    for (uint64_t i = 0; links->len > 0 && i < MIN(count, MAX_ELEMENTS); i++) {
        EACH (const Link, link, links) {
            if (++next->pointers > MAX_POINTERS)
                return;
            follow_link(
                memory, next,
                (Region){.root = region->root, .parent = region, .link = link, .element = i});
        }
    }
}

static void reach(TypedMemory *memory, int hops)
{
    for (Hop *hop = memory->hops; hop < memory->hops + hops; hop++) {
        while (hop->expanded < hop->regions->len) {
            const Region *region = hop->regions->pdata[hop->expanded++];
            if (region->follow)
                expand(memory, hop + 1, region);
        }
    }
}

static void push(GArray *path, StepKind kind, uint64_t index)
{
    g_array_append_vals(path, &(Step){.kind = kind, .index = index}, 1);
}

static void append_way_to(GArray *path, const Region *region, uint64_t element)
{
    if (region->parent) {
        append_way_to(path, region->parent, region->element);
        g_array_append_vals(path, region->link->path->data, region->link->path->len);
    }
    if (region->array)
        push(path, STEP_INDEX, element);
    else if (region->parent)
        push(path, region->link->kind == LINK_POINTER ? STEP_DEREFERENCE : STEP_REFERENCE, 0);
}

static void try_region(GArray *routes, const Region *region, Address object, ObjectKind kind)
{
    const uint64_t offset = address_value(object) - address_value(region->value.address);
    const uint64_t stride = region->array ? MAX(type_size(region->type), 1) : UINT64_MAX;
    g_autoptr(GArray) path = g_array_new(false, false, sizeof(Step));
    append_way_to(path, region, offset / stride);
    const guint last_hop = path->len;
    const bool fits = region->link && region->link->kind == LINK_STREAM
                          ? kind == OBJECT_LIBC_LOCK
                          : path_find(path, region->type, offset % stride, kind) == FIT_YES;
    if (fits)
        g_array_append_vals(routes,
                            &(Route){region->root, g_steal_pointer(&path), last_hop,
                                     region->inferred && offset >= stride},
                            1);
}

static int compare_order(const void *left, const void *right)
{
    const Region *a = *(Region *const *)left, *b = *(Region *const *)right;
    return (a->order > b->order) - (a->order < b->order);
}

static GPtrArray *regions_covering(const Hop *hop, Address object)
{
    GPtrArray *found = g_ptr_array_new();
    for (unsigned size_class = 0; size_class < SIZE_CLASSES; size_class++) {
        for (uint64_t back = 0; hop->size_classes >> size_class & 1 && back < 2; back++) {
            const GPtrArray *cell = g_hash_table_lookup(
                hop->cells, cell_key((address_value(object) >> size_class) - back, size_class));
            for (guint i = 0; cell && i < cell->len; i++) {
                Region *region = cell->pdata[i];
                if (address_within(object, region->value.address, MAX(region->size, 1)))
                    g_ptr_array_add(found, region);
            }
        }
    }
    g_ptr_array_sort(found, compare_order);
    return found;
}

static void clear_route(void *route)
{
    g_array_unref(((Route *)route)->path);
}

GArray *typed_memory_routes(TypedMemory *memory, Address object, ObjectKind kind, int hops)
{
    reach(memory, hops);
    GArray *routes = g_array_new(false, false, sizeof(Route));
    g_array_set_clear_func(routes, clear_route);
    g_autoptr(GPtrArray) regions = regions_covering(&memory->hops[hops], object);
    /* What a declared type says goes before what was inferred. */
    for (int inferred = 0; inferred <= 1 && routes->len == 0; inferred++)
        EACH_POINTER (const Region, region, regions)
            if (region->inferred == inferred && routes->len < MAX_ROUTES)
                try_region(routes, region, object, kind);
    return routes;
}
