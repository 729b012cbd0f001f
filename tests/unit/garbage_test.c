/* Seeded garbage for what dlwatch parses itself. Each must give a sane answer, not just survive. */
#include "breakpoints/listener.h"
#include "report/report.h"
#include "run_cases.h"
#include "supervisor/options.h"
#include "tracee/live.h"
#include "waits/wait.h"

#include <check.h>
#include <glib/gstdio.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { ROUNDS = 20000, SEED = 1 };

static GRand *chance;

static unsigned below(unsigned limit)
{
    return (unsigned)g_rand_int_range(chance, 0, (int)limit);
}

static GString *mutate(const char *text)
{
    static const char *const splinters[] = {
        "\n", "\t", " ", "-", ":", "\\", "\r\n", "*", "=", "'", "\xff", "99999999999999999999999"};
    GString *mutant = g_string_new(text);
    for (unsigned edits = 1 + below(6); edits > 0 && mutant->len > 0; edits--) {
        const unsigned at = below(mutant->len);
        const unsigned kind = below(4);
        if (kind == 0)
            mutant->str[at] = (char)(1 + below(255));
        else if (kind == 1)
            g_string_insert(mutant, at, splinters[below(G_N_ELEMENTS(splinters))]);
        else
            g_string_erase(mutant, at, kind == 2 ? 1 : below(mutant->len - at + 1));
    }
    return mutant;
}

START_TEST(proc_text)
{
    g_autofree char *status_text = proc_read("self/status");
    g_autofree char *maps_text = proc_read("self/maps");
    ProcStatus status;
    proc_parse_status(status_text, &status);
    ck_assert_int_eq(status.process, getpid());
    for (int round = 0; round < ROUNDS / 10; round++) {
        g_autoptr(GString) bad_status = mutate(status_text);
        g_autoptr(GString) bad_maps = mutate(maps_text);
        g_autoptr(GString) bad_call = mutate("202 0x10 0x80 0x2 0x0 0x0 0x0 0x7ffc 0x7f00\n");
        g_autoptr(GArray) mappings = g_array_new(false, false, sizeof(Mapping));
        proc_parse_status(bad_status->str, &status);
        ck_assert_uint_lt(strlen(status.name), THREAD_NAME_SIZE);
        ck_assert_int_le(proc_parse_call(bad_call->str).state, CALL_BLOCKED);
        live_parse_mappings(bad_maps->str, mappings);
        for (guint i = 1; i < mappings->len; i++)
            ck_assert(g_array_index(mappings, Mapping, i - 1).end <=
                      g_array_index(mappings, Mapping, i).start);
    }
}
END_TEST

/* Small values, as only those get past the decoders' first checks. */
START_TEST(lock_objects)
{
    static const uint32_t values[] = {0, 0, 0, 1, 2, 3, 8, 0x10, 0x20, 0x80, 4242, 0x80000010, ~0U};
    static const int commands[] = {FUTEX_WAIT, FUTEX_WAIT_BITSET, FUTEX_LOCK_PI};
    static uint32_t memory[256];
    g_autoptr(Target) target = live_target_new(getpid());
    g_autoptr(Layout) layout = layout_new(target);
    unsigned kinds_met = 0;
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < G_N_ELEMENTS(memory); i++)
            memory[i] = values[below(G_N_ELEMENTS(values))];
        const Address word = below(50) ? (Address)&memory[below(200)] : address_of(below(8192));
        const ProcCall call = {CALL_BLOCKED,
                               SYS_futex,
                               {address_value(word),
                                (uint64_t)commands[below(3)] | below(2) * FUTEX_PRIVATE_FLAG,
                                memory[0]},
                               (Address)memory,
                               address_add((Address)(uintptr_t)getpid, 1)};
        const Wait wait = wait_decode(layout, getpid(), &call, &(MachineState){0});
        ck_assert(wait.kind != OBJECT_NONE && wait.owner >= 0);
        ck_assert_uint_le(wait.barrier.arrived, wait.barrier.capacity);
        kinds_met |= 1U << wait.kind;
    }
    ck_assert_int_ge(__builtin_popcount(kinds_met), 6);
}
END_TEST

static unsigned events_heard, complaints;

static bool hear_event(void *thread G_GNUC_UNUSED, const Event *event)
{
    events_heard++;
    if (event->type >= EVENT_TYPES || event->count > G_N_ELEMENTS(event->words))
        ck_abort_msg("a malformed event got through");
    return true;
}

static void hear_complaint(void *process G_GNUC_UNUSED, const char *what G_GNUC_UNUSED)
{
    complaints++;
}

START_TEST(recorder_ring)
{
    g_autoptr(Target) target = live_target_new(getpid());
    g_autoptr(Layout) layout = layout_new(target);
    listener_set(&(Listener){.event = hear_event, .blind = hear_complaint});
    Recording *recording =
        recording_new(&(Injector){.layout = layout}, &(Foothold){0}, &(Roots){0}, NULL);
    Track *track = track_new(recording, 4096, 1, NULL);
    ThreadState *state = track_state(track);
    uint64_t *ring = arena_at(recording->arena, track->ring);
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < track->ring.size / sizeof *ring; i++)
            ring[i] = below(8) ? below(EVENT_TYPES + 2) | below(6) << 8
                               : (uint64_t)g_rand_int(chance) << below(33);
        state->head += below(20) ? below(300) : g_rand_int(chance);
        state->top = (Hold *)(uintptr_t)g_rand_int(chance);
        listener_drain(recording->arena);
        size_t count;
        track_holds(track, &count);
        ck_assert(track->tail == state->head && count < track->holds.size / sizeof(Hold));
    }
    ck_assert(events_heard > 0 && complaints > 0);
    recording_free(recording);
}
END_TEST

START_TEST(option_lines)
{
    unsigned accepted = 0;
    for (int round = 0; round < ROUNDS / 10; round++) {
        g_autoptr(GString) line =
            mutate("--timeout=1.5s --stall 500ms --cycles=all --error-exitcode 3");
        char *argv[] = {(char *)"dlwatch", (char *)"true", NULL};
        Options options;
        g_setenv("DLWATCH_OPTIONS", line->str, true);
        g_autoptr(Error) error = options_parse(2, argv, &options);
        accepted += !error;
        ck_assert(error ? *error->cause != '\0' : options.timeout_us >= 0 && options.stall_us >= 0);
    }
    ck_assert_uint_gt(accepted, 0);
}
END_TEST

START_TEST(suppression_files)
{
    g_autofree char *path = NULL;
    close(g_file_open_tmp(NULL, &path, NULL));
    for (int round = 0; round < ROUNDS / 20; round++) {
        g_autoptr(GString) text = mutate("# known\ndeadlock:^take_*$\nrace:total\nthread:x\n");
        Report *report;
        ck_assert(
            g_file_set_contents_full(path, text->str, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
        g_autoptr(Error) error = report_open(
            &(ReportOptions){.suppression_paths = (const char *[]){path, NULL}}, &report);
        ck_assert(error ? strstr(error->cause, path) != NULL : report_close(report) == NULL);
    }
    g_unlink(path);
}
END_TEST

int main(void)
{
    chance = g_rand_new_with_seed(SEED);
    TCase *tests = tcase_create("garbage");
    tcase_add_test(tests, proc_text);
    tcase_add_test(tests, lock_objects);
    tcase_add_test(tests, recorder_ring);
    tcase_add_test(tests, option_lines);
    tcase_add_test(tests, suppression_files);
    return run_cases("garbage", tests);
}
