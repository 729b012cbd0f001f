#include "tests/unit/fixtures/names/fixture.h"
#include "tracee/core/core.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

enum { DATA, CONSTANT, SHARED, CODE, PRINTED };
enum { DUMPERS = 2 };

static const char *dumps[DUMPERS] = {"gcore", "kernel"};
static Address printed[PRINTED];
static pid_t dumped_pid;

/* Elsewhere the kernel would hand the dump to the machine's crash collector. */
static bool kernel_dumps_here(void)
{
    g_autofree char *pattern = proc_read("sys/kernel/core_pattern");
    struct rlimit limit;
    getrlimit(RLIMIT_CORE, &limit);
    return g_strcmp0(pattern, "core\n") == 0 && limit.rlim_max == RLIM_INFINITY;
}

static void make_dumps(void)
{
    shell("gcc -pthread -Wl,--build-id " FIXTURES "dumped.c -o %s", in_scratch("dumped"));
    shell("gcc -pthread -Wl,--build-id -DTEXT='\"CONSTANT\"' " FIXTURES "dumped.c -o %s",
          in_scratch("other"));
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
    dumped_pid = start_fixture("dumped", lines);
    ck_assert_uint_eq(lines->len, PRINTED);
    EACH_POINTER (char, line, lines)
        printed[line_index] = address_of(strtoull(line, NULL, 16));
    shell("cd %s && cp dumped copy && gcore -o gcore %d >log 2>&1 && mv gcore.* gcore", scratch,
          dumped_pid);
    wait_until_asleep(dumped_pid);
    end_fixture(dumped_pid, kernel_dumps_here() ? SIGABRT : SIGKILL);
    if (kernel_dumps_here())
        shell("cd %s && mv core* kernel", scratch);
}

static void restore_program(void)
{
    shell("cd %s && cp copy dumped", scratch);
}

static Core open_dump(int which, const char *program)
{
    Core core;
    const Error *error = core_open(in_scratch(dumps[which]), program, &core);
    ck_assert_msg(!error, "%s", error ? error->cause : "");
    return core;
}

static void expect_text(const Core *core, int which, const char *expected)
{
    char text[16] = "";
    ck_assert(target_read(core->target, printed[which], text, strlen(expected)));
    ck_assert_str_eq(text, expected);
}

static void expect_refusal(const char *path, const char *program, const char *words)
{
    Core core;
    g_autoptr(Error) error = core_open(path, program, &core);
    ck_assert_msg(error, "accepted, though it %s", words);
    ck_assert_msg(strstr(error->cause, words), "%s", error->cause);
    ck_assert_ptr_nonnull(error->remedy);
}

START_TEST(reads_threads_and_memory)
{
    Core core = open_dump(_i, NULL);
    ck_assert_int_eq(core.target->pid, dumped_pid);
    ck_assert_str_eq(core.name, "dumped");
    ck_assert_uint_eq(core.threads->len, 2);
    ck_assert_uint_eq(core.missing_files->len, 0);
    EACH (CoreThread, thread, core.threads) {
        const int call = machine_syscall_number(&thread->machine);
        ck_assert(call == SYS_pause || call == SYS_ppoll);
        ck_assert(target_mapping_at(core.target, machine_pc(&thread->machine))->executable);
    }
    expect_text(&core, DATA, "written");
    expect_text(&core, CONSTANT, "constant");
    expect_text(&core, SHARED, "shared");
    ck_assert_uint_eq(target_read_some(core.target, address_of(8), &(char){0}, 1), 0);
    core_close(&core);
}
END_TEST

START_TEST(describes_mappings)
{
    Core core = open_dump(_i, NULL);
    for (int i = 0; i < PRINTED; i++) {
        const Mapping *mapping = target_mapping_at(core.target, printed[i]);
        ck_assert(mapping->readable);
        ck_assert_int_eq(mapping->executable, i == CODE);
        ck_assert_int_eq(mapping->writable, i == DATA || i == SHARED);
        ck_assert_int_eq(mapping->shared, i == SHARED);
    }
    const Address vdso = address_of(target_auxv(core.target, AT_SYSINFO_EHDR));
    ck_assert_str_eq(target_mapping_at(core.target, vdso)->path, "[vdso]");
    core_close(&core);
}
END_TEST

START_TEST(does_not_trust_a_rebuilt_file)
{
    shell("cd %s && cp other dumped", scratch);
    Core core = open_dump(_i, NULL);
    ck_assert_uint_eq(core.missing_files->len, 1);
    ck_assert(g_str_has_suffix(core.missing_files->pdata[0], "/dumped"));
    ck_assert_int_eq(target_open_file(core.target, target_mapping_at(core.target, printed[CODE])),
                     -1);
    ck_assert_uint_eq(target_read_u32(core.target, printed[CONSTANT]), 0);
    core_close(&core);

    core = open_dump(_i, in_scratch("copy"));
    ck_assert_uint_eq(core.missing_files->len, 0);
    ck_assert(g_str_has_suffix(target_mapping_at(core.target, printed[CODE])->path, "/copy"));
    expect_text(&core, CONSTANT, "constant");
    core_close(&core);
}
END_TEST

