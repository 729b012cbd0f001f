#include "symbolize/names/typed_memory.h"

#include "base/each.h"
#include "symbolize/elf/module_private.h"
#include "symbolize/names/libc_objects.h"
#include "tracee/cached_target.h"

enum {
    MAX_POINTERS = 200000, /* followed in each hop */
    MAX_ELEMENTS = 16384,  /* of one array, whose pointers are followed */
    MAX_ROUTES = 64,
    SIZE_CLASSES = 64,
};

typedef struct TypedBlock {
    VariableValue value;
    uint64_t size;
    Dwarf_Die type;
    bool array;    /* of that type */
    bool inferred; /* to be an array, from the size of its allocation alone */
    bool follow;
    RootVariable root;
    const struct TypedBlock *parent;
    const PointerField *link; /* in the parent */
    uint64_t element;         /* of the parent, if that is an array */
    guint order;
} TypedBlock;

typedef struct {
    GPtrArray *blocks;
    guint expanded; /* blocks of the hop before */
    size_t pointers;
    /* A block smaller than 2^n bytes is listed under n and its start's bits from n up. */
    GHashTable *cells;
    uint64_t size_classes;
    GHashTable *seen;
} Hop;

/* Only pointers whose types can lead to the kind that is sought are followed. */
typedef struct {
    ObjectKind kind;
    Hop hops[MAX_HOPS]; /* what lies one pointer away, and so on */
} Search;

struct TypedMemory {
    Target *target;
    Hop roots;
    Search *searches[OBJECT_VARIABLE + 1];
};

static guint hash_block(const void *key)
{
    const TypedBlock *block = key;
    return g_direct_hash(block->value.address) * 31 + g_direct_hash(block->link);
}

static gboolean same_block(const void *left, const void *right)
{
    const TypedBlock *a = left, *b = right;
    return a->value.address == b->value.address && a->size == b->size && a->link == b->link &&
           a->type.addr == b->type.addr;
}

static Hop new_hop(void)
{
    return (Hop){.blocks = g_ptr_array_new_with_free_func(g_free),
                 .cells =
                     g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
                 .seen = g_hash_table_new(hash_block, same_block)};
}

static void clear_hop(Hop *hop)
{
    g_hash_table_unref(hop->seen);
    g_hash_table_unref(hop->cells);
    g_ptr_array_unref(hop->blocks);
}

TypedMemory *typed_memory_new(Target *target)
{
    TypedMemory *memory = g_new0(TypedMemory, 1);
    memory->target = cached_target_new(target);
    memory->roots = new_hop();
    return memory;
}

void typed_memory_free(TypedMemory *memory)
{
    for (size_t kind = 0; kind < G_N_ELEMENTS(memory->searches); kind++) {
        for (int i = 0; memory->searches[kind] && i < MAX_HOPS; i++)
            clear_hop(&memory->searches[kind]->hops[i]);
        g_free(memory->searches[kind]);
    }
    clear_hop(&memory->roots);
    target_free(memory->target);
    g_free(memory);
}

static void *cell_key(uint64_t cell, unsigned size_class)
{
    return GSIZE_TO_POINTER(cell * SIZE_CLASSES + size_class);
}

static void add_block(Hop *hop, const TypedBlock *model)
{
    const Address start = model->value.address;
    if (model->size > INT64_MAX || (start && g_hash_table_contains(hop->seen, model)))
        return;
    TypedBlock *block = g_memdup2(model, sizeof *model);
    block->order = hop->blocks->len;
    g_ptr_array_add(hop->blocks, block);
    if (!start)
        return;
    g_hash_table_add(hop->seen, block);
    const unsigned size_class = g_bit_storage(block->size);
    void *key = cell_key(address_value(start) >> size_class, size_class);
    GPtrArray *cell = g_hash_table_lookup(hop->cells, key);
    if (!cell)
        g_hash_table_insert(hop->cells, key, cell = g_ptr_array_new());
    g_ptr_array_add(cell, block);
    hop->size_classes |= 1ULL << size_class;
}

