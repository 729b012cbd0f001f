/* Long runs and large graphs. Anything quadratic here runs into the timeout. */
#include "tests/unit/order_rig.h"

#include <malloc.h>

typedef struct {
    size_t records, bytes;
} Usage;

static Usage usage(void)
{
    const struct mallinfo2 heap = mallinfo2();
    return (Usage){record_count(), heap.uordblks + heap.hblkhd + order_summary(rig.graph).bytes};
}

static void assert_flat_since(Usage early)
{
    const Usage late = usage();
    ck_assert_uint_le(late.records, early.records + 16);
    ck_assert_uint_le(late.bytes, early.bytes + (256 << 10));
}

typedef enum { JOINED_BY_CREATOR, JOINED_BY_REAPER, DETACHED } Ending;

START_TEST(short_threads_leave_nothing_behind)
{
    enum { THREADS = 100000 };
    rig_open(CYCLES_UNGUARDED);
    const Thread creator = spawn(NULL), reaper = spawn(&creator);
    Usage early = {0};
    for (int i = 0; i < THREADS; i++) {
        const Thread thread = spawn(&creator);
        NEST(thread, mutex(1), mutex(2));
        timeline_end(thread.timeline);
        if (_i != DETACHED)
            timeline_join(_i == JOINED_BY_CREATOR ? creator.timeline : reaper.timeline,
                          thread.timeline);
        finish(thread);
        early = i == THREADS / 10 ? usage() : early;
    }
    assert_flat_since(early);
    NEST(creator, mutex(2), mutex(1));
    ck_assert_uint_eq(rig.cycles, _i != JOINED_BY_CREATOR);
    finish(creator);
    finish(reaper);
    rig_close();
}
END_TEST

START_TEST(barrier_rounds_leave_nothing_behind)
{
    enum { ROUNDS = 1000000, PARTIES = 2 };
    rig_open(CYCLES_UNGUARDED);
    const Thread threads[PARTIES] = {spawn(NULL), spawn(NULL)};
    Barrier *barrier = barrier_new(NULL);
    Usage early = {0};
    for (uint64_t round = 0; round < ROUNDS; round++) {
        const uint64_t first = _i ? round % 2 : 0;
        for (int party = 0; party < PARTIES; party++) {
            NEST(threads[party], mutex(first), mutex(!first));
            barrier_arrive(barrier, threads[party].timeline, PARTIES);
        }
        early = round == ROUNDS / 10 ? usage() : early;
    }
    assert_flat_since(early);
    ck_assert_uint_eq(rig.cycles, 0);
    ck_assert_int_eq(order_summary(rig.graph).ruled_out_by_order, _i);
    ck_assert(!order_summary(rig.graph).search_was_cut);
    NEST(threads[0], mutex(0), mutex(1));
    NEST(threads[1], mutex(1), mutex(0));
    ck_assert_uint_eq(rig.cycles, 1);
    barrier_free(barrier);
    finish(threads[0]);
    finish(threads[1]);
    rig_close();
}
END_TEST

START_TEST(many_parties_in_phases_do_not_exhaust_the_search)
{
    enum { ROUNDS = 6000, PARTIES = 64 };
    rig_open(CYCLES_UNGUARDED);
    Thread threads[PARTIES];
    for (int party = 0; party < PARTIES; party++)
        threads[party] = spawn(NULL);
    Barrier *barrier = barrier_new(NULL);
    for (uint64_t round = 0; round < ROUNDS; round++) {
        for (int party = 0; party < PARTIES; party++) {
            NEST(threads[party], mutex(round % 2), mutex(1 - round % 2));
            barrier_arrive(barrier, threads[party].timeline, PARTIES);
        }
    }
    ck_assert_uint_eq(rig.cycles, 0);
    ck_assert(!order_summary(rig.graph).search_was_cut);
    barrier_free(barrier);
    for (int party = 0; party < PARTIES; party++)
        finish(threads[party]);
    rig_close();
}
END_TEST

static void churn(Thread thread, size_t place, bool destroyed, uint64_t count)
{
    Usage early = {0};
    for (uint64_t i = 0; i < count; i++) {
        Acquisition takings[] = {mutex(0), mutex(1), mutex(2)};
        takings[place] = mutex(1000000 + (destroyed ? i : i % 64));
        takings[place].lock.tag = i + 1;
        nest(thread, takings, 3);
        if (destroyed)
            retire(takings[place]);
        early = i == count / 4 ? usage() : early;
    }
    assert_flat_since(early);
}

