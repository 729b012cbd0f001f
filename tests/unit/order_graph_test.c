/* The order graph's components, and the lives of its locks and spaces. */
#include "analysis/order_store.h"
#include "tests/unit/order_rig.h"

enum { ADDRESSES = 24, MOST_LOCKS = 256 };

typedef bool Reach[MOST_LOCKS][MOST_LOCKS];

static Rank rank_of(LockNo number)
{
    const Lock *lock = lock_at(rig.graph, number);
    return lock->component ? lock->component->rank : lock->rank;
}

static bool share_component(LockNo a, LockNo b)
{
    const Component *component = lock_at(rig.graph, a)->component;
    return a == b || (component && component == lock_at(rig.graph, b)->component);
}

/* Every hold leads to every request above it. */
static void find_reach(Reach reach, guint locks)
{
    for (ChainNo number = 1; number < rig.graph->chains.end; number++) {
        const Chain *chain = chain_at(rig.graph, number);
        if (chain->serial && !chain->tried)
            for (ChainNo held = chain->parent; held; held = chain_at(rig.graph, held)->parent)
                reach[chain_at(rig.graph, held)->lock][chain->lock] = true;
    }
    for (guint via = 1; via < locks; via++)
        for (guint from = 1; from < locks; from++)
            for (guint to = 1; reach[from][via] && to < locks; to++)
                reach[from][to] |= reach[via][to];
}

/* Components never split, so once locks have gone they may be larger than the cycles. */
static void check_components(bool exact)
{
    Reach reach = {0};
    const guint locks = rig.graph->locks.end;
    find_reach(reach, locks);
    for (LockNo a = 1; a < locks; a++) {
        for (LockNo b = 1; b < locks; b++) {
            const Rank first = rank_of(a), second = rank_of(b);
            const bool ascends = first.coarse < second.coarse ||
                                 (first.coarse == second.coarse && first.serial < second.serial);
            REQUIRE(!reach[a][b] || ascends || share_component(a, b), "an edge runs downhill");
            REQUIRE(!exact || a == b || share_component(a, b) == (reach[a][b] && reach[b][a]),
                    "a component is not a cycle");
        }
    }
}

START_TEST(components_match_reachability)
{
    const bool retires = _i;
    g_autoptr(GRand) random = g_rand_new_with_seed((guint32)_i);
    for (int round = 0; round < 400; round++) {
        rig_open(CYCLES_UNGUARDED);
        uint64_t tags[ADDRESSES] = {0};
        const Thread thread = spawn(NULL);
        const int addresses = g_rand_int_range(random, 4, ADDRESSES + 1);
        for (int i = 0; i < 40; i++) {
            Acquisition takings[4];
            const int count = g_rand_int_range(random, 2, round % 3 + 3);
            for (int depth = 0, used = 0; depth < count;) {
                const int number = g_rand_int_range(random, 0, addresses);
                if (used >> number & 1)
                    continue;
                used |= 1 << number;
                tags[number] += retires && !g_rand_int_range(random, 0, 8);
                takings[depth] = mutex((uint64_t)number);
                takings[depth].lock.tag = tags[number];
                takings[depth++].tried = !g_rand_int_range(random, 0, 3);
            }
            nest(thread, takings, (size_t)count);
            if (retires && !g_rand_int_range(random, 0, 4))
                retire(takings[g_rand_int_range(random, 0, count)]);
            check_components(!retires);
        }
        finish(thread);
        rig_close();
    }
}
END_TEST

START_TEST(a_new_lock_at_an_old_address_has_no_history)
{
    rig_open(CYCLES_ALL);
    Acquisition successor = mutex(1);
    const Thread thread = spawn(NULL);
    NEST(thread, mutex(1), mutex(2));
    if (_i)
        retire(successor);
    else
        successor.lock.tag++;
    NEST(thread, mutex(2), successor);
    ck_assert_uint_eq(rig.cycles, 0);
    NEST(thread, successor, mutex(2));
    ck_assert_uint_eq(rig.cycles, 1);
    finish(thread);
    rig_close();
}
END_TEST

START_TEST(a_dead_lock_closes_cycles_only_with_its_contemporaries)
{
    rig_open(CYCLES_CONCURRENT);
    ALONE(mutex(1), mutex(2));
    ALONE(mutex(2), mutex(3));
    retire(mutex(2));
    Acquisition last = mutex(4);
    last.lock.born = _i ? ++rig.sequence : 1;
    ALONE(mutex(3), last);
    ALONE(last, mutex(1));
    ck_assert_uint_eq(rig.cycles, !_i);
    rig_close();
}
END_TEST

START_TEST(orders_outlive_a_lock_anywhere_in_their_chain)
{
    rig_open(CYCLES_CONCURRENT);
    ALONE(mutex(0), mutex(1), mutex(2));
    retire(mutex((uint64_t)_i));
    for (uint64_t i = 0; i < 5000; i++) {
        ALONE(mutex(10), mutex(11), mutex(12));
        retire(mutex(11));
    }
    ALONE(mutex(_i == 2 ? 1 : 2), mutex(_i == 0 ? 1 : 0));
    ck_assert_uint_eq(rig.cycles, 1);
    ck_assert_uint_eq(rig.length, 2);
    rig_close();
}
END_TEST

