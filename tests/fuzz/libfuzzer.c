/* libFuzzer's entry points. FUZZ_TARGET names the target, and FUZZ_SEEDS a folder for its seeds. */
#include "base/each.h"
#include "tests/fuzz/damage.h"
#include "tests/fuzz/targets.h"

#include <stdlib.h>

int LLVMFuzzerInitialize(int *count, char ***words);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t room);

static const FuzzTarget *chosen;

static void write_seeds(const char *folder)
{
    g_autoptr(GPtrArray) seeds = fuzz_seeds(chosen);
    EACH_POINTER (GBytes, seed, seeds) {
        g_autofree char *path = g_strdup_printf("%s/seed-%u", folder, seed_index);
        g_assert_true(g_file_set_contents_full(path, g_bytes_get_data(seed, NULL),
                                               (gssize)g_bytes_get_size(seed),
                                               G_FILE_SET_CONTENTS_NONE, 0666, NULL));
    }
}

int LLVMFuzzerInitialize(int *count G_GNUC_UNUSED, char ***words G_GNUC_UNUSED)
{
    for (size_t i = 0; i < FUZZ_TARGETS; i++)
        if (g_strcmp0(fuzz_targets[i]->name, g_getenv("FUZZ_TARGET")) == 0)
            chosen = fuzz_targets[i];
    if (!chosen) {
        g_printerr("set FUZZ_TARGET to one of:\n");
        for (size_t i = 0; i < FUZZ_TARGETS; i++)
            g_printerr("  %s\n", fuzz_targets[i]->name);
        exit(EXIT_FAILURE);
    }
    fuzz_prepare();
    if (g_getenv("FUZZ_SEEDS"))
        write_seeds(g_getenv("FUZZ_SEEDS"));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    fuzz_run(chosen, bytes, size);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed)
{
    static GRand *chance;
    chance = chance ? chance : g_rand_new_with_seed(seed);
    if (!chosen->binary || size == 0 || size > room || g_rand_int_range(chance, 0, 3) == 0)
        return LLVMFuzzerMutate(bytes, size, room);
    damage_field(bytes, size, chance);
    return size;
}
