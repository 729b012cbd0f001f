/* Each rule of proof, beside the lookalike that it must not fire on. */
#include "hangs/proof.h"
#include "tests/unit/run_cases.h"

#include <string.h>

enum { MOST = 8, STALL_US = 30000000 };

/* Check runs each test in a process of its own, so each starts with one empty process. */
static ProcessFacts processes[MOST] = {{.parent = NO_PARENT}};
static ThreadFacts threads[MOST];
static Proof proofs[MOST];
static Facts facts = {processes, threads, 1, 0, STALL_US, false, false};

static void add_index(GArray **list, uint32_t index)
{
    *list = *list ? *list : g_array_new(false, false, sizeof index);
    g_array_append_val(*list, index);
}

static uint32_t child_of(uint32_t parent)
{
    processes[facts.process_count] = (ProcessFacts){.parent = parent};
    return (uint32_t)facts.process_count++;
}

static ThreadFacts *in_call(uint32_t process, ObjectKind kind)
{
    threads[facts.thread_count] = (ThreadFacts){.process = process, .kind = kind};
    return &threads[facts.thread_count++];
}

static void runner(uint32_t process)
{
    in_call(process, OBJECT_NONE);
}

static ThreadFacts *waits_for_thread(uint32_t process, ObjectKind kind, uint32_t other)
{
    ThreadFacts *thread = in_call(process, kind);
    add_index(&thread->awaited, other);
    thread->anyone_may_unlock = kind == OBJECT_MUTEX || kind == OBJECT_RWLOCK;
    thread->at_cancellation_point = kind == OBJECT_THREAD;
    return thread;
}

static ThreadFacts *waits_for_process(uint32_t process, ObjectKind kind, uint32_t other)
{
    ThreadFacts *thread = in_call(process, kind);
    add_index(&thread->sharers, other);
    return thread;
}

/* Threads 0 and 1. */
static void cross_mutexes(uint32_t process)
{
    waits_for_thread(process, OBJECT_MUTEX, 1);
    waits_for_thread(process, OBJECT_MUTEX, 0);
}

static void wait_out_the_stall(void)
{
    for (size_t i = 0; i < facts.thread_count; i++)
        threads[i].waited_us = STALL_US;
}

/* One letter for each thread: D if it is deadlocked, else a dot. */
static const char *verdicts(void)
{
    static char letters[MOST + 1];
    size_t count = prove_deadlocks(&facts, proofs);
    for (size_t i = 0; i < facts.thread_count; i++) {
        letters[i] = proofs[i].deadlocked ? 'D' : '.';
        count -= proofs[i].deadlocked;
    }
    ck_assert_uint_eq(count, 0);
    return letters;
}

#define EXPECT(letters) ck_assert_str_eq(verdicts(), letters)

/* The proof is held back for the stall time, and then states its assumption. */
static void expect_held_back(Escape escape, size_t thread, const char *proven)
{
    ck_assert_ptr_null(strchr(verdicts(), 'D'));
    ck_assert_int_eq(proofs[thread].escape, escape);
    facts.is_final = true;
    EXPECT(proven);
    facts.is_final = false;
    wait_out_the_stall();
    EXPECT(proven);
    ck_assert_int_eq(proofs[thread].escape, escape);
    facts.stall_us = NEVER_US;
    ck_assert_ptr_null(strchr(verdicts(), 'D'));
}

START_TEST(a_blocking_cycle_is_proven_beside_runners_and_handlers)
{
    const uint32_t child = child_of(0);
    cross_mutexes(child);
    runner(child);
    runner(0);
    processes[child].has_handler = processes[child].uses_cancellation = true;
    EXPECT("DD..");
    ck_assert(proofs[0].escape == ESCAPE_NONE && !proofs[0].rests_on_tree);
}
END_TEST

START_TEST(a_timeout_or_an_outsider_breaks_a_cycle)
{
    cross_mutexes(0);
    facts.is_final = threads[0].timed = true;
    EXPECT("..");
    threads[0].timed = false;
    threads[1].ends_unseen = true;
    EXPECT("..");
}
END_TEST