START_TEST(a_disowned_lock_is_neither_a_hold_nor_a_gate)
{
    rig_open(CYCLES_CONCURRENT);
    const Acquisition baton = mutex(0);
    order_disown(&baton.lock, ++rig.sequence);
    ALONE(baton, mutex(1));
    ALONE(mutex(1), baton);
    ck_assert_uint_eq(rig.cycles, 0);
    ALONE(baton, mutex(2), mutex(3));
    ALONE(baton, mutex(3), mutex(2));
    ck_assert_uint_eq(rig.cycles, 1);
    rig_close();
}
END_TEST

START_TEST(a_rejected_occurrence_does_not_hide_another)
{
    const uint64_t doubled = (uint64_t)_i % 3;
    rig_open(CYCLES_UNGUARDED);
    rig.rejected = 7;
    for (uint64_t i = 0; i < 3; i++) {
        const Thread thread = spawn(NULL);
        for (int pass = 0; pass < 2; pass++) {
            rig.stack = i == doubled && pass == _i / 3 ? rig.rejected : 1;
            NEST(thread, mutex(i), mutex(i + 1));
        }
        finish(thread);
    }
    rig.stack = rig.rejected;
    ALONE(mutex(3), mutex(0));
    ck_assert_uint_eq(rig.cycles, 0);
    ck_assert(!order_summary(rig.graph).ruled_out_by_order);
    rig.stack = 1;
    ALONE(mutex(3), mutex(0));
    ck_assert_uint_eq(rig.cycles, 1);
    rig_close();
}
END_TEST

START_TEST(each_hold_of_a_request_can_close_a_cycle)
{
    rig_open(CYCLES_CONCURRENT);
    ALONE(mutex(3), mutex(1));
    ALONE(mutex(3), mutex(2));
    ALONE(mutex(1), mutex(2), mutex(3));
    ck_assert_uint_eq(rig.cycles, 2);
    rig_close();
}
END_TEST

static uint64_t ring_identity(uint64_t a, uint64_t b, uint64_t c)
{
    ALONE(mutex(a), mutex(b));
    ALONE(mutex(b), mutex(c));
    ALONE(mutex(c), mutex(a));
    return rig.identity;
}

START_TEST(identity_follows_the_locks)
{
    rig_open(CYCLES_CONCURRENT);
    const uint64_t first = ring_identity(0, 4, 5);
    ck_assert_uint_eq(ring_identity(4, 5, 0), first);
    /* These have the same sum, and the same sum of squares. */
    ck_assert_uint_ne(ring_identity(1, 2, 6), first);
    rig_close();
}
END_TEST

static Thread fork_of(const Thread *parent)
{
    ThreadIdentity *identity = identity_new(2, 2);
    identity_continue(identity, timeline_now(parent->timeline)->identity);
    const Thread child = {timeline_new(identity, parent->timeline), hold_stack_new()};
    identity_unref(identity);
    return child;
}

START_TEST(a_fork_sees_only_what_came_before_it)
{
    rig_open(CYCLES_UNGUARDED);
    const Thread parent = spawn(NULL);
    NEST(parent, mutex(1), mutex(2));
    NEST(parent, mutex(2), mutex(3));
    Thread child = fork_of(&parent);
    LockNamespace *space = new_space(rig.space);
    NEST(parent, mutex(4), mutex(5));
    for (int generation = 0; generation < _i; generation++) {
        if (generation % 2)
            NEST(child, mutex_in(space, 2), mutex_in(space, 9));
        const Thread grandchild = fork_of(&child);
        LockNamespace *next = new_space(space);
        finish(child);
        lock_namespace_release(space);
        child = grandchild;
        space = next;
    }
    NEST(child, mutex_in(space, 5), mutex_in(space, 4));
    NEST(child, mutex_in(space, 6), mutex_in(space, 7));
    NEST(parent, mutex(7), mutex(6));
    ck_assert_uint_eq(rig.cycles, 0);
    NEST(child, mutex_in(space, 3), mutex_in(space, 1));
    ck_assert_uint_eq(rig.cycles, 1);
    ck_assert_uint_eq(rig.length, 3);
    ck_assert_int_eq(rig.judgement, CYCLE_ONE_THREAD);
    finish(child);
    finish(parent);
    lock_namespace_release(space);
    rig_close();
}
END_TEST

START_TEST(a_fork_does_not_inherit_into_a_new_lock)
{
    rig_open(CYCLES_UNGUARDED);
    ALONE(mutex(1), mutex(2));
    LockNamespace *child = new_space(rig.space), *early = new_space(child);
    retire(mutex_in(child, 1 + _i));
    LockNamespace *late = new_space(child);
    ALONE(mutex_in(child, 2), mutex_in(child, 1));
    ALONE(mutex_in(late, 2), mutex_in(late, 1));
    ck_assert_uint_eq(rig.cycles, 0);
    ALONE(mutex_in(early, 2), mutex_in(early, 1));
    ck_assert_uint_eq(rig.cycles, 1);
    lock_namespace_release(late);
    lock_namespace_release(early);
    lock_namespace_release(child);
    rig_close();
}
END_TEST

