/* The class graph against brute force on seeded random programs, and the sorting into classes. */
#include "analysis/class_sets.h"
#include "base/each.h"
#include "tests/unit/run_cases.h"

enum { PROGRAMS = 20000, CLASSES = 6, MOST_PATHS = 7, LONGEST_PATH = 4 };
enum { MOST_ORDERS = MOST_PATHS * LONGEST_PATH };

typedef struct {
    ClassOrder orders[MOST_ORDERS];
    size_t count;
    /* Of each order: the length of the shortest cycle that it closes with earlier ones, or 0. */
    size_t shortest_found[MOST_ORDERS];
    uint64_t pairs_found; /* a bit for each two classes in a cycle of two */
} Program;

static ClassTaking request_of(const ClassOrder *order)
{
    return order->takings[order->holds];
}

static bool excludes(ClassTaking a, ClassTaking b)
{
    return a.class == b.class && (a.mode != MODE_READ || b.mode != MODE_READ);
}

static bool holds_against(const ClassOrder *order, ClassTaking other)
{
    for (size_t i = 0; i < order->holds; i++)
        if (excludes(order->takings[i], other))
            return true;
    return false;
}

static bool can_run_together(const ClassOrder *a, const ClassOrder *b)
{
    for (size_t i = 0; i < a->holds; i++)
        if (holds_against(b, a->takings[i]))
            return false;
    return true;
}

static bool is_within_one_class(const ClassOrder *order)
{
    return holds_against(order, (ClassTaking){request_of(order).class, MODE_WRITE, false});
}

static uint64_t pair_bit(const ClassOrder *a, const ClassOrder *b)
{
    const ClassNo one = request_of(a).class - 1, other = request_of(b).class - 1;
    return 1ULL << (MIN(one, other) * CLASSES + MAX(one, other));
}

/* A state in which each order has its holds, and waits for the next. */
static bool is_deadlock(const ClassOrder *const *ring, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if (is_within_one_class(ring[i]) ||
            !holds_against(ring[(i + 1) % length], request_of(ring[i])))
            return false;
        for (size_t j = 0; j < i; j++)
            if (!can_run_together(ring[i], ring[j]) ||
                request_of(ring[i]).class == request_of(ring[j]).class)
                return false;
    }
    return true;
}

/* Tries every ring that starts so, and goes on with orders from before its first. */
static size_t shortest_ring(const Program *program, const ClassOrder **ring, size_t length,
                            uint64_t *pairs)
{
    if (length > 1 && is_deadlock(ring, length)) {
        *pairs |= length == 2 ? pair_bit(ring[0], ring[1]) : 0;
        return length;
    }
    size_t best = 0;
    for (const ClassOrder *next = program->orders; length < CLASSES && next < ring[0]; next++) {
        if (!holds_against(next, request_of(ring[length - 1])))
            continue;
        ring[length] = next;
        const size_t found = shortest_ring(program, ring, length + 1, pairs);
        best = found && (!best || found < best) ? found : best;
    }
    return best;
}

static bool check_cycle(const GArray *edges, void *context)
{
    Program *program = context;
    const ClassOrder *ring[MOST_ORDERS];
    EACH (const ClassEdge, edge, edges)
        ring[edge_index] = &program->orders[edge->order];
    REQUIRE(edges->len > 1 && is_deadlock(ring, edges->len), "a cycle cannot deadlock");
    EACH (const ClassEdge, edge, edges)
        REQUIRE(excludes(ring[edge_index]->takings[edge->hold],
                         request_of(ring[(edge_index ?: edges->len) - 1])),
                "an edge names the wrong hold");
    size_t *shortest = &program->shortest_found[ring[0] - program->orders];
    *shortest = *shortest ? MIN(*shortest, edges->len) : edges->len;
    program->pairs_found |= edges->len == 2 ? pair_bit(ring[0], ring[1]) : 0;
    return true;
}

/* Each path nests a few locks. A try is a hold, but no order. */
static void generate(Program *program, GRand *random)
{
    const int classes = g_rand_int_range(random, 2, CLASSES + 1);
    for (int paths = g_rand_int_range(random, 2, MOST_PATHS + 1); paths > 0; paths--) {
        ClassOrder path = {0};
        for (size_t length = (size_t)g_rand_int_range(random, 2, LONGEST_PATH + 1);
             path.holds < length; path.holds++) {
            const ClassNo class = (ClassNo)g_rand_int_range(random, 1, classes + 1);
            const LockMode mode = class % 2                ? MODE_EXCLUSIVE
                                  : g_rand_boolean(random) ? MODE_READ
                                                           : MODE_WRITE;
            path.takings[path.holds] = (ClassTaking){class, mode, false};
            if (path.holds > 0 && g_rand_int_range(random, 0, 6) > 0)
                program->orders[program->count++] = path;
        }
    }
}