void typed_memory_add(TypedMemory *memory, RootVariable root, const VariableValue *value,
                      Dwarf_Die type, uint64_t count, bool initialised)
{
    add_block(&memory->roots, &(TypedBlock){.value = *value,
                                            .size = type_size(type) * MAX(count, 1),
                                            .type = type,
                                            .array = count > 0,
                                            .follow = initialised,
                                            .root = root});
}

static bool is_this(TypedBlock *block)
{
    return !block->parent->parent && g_str_equal(die_name(&block->root.die), "this");
}

static bool ends_in_open_array(Dwarf_Die type)
{
    const GArray *members = type_members(type);
    const Member *last =
        members && members->len > 0 ? &g_array_index(members, Member, members->len - 1) : NULL;
    return last && last->size == 0 && type_tag(last->type) == DW_TAG_array_type;
}

/* A pointer does not say how many objects follow, but the allocation does. */
static void widen_to_allocation(TypedBlock *block, uint64_t size)
{
    enum { MALLOC_ROUNDING = 16 };
    if (size <= block->size)
        return;
    if (ends_in_open_array(block->type)) {
        block->size = size;
        return;
    }
    const uint64_t count = size / block->size;
    const bool whole_pages = address_value(block->value.address) % PAGE_BYTES == MALLOC_ROUNDING &&
                             (size + MALLOC_ROUNDING) % PAGE_BYTES == 0;
    /* A base class is followed by the rest of its object, not by more of its kind. */
    const uint64_t fewest = die_language(&block->type) == LANGUAGE_C ? 2 : 3;
    if (count >= fewest && (whole_pages || size % block->size < MALLOC_ROUNDING) &&
        !type_is_polymorphic(block->type) && !is_this(block)) {
        block->array = block->inferred = true;
        block->size *= count;
    }
}

static void follow_link(TypedMemory *memory, Hop *next, TypedBlock block)
{
    const PointerField *link = block.link;
    const uint64_t offset = block.element * type_size(block.parent->type) + link->offset;
    uint64_t words[2] = {0};
    value_read(memory->target, &block.parent->value, offset, words,
               link->kind == POINTER_VECTOR ? sizeof words : sizeof *words);
    block.value.address = address_of(words[0]);
    block.type = link->pointee;
    block.size = MAX(type_size(link->pointee), 1);
    block.follow = link->kind != POINTER_STREAM;
    if (!words[0])
        return;
    if (link->kind == POINTER_STREAM) {
        block.value.address = libc_stream_lock(memory->target, block.value.address);
        block.size = 1;
    } else if (link->kind == POINTER_VECTOR) {
        if (words[1] <= words[0] || (words[1] - words[0]) % block.size != 0)
            return;
        block.array = true;
        block.size = words[1] - words[0];
    } else if (link->kind == POINTER_PLAIN) {
        const uint64_t allocated = libc_allocation_size(memory->target, block.value.address);
        /* The pointer is stale, and its memory has gone to something smaller. */
        if (allocated > 0 && allocated < block.size)
            return;
        widen_to_allocation(&block, allocated);
    }
    add_block(next, &block);
}

/* Follows the block's pointers into the search's hop of that index. */
static void expand(TypedMemory *memory, Search *search, int index, const TypedBlock *block)
{
    const int hops_left = MAX_HOPS - index;
    if (!block->follow || !path_may_lead_to(block->type, search->kind, hops_left))
        return;
    Hop *next = &search->hops[index];
    g_autoptr(GPtrArray) links = g_ptr_array_new();
    const GArray *fields = path_pointer_fields(block->type);
    EACH (PointerField, field, fields)
        if (path_may_lead_to(field->pointee, search->kind, hops_left - 1))
            g_ptr_array_add(links, field);
    const uint64_t count = block->array ? block->size / MAX(type_size(block->type), 1) : 1;
    for (uint64_t i = 0; links->len > 0 && i < MIN(count, MAX_ELEMENTS); i++) {
        EACH_POINTER (const PointerField, link, links) {
            if (++next->pointers > MAX_POINTERS)
                return;
            follow_link(
                memory, next,
                (TypedBlock){.root = block->root, .parent = block, .link = link, .element = i});
        }
    }
}

