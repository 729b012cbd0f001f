/* Checks that the order graph's memory follows pairs of locks, keeps to its limit and is given
 * back, and that no order is lost on the way. */
#include "analysis/order_store.h"
#include "tests/unit/order_rig.h"

#include <malloc.h>

enum { STRIPES = 32, KEYS = 7, GATE = 100, TRANSACTION = 101, SPARE = 1000 };

static size_t graph_bytes(void)
{
    return order_summary(rig.graph).bytes;
}

static size_t heap_bytes(void)
{
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static size_t all_bytes(void)
{
    return graph_bytes() + heap_bytes();
}

/* Appends a random set of stripes in ascending order, and returns the new count. */
static size_t add_stripes(GRand *random, Acquisition *takings, size_t count)
{
    uint64_t set = 0;
    for (int key = 0; key < KEYS; key++)
        set |= 1ULL << g_rand_int_range(random, 0, STRIPES);
    for (uint64_t stripe = 0; stripe < STRIPES; stripe++)
        if (set >> stripe & 1)
            takings[count++] = mutex(stripe);
    return count;
}

typedef enum { BARE, UNDER_GATE, UNDER_NEW_LOCK, OVER_NEW_LOCK } Transaction;

static void transact(Thread thread, GRand *random, Transaction kind, int count)
{
    for (int i = 0; i < count; i++) {
        Acquisition takings[KEYS + 1] = {mutex(kind == UNDER_GATE ? GATE : TRANSACTION)};
        size_t held = add_stripes(random, takings, kind == UNDER_GATE || kind == UNDER_NEW_LOCK);
        if (kind == OVER_NEW_LOCK)
            takings[held++] = mutex(TRANSACTION);
        nest(thread, takings, held);
        retire(mutex(TRANSACTION));
    }
}

START_TEST(memory_follows_pairs_and_not_sets)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    rig_open(CYCLES_UNGUARDED);
    const Thread thread = spawn(NULL);
    transact(thread, random, (Transaction)_i, 50000);
    const size_t early = all_bytes();
    transact(thread, random, (Transaction)_i, 100000);
    ck_assert_uint_le(all_bytes(), early + early / 8);
    ck_assert_uint_eq(rig.cycles, 0);
    finish(thread);
    rig_close();
}
END_TEST

static Thread open_merging(GRand *random, Transaction kind)
{
    rig_open(CYCLES_CONCURRENT);
    const Thread thread = spawn(NULL);
    transact(thread, random, kind, 30000);
    ck_assert_uint_gt(rig.graph->merged_pair_count, 0);
    return thread;
}

START_TEST(merging_keeps_a_gate_until_it_is_left_out)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    const Thread thread = open_merging(random, UNDER_GATE);
    ALONE(mutex(GATE), mutex(21), mutex(20));
    ck_assert_uint_eq(rig.cycles, 0);
    NEST(thread, mutex(3), mutex(20), mutex(21));
    ck_assert_uint_eq(rig.cycles, 1);
    finish(thread);
    rig_close();
}
END_TEST

/* The spare lock is neither the last hold nor an outermost one, and is in just this one set. */
START_TEST(merging_keeps_the_order_of_every_hold)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    const Thread thread = open_merging(random, BARE);
    NEST(thread, mutex(1), mutex(2), mutex(3), mutex(4), mutex(5), mutex(SPARE), mutex(20),
         mutex(21));
    ck_assert_uint_eq(rig.cycles, 0);
    ALONE(mutex(21), mutex(SPARE));
    ck_assert_uint_eq(rig.cycles, 1);
    ck_assert_uint_eq(rig.length, 2);
    finish(thread);
    rig_close();
}
END_TEST

START_TEST(a_pair_with_few_sets_stays_exact_beside_merged_ones)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(4);
    const Thread thread = open_merging(random, BARE);
    NEST(thread, mutex(SPARE), mutex(SPARE + 2), mutex(SPARE + 3));
    NEST(thread, mutex(SPARE + 1), mutex(SPARE + 2), mutex(SPARE + 3));
    ALONE(mutex(SPARE), mutex(SPARE + 1), mutex(SPARE + 3), mutex(SPARE + 2));
    ck_assert_uint_eq(rig.cycles, 0);
    finish(thread);
    rig_close();
}
END_TEST

typedef enum { NEW_PAIRS, NEW_LOCKS, NEW_THREADS } Growth;

static void grow(LockNamespace *space, Growth growth, uint64_t count)
{
    Thread thread = spawn(NULL);
    for (uint64_t i = 0; i < count; i++) {
        const uint64_t side = growth == NEW_LOCKS ? 1 : 1000;
        NEST(thread, mutex_in(space, SPARE + i % side), mutex_in(space, SPARE + side + i / side));
        if (growth == NEW_THREADS) {
            finish(thread);
            thread = spawn(NULL);
        }
    }
    finish(thread);
}

START_TEST(a_full_graph_stops_growing_and_still_searches)
{
    enum { LIMIT = 4 << 20 };
    const size_t heap_before = heap_bytes();
    rig_open_within(CYCLES_UNGUARDED, LIMIT);
    ALONE(mutex(1), mutex(2));
    ck_assert(rig.news == NEWS_FRESH && !order_summary(rig.graph).reached_limit);
    grow(rig.space, (Growth)_i, 200000);
    ck_assert(rig.news == NEWS_NOT_KEPT && order_summary(rig.graph).reached_limit);
    const OrderGraph *graph = rig.graph;
    const size_t pools = graph->locks.end * sizeof(Lock) + graph->chains.end * sizeof(Chain) +
                         graph->occurrences.end * sizeof(Occurrence);
    ck_assert_uint_le(pools + heap_bytes() - heap_before, LIMIT + LIMIT / 16);
    const size_t records = record_count();
    ALONE(mutex(3), mutex(2), mutex(1));
    ck_assert_uint_eq(rig.cycles, 1);
    ck_assert_uint_eq(record_count(), records);
    rig_close();
}
END_TEST

