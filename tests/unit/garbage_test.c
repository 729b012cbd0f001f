/* The fuzz targets under seeded mutation, which needs no libFuzzer and repeats from run to run. */
#include "tests/fuzz/damage.h"
#include "tests/fuzz/targets.h"
#include "tests/unit/run_cases.h"
#include "tracee/proc.h"

#include <unistd.h>

static GRand *chance;

static unsigned below(size_t limit)
{
    return (unsigned)g_rand_int_range(chance, 0, (int)limit);
}

/* Half keep their length, as a shift makes nonsense of all that follows in a binary input. */
static GString *mutate(GBytes *seed, bool binary)
{
    static const char *const splinters[] = {
        "\n", "\t", " ", "-", ":", "\\", "\r\n", "*", "=", "'", "\xff", "99999999999999999999999"};
    GString *mutant =
        g_string_new_len(g_bytes_get_data(seed, NULL), (gssize)g_bytes_get_size(seed));
    const unsigned kinds = below(2) ? 1 : 4;
    for (unsigned edits = 1 + below(6); edits > 0 && mutant->len > 0; edits--) {
        const unsigned at = below(mutant->len);
        const unsigned kind = below(kinds);
        if (binary && below(2))
            damage_field((uint8_t *)mutant->str, mutant->len, chance);
        else if (kind == 0)
            mutant->str[at] = (char)below(256);
        else if (kind == 1)
            g_string_insert(mutant, at, splinters[below(G_N_ELEMENTS(splinters))]);
        else
            g_string_erase(mutant, at, kind == 2 ? 1 : below(mutant->len - at + 1));
    }
    return mutant;
}

START_TEST(mutants_get_sane_answers)
{
    const FuzzTarget *target = fuzz_targets[_i];
    g_autoptr(GPtrArray) seeds = fuzz_seeds(target);
    Outcomes met = 0;
    for (unsigned round = 0; round < target->rounds; round++) {
        g_autoptr(GString) mutant = mutate(seeds->pdata[round % seeds->len], target->binary);
        met |= fuzz_run(target, (const uint8_t *)mutant->str, mutant->len);
    }
    ck_assert_msg(!(target->expected & ~met), "%s never had the outcomes %#x", target->name,
                  target->expected & ~met);
}
END_TEST

START_TEST(the_undamaged_status_is_understood)
{
    g_autofree char *text = proc_read("self/status");
    ProcStatus status;
    proc_parse_status(text, &status);
    ck_assert_int_eq(status.process, getpid());
}
END_TEST

int main(void)
{
    chance = g_rand_new_with_seed(1);
    fuzz_prepare();
    TCase *tests = tcase_create("garbage");
    tcase_add_loop_test(tests, mutants_get_sane_answers, 0, FUZZ_TARGETS);
    tcase_add_test(tests, the_undamaged_status_is_understood);
    return run_cases("garbage", tests);
}
