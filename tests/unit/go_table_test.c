#include "symbolize/elf/module_private.h"
#include "symbolize/unwind/go_table.h"
#include "tests/unit/fixtures/stacks/parked.h"

#include <fcntl.h>

static Module *open_module(const char *path)
{
    const int fd = open(path, O_RDONLY);
    Module *module = module_from_file(fd, path);
    close(fd);
    return module;
}

static Module *build_program(void)
{
    shell("go build -o %s tests/e2e/programs/waits.go", in_scratch("waits"));
    return open_module(in_scratch("waits"));
}

static Place entry_of(Module *module, const char *name)
{
    Extent extent;
    ck_assert_msg(module_find_symbol(module, name, &extent), "%s", name);
    return (Place){module, extent.offset};
}

START_TEST(agrees_with_the_symbols)
{
    static const char *const names[] = {"main.main", "runtime.sysmon", "runtime.mcall"};
    Module *module = build_program();
    GoFunction function;
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        ck_assert(go_function_at(entry_of(module, names[i]), &function));
        ck_assert_str_eq(function.name, names[i]);
        ck_assert_uint_eq(function.frame_size, 0);
        ck_assert_int_eq(function.is_outermost, i == 2);
    }
    ck_assert(!go_function_at(entry_of(module, "main.guard"), &function));
    ck_assert(!go_function_at((Place){module, 0}, &function));
}
END_TEST

START_TEST(survives_a_damaged_table)
{
    enum { ROUNDS = 20, DAMAGED_BYTES = 4000, HEADER_BYTES = 72, STEP = 97 };
    Module *sound = build_program();
    Elf64_Shdr table, text;
    ck_assert(module_section(sound, SHT_PROGBITS, ".gopclntab", &table));
    ck_assert(module_section(sound, SHT_PROGBITS, ".text", &text));
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int found = 0;
    for (int round = 0; round < ROUNDS; round++) {
        g_autofree char *bytes = g_memdup2(sound->contents, sound->size);
        for (int i = 0; i < DAMAGED_BYTES; i++)
            bytes[table.sh_offset + g_rand_int(random) % (i ? table.sh_size : HEADER_BYTES)] =
                (char)g_rand_int(random);
        g_autofree char *name = g_strdup_printf("damaged%d", round);
        ck_assert(g_file_set_contents(in_scratch(name), bytes, (gssize)sound->size, NULL));
        Module *module = open_module(in_scratch(name));
        GoFunction function;
        for (uint64_t at = 0; at < text.sh_size; at += STEP) {
            if (!go_function_at((Place){module, text.sh_addr + at}, &function))
                continue;
            found++;
            ck_assert((const uint8_t *)strchr(function.name, '\0') <
                      module->contents + module->size);
        }
    }
    ck_assert_int_gt(found, 0);
}
END_TEST

int main(void)
{
    TCase *tests = tcase_create("go_table");
    tcase_add_test(tests, agrees_with_the_symbols);
    tcase_add_test(tests, survives_a_damaged_table);
    return run_in_scratch("go_table", tests);
}
