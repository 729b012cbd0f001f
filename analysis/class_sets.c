#include "analysis/class_sets.h"

#include "base/each.h"

#define SEVERAL_NAMES UINT32_MAX

typedef enum { NODE_NAME, NODE_SINGLE_NAME, NODE_SITE, NODE_USE } NodeKind;

typedef struct {
    NodeKind kind;
    ClassNode site;   /* of a use */
    ClassNode name;   /* that it was given; a name has itself */
    ClassNode parent; /* in the union-find forest */
    ClassNode shared; /* of a root: the name of the locks that its set shares */
} Node;

struct ClassSets {
    GArray *nodes;
    GHashTable *links; /* a set of two nodes in one word */
};

static Node *node_at(const ClassSets *sets, ClassNode number)
{
    return &g_array_index(sets->nodes, Node, number);
}

static ClassNode add_node(ClassSets *sets, Node node)
{
    node.parent = sets->nodes->len;
    g_array_append_val(sets->nodes, node);
    return node.parent;
}

ClassSets *class_sets_new(void)
{
    ClassSets *sets = g_new(ClassSets, 1);
    *sets = (ClassSets){g_array_new(false, false, sizeof(Node)), g_hash_table_new(NULL, NULL)};
    add_node(sets, (Node){NODE_SITE, .name = SEVERAL_NAMES});
    return sets;
}

void class_sets_free(ClassSets *sets)
{
    g_array_unref(sets->nodes);
    g_hash_table_unref(sets->links);
    g_free(sets);
}

size_t class_sets_size(const ClassSets *sets)
{
    return sets->nodes->len + g_hash_table_size(sets->links);
}

ClassNode class_sets_add_name(ClassSets *sets, bool is_single)
{
    return add_node(sets,
                    (Node){is_single ? NODE_SINGLE_NAME : NODE_NAME, .name = sets->nodes->len});
}

ClassNode class_sets_add_site(ClassSets *sets)
{
    return add_node(sets, (Node){.kind = NODE_SITE});
}

ClassNode class_sets_add_use(ClassSets *sets, ClassNode site)
{
    return add_node(sets, (Node){NODE_USE, .site = site});
}

static void note_name(const ClassSets *sets, ClassNode *known, ClassNode name)
{
    const bool fits = node_at(sets, name)->kind != NODE_SINGLE_NAME && (!*known || *known == name);
    *known = fits ? name : SEVERAL_NAMES;
}

void class_sets_give_name(ClassSets *sets, ClassNode node, ClassNode name)
{
    Node *named = node_at(sets, node);
    if (named->kind == NODE_USE) {
        named->name = name;
        named = node_at(sets, named->site);
    }
    note_name(sets, &named->name, name);
}

ClassNode class_sets_name_of(const ClassSets *sets, ClassNode use)
{
    return node_at(sets, use)->name;
}

void class_sets_link(ClassSets *sets, ClassNode first, ClassNode second)
{
    if (first != second)
        g_hash_table_add(sets->links,
                         GSIZE_TO_POINTER((uint64_t)MIN(first, second) << 32 | MAX(first, second)));
}

static ClassNode root_of(const ClassSets *sets, ClassNode number)
{
    for (Node *node; (node = node_at(sets, number))->parent != number; number = node->parent)
        node->parent = node_at(sets, node->parent)->parent;
    return number;
}

static void unite(const ClassSets *sets, ClassNode first, ClassNode second)
{
    if (!node_at(sets, first)->name && !node_at(sets, second)->name)
        node_at(sets, root_of(sets, first))->parent = root_of(sets, second);
}

static void share_name(const ClassSets *sets, ClassNode first, ClassNode second)
{
    const ClassNode one = node_at(sets, first)->name, other = node_at(sets, second)->name;
    if (!one != !other)
        note_name(sets, &node_at(sets, root_of(sets, one ? second : first))->shared, one ?: other);
}

typedef void Visit(const ClassSets *sets, ClassNode first, ClassNode second);

/* A site that takes locks of several names is a helper for any lock, and says nothing of them. */
static void visit_if_telling(const ClassSets *sets, Visit *visit, ClassNode first, ClassNode second)
{
    if (node_at(sets, first)->name != SEVERAL_NAMES && node_at(sets, second)->name != SEVERAL_NAMES)
        visit(sets, first, second);
}

static void visit_pairs(const ClassSets *sets, Visit *visit)
{
    EACH (const Node, node, sets->nodes)
        visit_if_telling(sets, visit, node_index, node->site);
    GHashTableIter each;
    g_hash_table_iter_init(&each, sets->links);
    for (gpointer link; g_hash_table_iter_next(&each, &link, NULL);)
        visit_if_telling(sets, visit, (ClassNode)(GPOINTER_TO_SIZE(link) >> 32),
                         (ClassNode)GPOINTER_TO_SIZE(link));
}

void class_sets_resolve(ClassSets *sets)
{
    visit_pairs(sets, unite);
    visit_pairs(sets, share_name);
}

ClassNo class_sets_class_of(const ClassSets *sets, ClassNode node)
{
    const ClassNode root = root_of(sets, node);
    const ClassNode name = node_at(sets, node)->name ?: node_at(sets, root)->shared;
    return name && name != SEVERAL_NAMES ? name : root;
}

bool class_sets_is_mixed(const ClassSets *sets, ClassNo class)
{
    return node_at(sets, class)->shared == SEVERAL_NAMES;
}