static uint64_t inversion_identity(LockNamespace *space)
{
    ALONE(mutex_in(space, 1), mutex_in(space, 2));
    ALONE(mutex_in(space, 2), mutex_in(space, 1));
    return rig.identity;
}

START_TEST(only_a_fork_shares_the_identity_of_a_cycle)
{
    rig_open(CYCLES_CONCURRENT);
    LockNamespace *unrelated = new_space(NULL);
    const uint64_t first = inversion_identity(rig.space);
    LockNamespace *child = new_space(rig.space), *late_user = new_space(rig.space);
    ck_assert_uint_ne(inversion_identity(unrelated), first);
    ck_assert_uint_eq(inversion_identity(child), first);
    retire(mutex(1));
    retire(mutex(2));
    const uint64_t second = inversion_identity(rig.space);
    ck_assert_uint_ne(second, first);
    ck_assert_uint_ne(inversion_identity(late_user), second);
    lock_namespace_release(late_user);
    lock_namespace_release(child);
    lock_namespace_release(unrelated);
    rig_close();
}
END_TEST

START_TEST(shared_orders_outlive_a_process)
{
    rig_open(CYCLES_CONCURRENT);
    GBytes *label = g_bytes_new_static("x", 1);
    LockNamespace *first =
        lock_namespace_new(rig.graph, NULL, 0, label, (GDestroyNotify)g_bytes_unref);
    LockNamespace *second = new_space(NULL);
    ck_assert_ptr_eq(lock_namespace_label(first), label);
    ALONE(mutex_in(first, 0), mutex(1), mutex_in(first, 5), mutex(2), mutex_in(first, 6));
    if (_i)
        lock_namespace_release(first);
    ALONE(mutex_in(second, 6), mutex_in(second, 5));
    ck_assert_uint_eq(rig.cycles, 0);
    ALONE(mutex_in(second, 0), mutex(2), mutex(1));
    ck_assert_uint_eq(rig.cycles, 1);
    if (!_i)
        lock_namespace_release(first);
    lock_namespace_release(second);
    ck_assert_uint_eq(order_summary(rig.graph).locks, 2);
    rig_close();
}
END_TEST

START_TEST(forks_come_and_go_at_random)
{
    enum { SPACES = 4 };
    g_autoptr(GRand) random = g_rand_new_with_seed(5);
    for (int round = 0; round < 200; round++) {
        rig_open(CYCLES_ALL);
        LockNamespace *spaces[SPACES];
        for (int i = 0; i < SPACES; i++)
            spaces[i] = new_space(NULL);
        for (int i = 0; i < 24; i++) {
            LockNamespace **own = &spaces[g_rand_int_range(random, 0, SPACES)];
            Acquisition takings[3];
            for (uint64_t depth = 0, first = g_rand_int(random); depth < 3; depth++) {
                takings[depth] = mutex_in(g_rand_int_range(random, 0, 4) ? *own : rig.space,
                                          (first + depth) % 5);
                takings[depth].lock.tag = !g_rand_int_range(random, 0, 8);
            }
            nest_alone(takings, 3);
            check_components(false);
            if (!g_rand_int_range(random, 0, 3)) {
                LockNamespace *child = new_space(spaces[g_rand_int_range(random, 0, SPACES)]);
                lock_namespace_release(*own);
                *own = child;
            }
        }
        for (int i = 0; i < SPACES; i++)
            lock_namespace_release(spaces[i]);
        rig_close();
    }
}
END_TEST

int main(void)
{
    TCase *tests = tcase_create("graph");
    tcase_add_loop_test(tests, components_match_reachability, 0, 2);
    tcase_add_loop_test(tests, a_new_lock_at_an_old_address_has_no_history, 0, 2);
    tcase_add_loop_test(tests, a_dead_lock_closes_cycles_only_with_its_contemporaries, 0, 2);
    tcase_add_loop_test(tests, orders_outlive_a_lock_anywhere_in_their_chain, 0, 3);
    tcase_add_test(tests, a_disowned_lock_is_neither_a_hold_nor_a_gate);
    tcase_add_loop_test(tests, a_rejected_occurrence_does_not_hide_another, 0, 6);
    tcase_add_test(tests, each_hold_of_a_request_can_close_a_cycle);
    tcase_add_test(tests, identity_follows_the_locks);
    tcase_add_test(tests, only_a_fork_shares_the_identity_of_a_cycle);
    tcase_add_loop_test(tests, a_fork_does_not_inherit_into_a_new_lock, 0, 2);
    tcase_add_loop_test(tests, a_fork_sees_only_what_came_before_it, 0, 4);
    tcase_add_loop_test(tests, shared_orders_outlive_a_process, 0, 2);
    tcase_add_test(tests, forks_come_and_go_at_random);
    return run_cases("order graph", tests);
}
