/* The wait graph against a naive fixed point and a transitive closure. */
#include "analysis/wait_graph.h"
#include "base/each.h"
#include "tests/unit/run_cases.h"

enum { MOST_THREADS = 12, MOST_PROCESSES = 4, GRAPHS = 20000 };

typedef struct {
    WaitNode threads[MOST_THREADS];
    uint32_t thread_count, process_count;
} World;

static uint32_t below(GRand *random, uint32_t limit)
{
    return (uint32_t)g_rand_int_range(random, 0, (gint32)limit);
}

static World random_world(GRand *random)
{
    static const Need needs[] = {NEEDS_NOTHING, NEEDS_THREADS, NEEDS_THREADS, NEEDS_THREADS,
                                 NEEDS_THREADS, NEEDS_ANYONE,  NEEDS_ANYONE,  NEEDS_GONE_THREAD};
    World world = {.thread_count = below(random, MOST_THREADS + 1),
                   .process_count = 1 + below(random, MOST_PROCESSES)};
    for (uint32_t i = 0; i < world.thread_count; i++) {
        WaitNode *node = &world.threads[i];
        node->process = below(random, world.process_count);
        node->need = needs[below(random, G_N_ELEMENTS(needs))];
        if (node->need == NEEDS_NOTHING || node->need == NEEDS_GONE_THREAD)
            continue;
        GArray *others = g_array_new(false, false, sizeof(uint32_t));
        for (uint32_t count = below(random, 4) ? 1 : below(random, 4); count > 0; count--) {
            const uint32_t other = below(random, node->need == NEEDS_ANYONE ? world.process_count
                                                                            : world.thread_count);
            g_array_append_val(others, other);
        }
        node->others = others;
    }
    return world;
}

static void free_world(const World *world)
{
    for (uint32_t i = 0; i < world->thread_count; i++)
        if (world->threads[i].others)
            g_array_unref((GArray *)world->threads[i].others);
}

static bool waits_for(const World *world, uint32_t waiter, uint32_t thread)
{
    const WaitNode *node = &world->threads[waiter];
    if (node->others)
        EACH (const uint32_t, other, node->others)
            if (*other == (node->need == NEEDS_ANYONE ? world->threads[thread].process : thread))
                return true;
    return false;
}

static bool can_wake(const World *world, uint32_t thread, const bool *moves)
{
    const WaitNode *node = &world->threads[thread];
    bool all = true, any = false;
    for (uint32_t other = 0; other < world->thread_count; other++) {
        all &= moves[other] || !waits_for(world, thread, other);
        any |= moves[other] && waits_for(world, thread, other);
    }
    return node->need == NEEDS_ANYONE ? any : all && node->need != NEEDS_GONE_THREAD;
}

START_TEST(stuck_threads_are_the_fixed_point)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int graph = 0; graph < GRAPHS; graph++) {
        World world = random_world(random);
        bool moves[MOST_THREADS] = {0};
        for (uint32_t pass = 0; pass < world.thread_count; pass++)
            for (uint32_t i = 0; i < world.thread_count; i++)
                moves[i] = can_wake(&world, i, moves);
        size_t stuck = wait_graph_solve(world.threads, world.thread_count, world.process_count);
        for (uint32_t i = 0; i < world.thread_count; i++) {
            REQUIRE(world.threads[i].stuck != moves[i], "graph %d, thread %u", graph, i);
            stuck -= !moves[i];
        }
        REQUIRE(stuck == 0, "graph %d is miscounted", graph);
        free_world(&world);
    }
}
END_TEST

/* The set of stuck threads that each waits for, directly or not, and itself. */
static void close_waits(const World *world, unsigned *reach)
{
    for (uint32_t a = 0; a < world->thread_count; a++)
        for (uint32_t b = 0; b < world->thread_count; b++)
            reach[a] |= (unsigned)(world->threads[b].stuck && (a == b || waits_for(world, a, b)))
                        << b;
    for (uint32_t via = 0; via < world->thread_count; via++)
        for (uint32_t a = 0; a < world->thread_count; a++)
            reach[a] |= reach[a] >> via & 1 ? reach[via] : 0;
}