START_TEST(graph_agrees_with_brute_force)
{
    size_t by_length[CLASSES + 1] = {0}, quiet = 0;
    for (guint32 seed = 0; seed < PROGRAMS; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        Program program = {.count = 0};
        generate(&program, random);
        g_autoptr(ClassGraph) graph = class_graph_new(check_cycle, &program, MOST_ORDERS);
        uint64_t pairs = 0;
        size_t cycles = 0;
        for (uint32_t i = 0; i < program.count; i++) {
            const ClassOrder *ring[CLASSES] = {&program.orders[i]};
            class_graph_add(graph, ring[0], i);
            const size_t shortest = shortest_ring(&program, ring, 1, &pairs);
            REQUIRE(program.shortest_found[i] == shortest, "seed %u, order %u: %zu, not %zu", seed,
                    i, program.shortest_found[i], shortest);
            by_length[shortest]++;
            cycles += shortest > 0;
        }
        REQUIRE(program.pairs_found == pairs, "seed %u: other pairs of classes", seed);
        REQUIRE(!class_graph_search_was_cut(graph), "seed %u: the search was cut", seed);
        quiet += cycles == 0;
    }
    ck_assert(quiet > PROGRAMS / 10 && by_length[2] > 1000 && by_length[3] > 100 &&
              by_length[4] > 0);
}
END_TEST

static bool count_cycle(const GArray *edges, void *context)
{
    *(size_t *)context += edges->len;
    return true;
}

START_TEST(reader_queues_behind_a_waiting_writer)
{
    const ClassTaking read = {1, MODE_READ, true}, write = {1, MODE_WRITE, true};
    const ClassTaking mutex = {2, MODE_EXCLUSIVE, false};
    size_t edges = 0;
    g_autoptr(ClassGraph) graph = class_graph_new(count_cycle, &edges, 1);
    class_graph_add(graph, &(ClassOrder){1, {read, mutex}}, 0);
    class_graph_add(graph, &(ClassOrder){1, {mutex, read}}, 1);
    ck_assert_uint_eq(edges, 0);
    class_graph_add(graph, &(ClassOrder){0, {write}}, 2);
    ck_assert_uint_eq(edges, 3);
}
END_TEST

static ClassNode named_use(ClassSets *sets, ClassNode site, ClassNode name)
{
    const ClassNode use = class_sets_add_use(sets, site);
    class_sets_give_name(sets, use, name);
    return use;
}

START_TEST(uses_share_sites_and_locks)
{
    ClassSets *sets = class_sets_new();
    const ClassNode site = class_sets_add_site(sets), name = class_sets_add_name(sets, false);
    const ClassNode one = class_sets_add_use(sets, site), other = class_sets_add_use(sets, site);
    const ClassNode linked = class_sets_add_use(sets, 0), apart = class_sets_add_use(sets, 0);
    class_sets_link(sets, other, linked);
    class_sets_link(sets, linked, named_use(sets, 0, name));
    class_sets_resolve(sets);
    ck_assert_uint_eq(class_sets_class_of(sets, one), name);
    ck_assert_uint_eq(class_sets_class_of(sets, apart), apart);
    class_sets_free(sets);
}
END_TEST

START_TEST(helper_for_any_lock_joins_nothing)
{
    ClassSets *sets = class_sets_new();
    const ClassNode sites[] = {class_sets_add_site(sets), class_sets_add_site(sets)};
    ClassNode uses[4];
    for (size_t i = 0; i < G_N_ELEMENTS(uses); i++)
        uses[i] = class_sets_add_use(sets, sites[i % 2]);
    class_sets_give_name(sets, sites[0], class_sets_add_name(sets, true));
    named_use(sets, sites[1], class_sets_add_name(sets, false));
    named_use(sets, sites[1], class_sets_add_name(sets, false));
    class_sets_resolve(sets);
    for (size_t i = 0; i < G_N_ELEMENTS(uses); i++)
        ck_assert_uint_eq(class_sets_class_of(sets, uses[i]), uses[i]);
    class_sets_free(sets);
}
END_TEST

START_TEST(names_are_never_merged)
{
    ClassSets *sets = class_sets_new();
    const ClassNode names[] = {class_sets_add_name(sets, false), class_sets_add_name(sets, false)};
    const ClassNode uses[] = {named_use(sets, 0, names[0]), named_use(sets, 0, names[1])};
    const ClassNode between = class_sets_add_use(sets, 0);
    class_sets_link(sets, uses[0], between);
    class_sets_link(sets, uses[1], between);
    class_sets_link(sets, uses[0], uses[1]);
    class_sets_resolve(sets);
    for (size_t i = 0; i < G_N_ELEMENTS(uses); i++) {
        ck_assert_uint_eq(class_sets_class_of(sets, uses[i]), names[i]);
        ck_assert(!class_sets_is_mixed(sets, names[i]));
    }
    ck_assert(class_sets_is_mixed(sets, class_sets_class_of(sets, between)));
    class_sets_free(sets);
}
END_TEST

int main(void)
{
    TCase *tests = tcase_create("classes");
    tcase_add_test(tests, graph_agrees_with_brute_force);
    tcase_add_test(tests, reader_queues_behind_a_waiting_writer);
    tcase_add_test(tests, uses_share_sites_and_locks);
    tcase_add_test(tests, helper_for_any_lock_joins_nothing);
    tcase_add_test(tests, names_are_never_merged);
    return run_cases("class_graph", tests);
}
