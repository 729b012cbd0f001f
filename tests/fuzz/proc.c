/* One text, read as each of status, syscall, maps and fdinfo, whose lock lines are /proc/locks'. */
#include "base/each.h"
#include "hangs/descriptors.h"
#include "tests/fuzz/targets.h"
#include "tracee/live.h"

#include <string.h>

enum { NAMED, BLOCKED, MAPPED, OTHER_END, LOCK_IN_THE_WAY, ALL_OUTCOMES };

static Outcomes as_status(const char *text)
{
    ProcStatus status;
    proc_parse_status(text, &status);
    g_assert_nonnull(memchr(status.name, '\0', sizeof status.name));
    return *status.name ? OUTCOME(NAMED) : 0;
}

static Outcomes as_syscall(const char *text)
{
    const ProcCall call = proc_parse_call(text);
    g_autofree char *words = wait_describe_call(0, &call);
    g_assert_true(call.state <= CALL_BLOCKED && *words);
    g_assert_true(call.state == CALL_BLOCKED ? call.number >= 0 : !wait_is_of_interest(&call));
    return call.state == CALL_BLOCKED ? OUTCOME(BLOCKED) : 0;
}

static Outcomes as_maps(const char *text)
{
    g_autoptr(GArray) mappings = g_array_new(false, false, sizeof(Mapping));
    live_parse_mappings(text, mappings);
    Address reached = NULL;
    EACH (const Mapping, mapping, mappings) {
        g_assert_true(reached <= mapping->start && mapping->start < mapping->end && mapping->path);
        reached = mapping->end;
    }
    return mappings->len > 0 ? OUTCOME(MAPPED) : 0;
}

static Outcomes as_fdinfo(const char *text)
{
    static const char *const varieties[] = {"POSIX", "OFD", "flock"};
    Outcomes outcomes = 0;
    if (fdinfo_reaches(text, false, false, &(Wait){.kind = OBJECT_PIPE, .mode = MODE_READ}))
        outcomes |= OUTCOME(OTHER_END);
    for (size_t i = 0; i < G_N_ELEMENTS(varieties); i++) {
        const Wait part = {OBJECT_FILE_LOCK, MODE_READ, .variety = varieties[i], .first = 5,
                           .last = 9};
        const Wait whole = {OBJECT_FILE_LOCK, MODE_WRITE, .variety = varieties[i],
                            .last = UINT64_MAX};
        if (!fdinfo_reaches(text, true, true, &part))
            continue;
        /* What stops its own holder from reading a part stops a stranger from writing it all. */
        g_assert_true(fdinfo_reaches(text, false, false, &whole));
        outcomes |= OUTCOME(LOCK_IN_THE_WAY);
    }
    return outcomes;
}

static Outcomes run(Input *input)
{
    const char *text = input_text(input);
    return as_status(text) | as_syscall(text) | as_maps(text) | as_fdinfo(text);
}

static void add_seeds(GPtrArray *seeds)
{
    g_autofree char *status = proc_read("self/status");
    g_ptr_array_add(seeds, g_bytes_new(status, strlen(status)));
    SEED_TEXT(seeds, "Name:\ta\\\\b\\nc\\\\\nState:\tS\nNSpid:\t70\t1\n");
    SEED_TEXT(seeds, "202 0x10 0x80 0x2 0x0 0x0 0x0 0x7ffc 0x7f00\n");
    SEED_TEXT(seeds, "lock:\t1: POSIX \xff ADVISORY WRITE 12 08:01:4 0 EOF\n");
    SEED_TEXT(seeds, "running\n");
    SEED_TEXT(seeds, "1000-2000 r-xp 00001000 08:01 456    /bin/a b (deleted)\n"
                     "2000-3000 rw-s 00000000 00:00 0 \n4000-5000 r-xp 00000000 00:00 0 [vdso]\n");
    SEED_TEXT(seeds,
              "pos:\t0\nflags:\t02100001\nlock:\t1: POSIX  ADVISORY  WRITE 12 08:01:4 0 EOF\n"
              "lock:\t2: FLOCK  ADVISORY  READ 12 08:01:4 0 EOF\n"
              "lock:\t3: OFDLCK ADVISORY  WRITE -1 08:01:4 3 7\n");
}

const FuzzTarget fuzz_proc = {
    .name = "proc",
    .run = run,
    .add_seeds = add_seeds,
    .expected = OUTCOME(ALL_OUTCOMES) - 1,
    .rounds = 20000,
};