static const Hop *reach(TypedMemory *memory, ObjectKind kind, int hops)
{
    Search *search = memory->searches[kind];
    if (!search) {
        search = memory->searches[kind] = g_new(Search, 1);
        search->kind = kind;
        for (int i = 0; i < MAX_HOPS; i++)
            search->hops[i] = new_hop();
    }
    const Hop *from = &memory->roots;
    for (int i = 0; i < hops; from = &search->hops[i++])
        while (search->hops[i].expanded < from->blocks->len)
            expand(memory, search, i, from->blocks->pdata[search->hops[i].expanded++]);
    return from;
}

static void push(GArray *path, SelectorKind kind, uint64_t index)
{
    g_array_append_vals(path, &(Selector){.kind = kind, .index = index}, 1);
}

static void append_way_to(GArray *path, const TypedBlock *block, uint64_t element)
{
    if (block->parent) {
        append_way_to(path, block->parent, block->element);
        g_array_append_vals(path, block->link->path->data, block->link->path->len);
    }
    if (block->array)
        push(path, SELECTOR_INDEX, element);
    else if (block->parent)
        push(path, block->link->kind == POINTER_PLAIN ? SELECTOR_DEREFERENCE : SELECTOR_REFERENCE,
             0);
}

static void try_block(GArray *routes, const TypedBlock *block, Address object, ObjectKind kind)
{
    const uint64_t offset = address_value(object) - address_value(block->value.address);
    const uint64_t stride = block->array ? MAX(type_size(block->type), 1) : UINT64_MAX;
    g_autoptr(GArray) path = g_array_new(false, false, sizeof(Selector));
    append_way_to(path, block, offset / stride);
    const guint last_hop = path->len;
    const bool fits = block->link && block->link->kind == POINTER_STREAM
                          ? kind == OBJECT_LIBC_LOCK
                          : path_find(path, block->type, offset % stride, kind) == MATCH_YES;
    if (fits)
        g_array_append_vals(routes,
                            &(Route){block->root, g_steal_pointer(&path), last_hop,
                                     block->inferred && offset >= stride},
                            1);
}

static int compare_order(const void *left, const void *right)
{
    const TypedBlock *a = *(TypedBlock *const *)left, *b = *(TypedBlock *const *)right;
    return (a->order > b->order) - (a->order < b->order);
}

static GPtrArray *blocks_covering(const Hop *hop, Address object)
{
    GPtrArray *found = g_ptr_array_new();
    for (unsigned size_class = 0; size_class < SIZE_CLASSES; size_class++) {
        for (uint64_t back = 0; hop->size_classes >> size_class & 1 && back < 2; back++) {
            const GPtrArray *cell = g_hash_table_lookup(
                hop->cells, cell_key((address_value(object) >> size_class) - back, size_class));
            for (guint i = 0; cell && i < cell->len; i++) {
                TypedBlock *block = cell->pdata[i];
                if (address_within(object, block->value.address, MAX(block->size, 1)))
                    g_ptr_array_add(found, block);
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
    const Hop *hop = reach(memory, kind, hops);
    GArray *routes = g_array_new(false, false, sizeof(Route));
    g_array_set_clear_func(routes, clear_route);
    g_autoptr(GPtrArray) blocks = blocks_covering(hop, object);
    /* What a declared type says goes before what was inferred. */
    for (int inferred = 0; inferred <= 1 && routes->len == 0; inferred++)
        EACH_POINTER (const TypedBlock, block, blocks)
            if (block->inferred == inferred && routes->len < MAX_ROUTES)
                try_block(routes, block, object, kind);
    return routes;
}