START_TEST(a_relock_is_proven_at_once_if_nobody_could_unlock)
{
    const uint32_t child = child_of(0);
    waits_for_thread(child, OBJECT_MUTEX, 0);
    waits_for_process(child, OBJECT_CONDVAR, child);
    processes[child].has_handler = true;
    runner(0);
    EXPECT("DD.");
}
END_TEST

START_TEST(a_relock_waits_while_another_thread_could_unlock)
{
    waits_for_thread(0, OBJECT_MUTEX, 0);
    runner(0);
    expect_held_back(ESCAPE_UNLOCK, 0, "D.");
}
END_TEST

START_TEST(nobody_can_unlock_an_initialiser_for_its_thread)
{
    waits_for_thread(0, OBJECT_ONCE, 0);
    runner(0);
    EXPECT("D.");
}
END_TEST

START_TEST(an_upgrade_waits_unless_another_reader_is_in_a_cycle_with_it)
{
    waits_for_thread(0, OBJECT_RWLOCK, 0);
    runner(0);
    EXPECT("..");
    add_index(&threads[0].awaited, 2);
    waits_for_thread(0, OBJECT_MUTEX, 0);
    EXPECT("D.D");
}
END_TEST

START_TEST(an_owner_that_has_gone_waits_for_the_stall_time)
{
    in_call(0, OBJECT_MUTEX)->owner_is_gone = true;
    EXPECT("D");
    runner(0);
    expect_held_back(ESCAPE_UNLOCK, 0, "D.");
}
END_TEST

START_TEST(a_join_waits_only_where_something_could_cancel_it)
{
    waits_for_thread(0, OBJECT_THREAD, 1);
    waits_for_thread(0, OBJECT_MUTEX, 0);
    processes[0].uses_cancellation = true;
    EXPECT("DD");
    runner(0);
    processes[0].uses_cancellation = false;
    EXPECT("DD.");
    processes[0].uses_cancellation = true;
    expect_held_back(ESCAPE_CANCEL, 0, "DD.");
}
END_TEST

START_TEST(a_file_lock_waits_only_while_a_relative_could_signal)
{
    const uint32_t child = child_of(0), sibling = child_of(0);
    waits_for_process(0, OBJECT_CHILD, child);
    waits_for_process(child, OBJECT_FILE_LOCK, 0);
    runner(sibling);
    processes[child].has_handler = processes[sibling].in_background = true;
    EXPECT("DD.");
    processes[sibling].in_background = false;
    expect_held_back(ESCAPE_SIGNAL, 1, "DD.");
}
END_TEST

START_TEST(a_parent_is_shown_behind_its_child_though_it_could_be_signalled)
{
    const uint32_t parent = child_of(0), child = child_of(parent);
    cross_mutexes(child);
    waits_for_process(parent, OBJECT_CHILD, child);
    runner(0);
    EXPECT("DDD.");
    ck_assert_int_eq(proofs[2].escape, ESCAPE_NONE);
}
END_TEST

START_TEST(only_a_timer_that_is_due_soon_holds_a_proof_back)
{
    cross_mutexes(0);
    processes[0].has_timer = true;
    processes[0].timer_due_in_us = STALL_US + 1;
    EXPECT("DD");
    processes[0].timer_due_in_us = STALL_US;
    expect_held_back(ESCAPE_TIMER, 0, "DD");
}
END_TEST

START_TEST(an_idle_wait_is_proven_only_without_a_handler)
{
    static const ObjectKind idle[] = {OBJECT_CONDVAR, OBJECT_SEMAPHORE, OBJECT_FUTEX, OBJECT_PIPE,
                                      OBJECT_MUTEX};
    waits_for_process(0, idle[_i], 0)->mode = MODE_READ;
    threads[0].handed_off = idle[_i] == OBJECT_MUTEX;
    waits_for_thread(0, OBJECT_MUTEX, 0);
    EXPECT("DD");
    ck_assert(proofs[0].rests_on_tree);
    facts.is_final = processes[0].has_handler = true;
    EXPECT("..");
    ck_assert_int_eq(proofs[0].escape, ESCAPE_HANDLER);
}
END_TEST

