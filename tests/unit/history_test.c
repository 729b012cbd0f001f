/* Checks that history stays bounded while forks and shared files come and go. */
#include "history/history.h"
#include "tests/unit/run_cases.h"
#include "tracee/live.h"

#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096, FILES = 2500, MOST_FILES_KEPT = 1100, GENERATIONS = 10000 };

static History *history;
static Target *target;
static Layout *layout;
static size_t cycles;
static uint64_t sequence;

static bool count_cycle(const Cycle *cycle G_GNUC_UNUSED, void *context G_GNUC_UNUSED)
{
    cycles++;
    return true;
}

static void release_space(AddressSpace *space)
{
    g_rc_box_release(space);
}

static void set_up(void)
{
    history = history_new(&(HistorySettings){CYCLES_ALL, .release_space = release_space});
    history_listen_for_cycles(history, count_cycle, NULL);
    target = live_target_new(getpid());
    layout = layout_new(target);
    cycles = 0;
}

static void tear_down(void)
{
    history_free(history);
    layout_free(layout);
    target_free(target);
}

/* `thread` is NULL for a new program. */
static ThreadHistory *start_process(ThreadHistory *thread)
{
    thread = thread ? thread : history_start_thread(history, NULL);
    AddressSpace *owner = g_rc_box_alloc0(1);
    history_record_thread(thread, history_start_space(history, owner, layout, thread),
                          address_of(1), 1);
    release_space(owner);
    return thread;
}

static void end_process(ThreadHistory *thread)
{
    SpaceHistory *space = thread->space;
    history_end_thread(thread, NULL);
    history_end_space(space);
}

static char *map_file(void)
{
    char *file = mmap(NULL, PAGE, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(file != MAP_FAILED, "mmap");
    target_refresh_mappings(target);
    return file;
}

static void take(ThreadHistory *thread, size_t depth, const char *lock)
{
    Event event = {.type = depth ? EVENT_REQUEST : EVENT_HOLD, .sequence = ++sequence};
    event.object = (Hold){(Address)lock, .kind = OBJECT_MUTEX, .untagged = true, .shared = true};
    event.depth = depth;
    history_apply(thread, &event);
}

static void nest(ThreadHistory *thread, const char *outer, const char *inner)
{
    take(thread, 0, outer);
    take(thread, 1, inner);
}

static void use_passing_file(ThreadHistory *thread)
{
    char *file = map_file();
    nest(thread, file, file + 64);
    munmap(file, PAGE);
}

START_TEST(files_of_ended_processes_are_forgotten)
{
    const char *lasting = map_file();
    for (int i = 0; i < FILES; i++) {
        ThreadHistory *thread = start_process(NULL);
        use_passing_file(thread);
        if (i == FILES - 100)
            nest(thread, lasting, lasting + 64);
        if (i == FILES - 1)
            nest(thread, lasting + 64, lasting);
        end_process(thread);
    }
    ck_assert_uint_le(history_order_summary(history).locks, 2UL * MOST_FILES_KEPT);
    ck_assert_uint_eq(cycles, 1);
}
END_TEST

START_TEST(unmapped_files_are_forgotten_and_mapped_ones_kept)
{
    const char *lasting = map_file();
    ThreadHistory *thread = start_process(NULL);
    nest(thread, lasting, lasting + 64);
    for (int i = 0; i < FILES; i++)
        use_passing_file(thread);
    ck_assert_uint_le(history_order_summary(history).locks, 2UL * MOST_FILES_KEPT);
    nest(thread, lasting + 64, lasting);
    ck_assert_uint_eq(cycles, 1);
    end_process(thread);
}
END_TEST

START_TEST(a_hold_outlasts_its_mapping)
{
    ThreadHistory *thread = start_process(NULL);
    char *held = map_file();
    take(thread, 0, held);
    munmap(held, PAGE);
    for (int i = 0; i < FILES; i++) {
        char *file = map_file();
        take(thread, 1, file);
        REQUIRE(history_order_summary(history).chains >= 2, "the order under it is not kept");
        munmap(file, PAGE);
    }
    ck_assert_uint_le(history_order_summary(history).locks, MOST_FILES_KEPT);
    end_process(thread);
}
END_TEST

START_TEST(a_line_of_forks_keeps_only_the_threads_in_use)
{
    ThreadHistory *thread = start_process(NULL);
    ThreadIdentity *first = identity_ref(thread->identity);
    for (int i = 0; i < GENERATIONS; i++) {
        ThreadHistory *child = history_spawn(thread, &(Event){EVENT_FORK, .sequence = ++sequence});
        end_process(thread);
        thread = start_process(child);
    }
    size_t length = 0;
    const ThreadIdentity *oldest = thread->identity;
    for (; oldest->continues; oldest = oldest->continues)
        length++;
    ck_assert_uint_le(length, 2);
    ck_assert_ptr_eq(oldest, first);
    identity_unref(first);
    end_process(thread);
}
END_TEST

int main(void)
{
    TCase *tests = tcase_create("history");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, files_of_ended_processes_are_forgotten);
    tcase_add_test(tests, unmapped_files_are_forgotten_and_mapped_ones_kept);
    tcase_add_test(tests, a_hold_outlasts_its_mapping);
    tcase_add_test(tests, a_line_of_forks_keeps_only_the_threads_in_use);
    return run_cases("history", tests);
}