static void check_group(const WaitGroup *group, const unsigned *reach, int *mentions)
{
    unsigned causes = 0;
    EACH (const uint32_t, cause, group->causes)
        causes |= 1U << *cause;
    REQUIRE(causes, "a knot has no cause");
    EACH (const uint32_t, cause, group->causes) {
        REQUIRE(reach[*cause] == causes, "the causes do not wait for just each other");
        mentions[*cause]++;
    }
    EACH (const uint32_t, thread, group->behind) {
        REQUIRE(reach[*thread] & causes && !(causes >> *thread & 1), "not behind its knot");
        mentions[*thread]++;
    }
}

START_TEST(groups_are_the_closed_components)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    for (int graph = 0; graph < GRAPHS; graph++) {
        World world = random_world(random);
        wait_graph_solve(world.threads, world.thread_count, world.process_count);
        unsigned reach[MOST_THREADS] = {0};
        int mentions[MOST_THREADS] = {0};
        close_waits(&world, reach);
        g_autoptr(GArray) groups =
            wait_graph_groups(world.threads, world.thread_count, world.process_count);
        EACH (const WaitGroup, group, groups)
            check_group(group, reach, mentions);
        for (uint32_t i = 0; i < world.thread_count; i++)
            REQUIRE(mentions[i] == world.threads[i].stuck, "graph %d, thread %u", graph, i);
        free_world(&world);
    }
}
END_TEST

START_TEST(waiters_are_those_that_reach_a_marked_thread)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    for (int graph = 0; graph < GRAPHS; graph++) {
        World world = random_world(random);
        wait_graph_solve(world.threads, world.thread_count, world.process_count);
        unsigned reach[MOST_THREADS] = {0}, first = 0;
        bool marked[MOST_THREADS] = {0};
        close_waits(&world, reach);
        for (uint32_t i = 0; i < world.thread_count; i++)
            first |= (unsigned)(marked[i] = world.threads[i].stuck && !below(random, 4)) << i;
        wait_graph_add_waiters(world.threads, world.thread_count, world.process_count, marked);
        for (uint32_t i = 0; i < world.thread_count; i++)
            REQUIRE(marked[i] == (world.threads[i].stuck && reach[i] & first),
                    "graph %d, thread %u", graph, i);
        free_world(&world);
    }
}
END_TEST

START_TEST(a_long_ring_is_listed_in_order)
{
    enum { THREADS = 100000, STRIDE = 7 };
    g_autofree WaitNode *threads = g_new0(WaitNode, THREADS);
    g_autoptr(GPtrArray) lists = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    for (uint32_t i = 0; i < THREADS; i++) {
        GArray *others = g_array_new(false, false, sizeof(uint32_t));
        g_ptr_array_add(lists, g_array_append_vals(others, &(uint32_t){(i + STRIDE) % THREADS}, 1));
        threads[i] = (WaitNode){.need = NEEDS_THREADS, .others = others};
    }
    ck_assert_uint_eq(wait_graph_solve(threads, THREADS, 1), THREADS);
    g_autoptr(GArray) groups = wait_graph_groups(threads, THREADS, 1);
    ck_assert_uint_eq(groups->len, 1);
    const GArray *ring = g_array_index(groups, WaitGroup, 0).causes;
    ck_assert_uint_eq(ring->len, THREADS);
    EACH (const uint32_t, thread, ring)
        REQUIRE((*thread + STRIDE) % THREADS ==
                    g_array_index(ring, uint32_t, (thread_index + 1) % THREADS),
                "out of order at %u", thread_index);
}
END_TEST

int main(void)
{
    TCase *tests = tcase_create("waits");
    tcase_add_test(tests, stuck_threads_are_the_fixed_point);
    tcase_add_test(tests, groups_are_the_closed_components);
    tcase_add_test(tests, waiters_are_those_that_reach_a_marked_thread);
    tcase_add_test(tests, a_long_ring_is_listed_in_order);
    return run_cases("wait graph", tests);
}