START_TEST(a_full_pipe_and_a_barrier_are_not_idle)
{
    waits_for_process(0, OBJECT_PIPE, 0)->mode = MODE_WRITE;
    waits_for_process(0, OBJECT_BARRIER, 0);
    processes[0].has_handler = true;
    EXPECT("DD");
}
END_TEST

START_TEST(an_idle_wait_is_proven_only_if_no_relative_runs)
{
    const uint32_t server = child_of(0), sibling = child_of(0), nephew = child_of(sibling);
    waits_for_process(server, OBJECT_SEMAPHORE, server);
    waits_for_process(0, OBJECT_CHILD, server);
    waits_for_process(sibling, OBJECT_CHILD, nephew);
    runner(nephew);
    facts.is_final = true;
    EXPECT("....");
    ck_assert_int_eq(proofs[0].escape, ESCAPE_RELATIVE);
    processes[sibling].in_background = true;
    EXPECT("DD..");
    runner(0);
    EXPECT(".....");
}
END_TEST

START_TEST(an_ancestor_with_a_handled_alarm_will_run_again)
{
    const uint32_t child = child_of(0);
    waits_for_process(child, OBJECT_CONDVAR, child);
    waits_for_process(0, OBJECT_CHILD, child);
    processes[0].has_handler = processes[0].has_timer = true;
    processes[0].timer_due_in_us = 10LL * STALL_US;
    EXPECT("DD");
    processes[0].timer_has_handler = true;
    EXPECT("..");
}
END_TEST

START_TEST(an_exit_excuses_a_gone_owner_but_not_a_cycle)
{
    waits_for_thread(0, OBJECT_MUTEX, 0);
    in_call(0, OBJECT_MUTEX)->owner_is_gone = true;
    waits_for_thread(0, OBJECT_THREAD, 1);
    runner(0);
    facts.is_final = true;
    EXPECT("DDD.");
    facts.is_exiting = true;
    EXPECT("D...");
    ck_assert_int_eq(proofs[1].escape, ESCAPE_SHUTDOWN);
}
END_TEST

int main(void)
{
    TCase *tests = tcase_create("rules");
    tcase_add_test(tests, a_blocking_cycle_is_proven_beside_runners_and_handlers);
    tcase_add_test(tests, a_timeout_or_an_outsider_breaks_a_cycle);
    tcase_add_test(tests, a_relock_is_proven_at_once_if_nobody_could_unlock);
    tcase_add_test(tests, a_relock_waits_while_another_thread_could_unlock);
    tcase_add_test(tests, nobody_can_unlock_an_initialiser_for_its_thread);
    tcase_add_test(tests, an_upgrade_waits_unless_another_reader_is_in_a_cycle_with_it);
    tcase_add_test(tests, an_owner_that_has_gone_waits_for_the_stall_time);
    tcase_add_test(tests, a_join_waits_only_where_something_could_cancel_it);
    tcase_add_test(tests, a_file_lock_waits_only_while_a_relative_could_signal);
    tcase_add_test(tests, a_parent_is_shown_behind_its_child_though_it_could_be_signalled);
    tcase_add_test(tests, only_a_timer_that_is_due_soon_holds_a_proof_back);
    tcase_add_loop_test(tests, an_idle_wait_is_proven_only_without_a_handler, 0, 5);
    tcase_add_test(tests, a_full_pipe_and_a_barrier_are_not_idle);
    tcase_add_test(tests, an_idle_wait_is_proven_only_if_no_relative_runs);
    tcase_add_test(tests, an_ancestor_with_a_handled_alarm_will_run_again);
    tcase_add_test(tests, an_exit_excuses_a_gone_owner_but_not_a_cycle);
    return run_cases("proof", tests);
}