static void patch_byte(const char *path, off_t position, uint8_t value)
{
    const int fd = open(path, O_WRONLY);
    ck_assert_int_eq(pwrite(fd, &value, 1, position), 1);
    close(fd);
}

START_TEST(refuses_bad_input)
{
    const char *dump = in_scratch(dumps[_i]), *bad = in_scratch("bad");
    expect_refusal(dump, in_scratch("other"), "does not match");
    expect_refusal(dump, FIXTURES "dumped.c", "does not match");
    expect_refusal(dump, in_scratch("absent"), "cannot open");
    expect_refusal(in_scratch("absent"), NULL, "cannot open");
    expect_refusal(scratch, NULL, "is a directory");
    expect_refusal(in_scratch("copy"), NULL, "is a program");
    expect_refusal(FIXTURES "dumped.c", NULL, "is not a core");
    static const int sizes[] = {0, 20, 200, 5000, 100000};
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        shell("head -c %d %s >%s", sizes[i], dump, bad);
        expect_refusal(bad, NULL, sizes[i] ? "is truncated" : "is empty");
    }
    shell("gzip -1 <%s >%s", dump, bad);
    expect_refusal(bad, NULL, "is compressed");
    shell("cp %s %s", dump, bad);
    patch_byte(bad, offsetof(Elf64_Ehdr, e_machine), EM_RISCV);
    expect_refusal(bad, NULL, "another architecture");
    patch_byte(bad, EI_CLASS, ELFCLASS32);
    expect_refusal(bad, NULL, "32-bit");
}
END_TEST

static bool opens_consistently(const char *path, const char *program)
{
    Core core;
    g_autoptr(Error) error = core_open(path, program, &core);
    if (error)
        return false;
    Address reached = NULL;
    bool ordered = true;
    EACH (Mapping, mapping, target_mappings(core.target)) {
        char bytes[64];
        ordered &= mapping->start >= reached && mapping->end > mapping->start;
        reached = mapping->end;
        target_read_some(core.target, address_add(reached, -32), bytes, sizeof bytes);
    }
    ck_assert(ordered);
    core_close(&core);
    return true;
}

START_TEST(survives_damage)
{
    enum { ROUNDS = 3000, CHANGES = 4 };
    const char *bad = in_scratch("bad");
    g_autofree char *bytes = NULL;
    size_t size;
    ck_assert(g_file_get_contents(in_scratch(dumps[_i]), &bytes, &size, NULL));
    ck_assert(g_file_set_contents(bad, bytes, (gssize)size, NULL));
    const Elf64_Phdr *headers = (const Elf64_Phdr *)(bytes + ((Elf64_Ehdr *)bytes)->e_phoff);
    /* The core's headers, its notes, and the program's headers. */
    const uint64_t regions[][2] = {
        {0, 1600}, {headers[0].p_offset, headers[0].p_filesz}, {headers[1].p_offset, 1000}};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int accepted = 0;
    for (int round = 0; round < ROUNDS; round++) {
        const uint64_t *region = regions[round % 3];
        off_t changed[CHANGES];
        for (int i = 0; i < CHANGES; i++) {
            changed[i] = (off_t)(region[0] + g_rand_int(random) % region[1]);
            patch_byte(bad, changed[i], (uint8_t)g_rand_int(random));
        }
        accepted += opens_consistently(bad, round % 2 ? in_scratch("copy") : NULL);
        for (int i = 0; i < CHANGES; i++)
            patch_byte(bad, changed[i], (uint8_t)bytes[changed[i]]);
    }
    ck_assert(accepted > 0 && accepted < ROUNDS);
}
END_TEST

int main(void)
{
    const int dumpers = kernel_dumps_here() ? DUMPERS : 1;
    if (dumpers < DUMPERS)
        puts("core: the kernel writes no core files here, so only gcore's are tested");
    TCase *tests = tcase_create("core");
    tcase_add_unchecked_fixture(tests, make_dumps, NULL);
    tcase_add_checked_fixture(tests, restore_program, NULL);
    tcase_add_loop_test(tests, reads_threads_and_memory, 0, dumpers);
    tcase_add_loop_test(tests, describes_mappings, 0, dumpers);
    tcase_add_loop_test(tests, does_not_trust_a_rebuilt_file, 0, dumpers);
    tcase_add_loop_test(tests, refuses_bad_input, 0, dumpers);
    tcase_add_loop_test(tests, survives_damage, 0, dumpers);
    return run_in_scratch("core", tests);
}