START_TEST(short_lived_locks_leave_nothing_behind)
{
    rig_open(CYCLES_UNGUARDED);
    const Thread thread = spawn(NULL);
    churn(thread, (size_t)_i % 3, _i / 3, 1000000);
    ck_assert_uint_eq(rig.cycles, 0);
    ck_assert(!order_summary(rig.graph).search_was_cut);
    finish(thread);
    rig_close();
}
END_TEST

START_TEST(short_lived_locks_pass_through_a_large_component)
{
    enum { LOCKS = 100000 };
    rig_open(CYCLES_CONCURRENT);
    const Thread thread = spawn(NULL);
    for (uint64_t i = 0; i < LOCKS; i++)
        NEST(thread, mutex(i), mutex((i + 1) % LOCKS));
    churn(thread, (size_t)_i, true, 400000);
    ck_assert_uint_eq(rig.cycles, 0);
    finish(thread);
    rig_close();
}
END_TEST

START_TEST(a_long_ring_is_found_whole)
{
    enum { LOCKS = 10000 };
    static const uint64_t strides[] = {1, LOCKS - 1, 3571};
    const bool one_thread = _i > 0;
    rig_open(CYCLES_UNGUARDED);
    const Thread thread = spawn(NULL);
    for (uint64_t i = 0; i < LOCKS; i++) {
        const uint64_t from = i * strides[_i] % LOCKS;
        if (one_thread)
            NEST(thread, mutex(from), mutex((from + 1) % LOCKS));
        else
            ALONE(mutex(from), mutex((from + 1) % LOCKS));
    }
    ck_assert_uint_eq(rig.cycles, 1);
    ck_assert_uint_eq(rig.length, LOCKS);
    ck_assert_int_eq(rig.judgement, one_thread ? CYCLE_ONE_THREAD : CYCLE_CONCURRENT);
    ck_assert(!order_summary(rig.graph).search_was_cut);
    /* Going round again must not cost a whole ring's judgement for each request. */
    for (uint64_t i = 0; _i == 1 && i < LOCKS; i++)
        ALONE(mutex(i), mutex((i + 1) % LOCKS));
    finish(thread);
    rig_close();
}
END_TEST

START_TEST(a_dense_graph_is_cut_short_and_says_so)
{
    enum { LOCKS = 200 };
    rig_open(CYCLES_CONCURRENT);
    /* Cycles here pass through three layers, two of which a gate keeps apart. */
    const Acquisition gate = mutex(LOCKS * 3);
    const Thread threads[] = {spawn(NULL), spawn(NULL), spawn(NULL)};
    for (uint64_t layer = 0; layer < 3; layer++) {
        for (uint64_t i = 0; i < (uint64_t)LOCKS * LOCKS; i++) {
            const Acquisition takings[] = {gate, mutex(layer * LOCKS + i / LOCKS),
                                           mutex((layer + 1) % 3 * LOCKS + i % LOCKS)};
            nest(threads[layer], takings + (layer == 2), 3 - (layer == 2));
        }
        finish(threads[layer]);
    }
    ck_assert_uint_eq(rig.cycles, 0);
    ck_assert(order_summary(rig.graph).search_was_cut);
    ALONE(mutex(1000), mutex(1001));
    ALONE(mutex(1001), mutex(1000));
    ck_assert_uint_eq(rig.cycles, 1);
    rig_close();
}
END_TEST

int main(void)
{
    TCase *tests = tcase_create("scale");
    tcase_add_loop_test(tests, short_threads_leave_nothing_behind, 0, DETACHED + 1);
    tcase_add_loop_test(tests, barrier_rounds_leave_nothing_behind, 0, 2);
    tcase_add_test(tests, many_parties_in_phases_do_not_exhaust_the_search);
    tcase_add_loop_test(tests, short_lived_locks_leave_nothing_behind, 0, 6);
    tcase_add_loop_test(tests, short_lived_locks_pass_through_a_large_component, 0, 3);
    tcase_add_loop_test(tests, a_long_ring_is_found_whole, 0, 3);
    tcase_add_test(tests, a_dense_graph_is_cut_short_and_says_so);
    return run_cases("order scale", tests);
}