START_TEST(a_finished_program_makes_room_for_the_next)
{
    enum { LIMIT = 4 << 20 };
    rig_open_within(CYCLES_UNGUARDED, LIMIT);
    for (uint64_t program = 0; program < 9; program++) {
        LockNamespace *space = new_space(NULL);
        ALONE(mutex_in(space, 1), mutex_in(space, 2));
        ALONE(mutex_in(space, 2), mutex_in(space, 1));
        ck_assert_uint_eq(rig.cycles, program + 1);
        grow(space, (Growth)(program % 3), 60000);
        ck_assert(rig.news == NEWS_NOT_KEPT);
        ck_assert_uint_le(graph_bytes(), LIMIT + LIMIT / 16);
        lock_namespace_release(space);
        ck_assert_uint_le(graph_bytes(), LIMIT / 16);
    }
    rig_close();
}
END_TEST

/* Each program has call sites of its own. With `_i`, each is a fork of the one before. */
START_TEST(programs_that_come_and_go_leave_nothing_behind)
{
    enum { PROGRAMS = 40000 };
    rig_open(CYCLES_UNGUARDED);
    LockNamespace *space = new_space(NULL);
    ALONE(mutex_in(space, 8), mutex_in(space, 9));
    size_t early = 0;
    for (StackId program = 1; program <= PROGRAMS; program++) {
        LockNamespace *next = new_space(_i ? space : NULL);
        lock_namespace_release(space);
        space = next;
        Acquisition takings[] = {mutex_in(space, 1), mutex_in(space, 2), mutex_in(space, 3)};
        for (size_t i = 0; i < G_N_ELEMENTS(takings); i++) {
            takings[i].site = program;
            takings[i].lock.tag = program;
        }
        nest_alone(takings, G_N_ELEMENTS(takings));
        early = program == PROGRAMS / 10 ? all_bytes() : early;
    }
    ck_assert_uint_le(all_bytes(), early + (64 << 10));
    ALONE(mutex_in(space, 9), mutex_in(space, 8));
    ck_assert_uint_eq(rig.cycles, _i);
    lock_namespace_release(space);
    rig_close();
}
END_TEST

START_TEST(a_hold_keeps_its_site_while_other_sites_are_freed)
{
    rig_open(CYCLES_UNGUARDED);
    const Thread thread = spawn(NULL);
    Acquisition held = mutex(1), passing = mutex(2);
    held.site = 7;
    NEST(thread, held, passing);
    retire(passing);
    for (passing.site = 100; rig.graph->site_collections < 2; passing.site++) {
        ALONE(passing, mutex(3));
        retire(passing);
    }
    NEST(thread, held, mutex(4));
    ALONE(mutex(4), mutex(1));
    ck_assert_uint_eq(rig.cycles, 1);
    ck_assert_uint_eq(rig.last_held_site, 7);
    finish(thread);
    rig_close();
}
END_TEST

/* Copying each chain by itself would take billions of steps. */
START_TEST(long_chains_are_removed_and_inherited_in_linear_time)
{
    enum { BUCKETS = 50000, TABLES = 6 };
    g_autofree Acquisition *takings = g_new(Acquisition, BUCKETS + 2);
    rig_open(CYCLES_CONCURRENT);
    size_t early = 0;
    for (int table = 0; table < TABLES; table++) {
        for (uint64_t i = 0; i < BUCKETS + 2; i++)
            takings[i] = mutex(i);
        nest_alone(takings, BUCKETS + 2);
        LockNamespace *child = new_space(rig.space);
        ALONE(mutex_in(child, BUCKETS + 1), mutex_in(child, BUCKETS + 2));
        lock_namespace_release(child);
        for (uint64_t i = 1; i <= BUCKETS; i++)
            retire(mutex(_i ? i : BUCKETS + 1 - i));
        early = table == 2 ? all_bytes() : early;
    }
    ck_assert_uint_le(all_bytes(), early + early / 4);
    ALONE(mutex(BUCKETS + 1), mutex(0));
    ck_assert_uint_eq(rig.cycles, 1);
    rig_close();
}
END_TEST

int main(void)
{
    TCase *tests = tcase_create("memory");
    tcase_add_loop_test(tests, memory_follows_pairs_and_not_sets, BARE, OVER_NEW_LOCK + 1);
    tcase_add_test(tests, merging_keeps_a_gate_until_it_is_left_out);
    tcase_add_test(tests, merging_keeps_the_order_of_every_hold);
    tcase_add_test(tests, a_pair_with_few_sets_stays_exact_beside_merged_ones);
    tcase_add_loop_test(tests, a_full_graph_stops_growing_and_still_searches, 0, NEW_THREADS + 1);
    tcase_add_test(tests, a_finished_program_makes_room_for_the_next);
    tcase_add_loop_test(tests, programs_that_come_and_go_leave_nothing_behind, 0, 2);
    tcase_add_test(tests, a_hold_keeps_its_site_while_other_sites_are_freed);
    tcase_add_loop_test(tests, long_chains_are_removed_and_inherited_in_linear_time, 0, 2);
    return run_cases("order memory", tests);
}
