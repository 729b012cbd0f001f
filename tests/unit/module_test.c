#include "symbolize/elf/module_private.h"
#include "tests/unit/fixtures/stacks/parked.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/auxv.h>

static const char *const linkers[] = {
    "gcc",
    "gcc -no-pie",
    "gcc -static",
    "gcc -static-pie",
    "gcc -fuse-ld=gold",
    "gcc -fuse-ld=lld",
    "gcc -fuse-ld=mold",
    "gcc -Wl,-z,max-page-size=0x200000,-z,noseparate-code",
};

static Module *open_module(const char *path)
{
    const int fd = open(path, O_RDONLY);
    Module *module = module_from_file(fd, path);
    close(fd);
    return module;
}

static Extent expect_symbol(Layout *layout, Module *module, const char *name)
{
    Extent extent;
    ck_assert_msg(module_find_symbol(module, name, &extent), "%s", name);
    const Place last = {module, extent.offset + extent.size - 1};
    const Place found = layout_locate(layout, layout_address(layout, last));
    ck_assert(found.module == module && found.offset == last.offset);
    ck_assert_pstr_eq(module_symbol_at(module, last.offset, NULL), name);
    ck_assert_pstr_ne(module_symbol_at(module, last.offset + 1, NULL), name);
    return extent;
}

START_TEST(locates_code_data_and_bss)
{
    Parked parked = build_and_park(linkers[_i], PARKED ".c", "");
    Module *program = layout_program(parked.layout);
    ck_assert(module_is_native(program) && module_has_symbol_table(program));
    expect_symbol(parked.layout, program, "big_bss");
    const Extent gate = expect_symbol(parked.layout, program, "gate");
    const Extent inner = expect_symbol(parked.layout, program, "inner");
    ck_assert_uint_eq(address_value(layout_address(parked.layout, (Place){program, gate.offset})),
                      proc_call(parked.tid).arguments[0]);
    ck_assert(!module_is_library_code(program, inner.offset));
    ck_assert(module_is_library_code(program, program->entry));
    ck_assert_int_ne(module_imports(program, "pthread_mutex_lock"),
                     module_find_symbol(program, "pthread_mutex_lock", NULL));
    ck_assert_ptr_null(layout_locate(parked.layout, proc_call(parked.tid).sp).module);

    const Extent slack = module_code_slack(program);
    const Address at = layout_address(parked.layout, (Place){program, slack.offset});
    ck_assert(slack.size == 0 || (target_mapping_at(layout_target(parked.layout), at)->executable &&
                                  (slack.offset + slack.size) % PAGE_BYTES == 0));

    shell("cd %s && strip parked -o stripped%d", scratch, _i);
    g_autofree char *name = g_strdup_printf("stripped%d", _i);
    Module *stripped = open_module(in_scratch(name));
    Extent function;
    ck_assert(!module_has_symbol_table(stripped));
    ck_assert(module_function_at(stripped, inner.offset + 1, &function));
    ck_assert(function.offset == inner.offset && function.size == inner.size);
    ck_assert(!module_function_at(program, gate.offset, &function));
    unpark(&parked);
}
END_TEST

START_TEST(agrees_with_the_loader)
{
    g_autoptr(Target) self = live_target_new(getpid());
    g_autoptr(Layout) layout = layout_new(self);
    static const char *const names[] = {"pthread_mutex_lock", "pthread_cond_wait", "sem_wait"};
    void *libc = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        const Place place = layout_locate(layout, dlvsym(libc, names[i], "GLIBC_2.2.5"));
        Extent extent;
        ck_assert(module_find_symbol(place.module, names[i], &extent));
        ck_assert_ptr_eq(layout_address(layout, (Place){place.module, extent.offset}),
                         dlsym(libc, names[i]));
        ck_assert_str_eq(module_symbol_at(place.module, extent.offset, NULL), names[i]);
        ck_assert(module_is_library_code(place.module, extent.offset));
    }
    Module *vdso = layout_locate(layout, address_of(getauxval(AT_SYSINFO_EHDR))).module;
    expect_symbol(layout, vdso, "clock_gettime");
}
END_TEST

START_TEST(follows_dlopen_and_dlclose)
{
    shell(
        "echo 'int plugin(void) { return 1; }' | gcc -x c - -shared -s -Wl,--hash-style=sysv -o %s",
        in_scratch("plugin.so"));
    g_autoptr(Target) self = live_target_new(getpid());
    g_autoptr(Layout) layout = layout_new(self);
    const guint before = layout_files(layout)->len;
    void *library = dlopen(in_scratch("plugin.so"), RTLD_NOW);
    ck_assert(!layout_refresh(layout));
    ck_assert_uint_eq(layout_files(layout)->len, before + 1);
    const Place place = layout_locate(layout, dlsym(library, "plugin"));
    ck_assert_uint_eq(expect_symbol(layout, place.module, "plugin").offset, place.offset);
    ck_assert_ptr_eq(open_module(module_path(place.module)), place.module);
    dlclose(library);
    ck_assert(layout_refresh(layout));
    ck_assert_ptr_null(layout_address(layout, place));
    ck_assert_str_eq(own_functions(stack_intern(&place, 1)), "plugin");
}
END_TEST

START_TEST(tells_go_programs_by_either_section)
{
    static const char *const sections[] = {".go.buildinfo,\"aw\"", ".note.go.buildid,\"a\",@note",
                                           ".other,\"aw\""};
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++) {
        g_autofree char *name = g_strdup_printf("go%zu.so", i);
        shell("echo '.section %s; .long 0, 0, 0' | gcc -x assembler - -shared -s -Wa,--noexecstack "
              "-o %s",
              sections[i], in_scratch(name));
        ck_assert_int_eq(module_is_go(open_module(in_scratch(name))), i < 2);
    }
}
END_TEST

START_TEST(survives_damaged_files)
{
    enum { ROUNDS = 300, DAMAGED_BYTES = 40 };
    shell("gcc -g -O2 -pthread " PARKED ".c -o %s", in_scratch("sound"));
    const Module *sound = open_module(in_scratch("sound"));
    Extent inner;
    ck_assert(module_find_symbol((Module *)sound, "inner", &inner));
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int opened = 0;
    for (int round = 0; round < ROUNDS; round++) {
        g_autofree char *bytes = g_memdup2(sound->contents, sound->size);
        for (int i = 0; i < DAMAGED_BYTES; i++)
            bytes[g_rand_int(random) % (i % 8 ? sound->size : 2048)] = (char)g_rand_int(random);
        const size_t size = round % 10 ? sound->size : g_rand_int(random) % sound->size;
        ck_assert(g_file_set_contents_full(
            in_scratch("damaged"), bytes, (gssize)size,
            G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_ONLY_EXISTING, 0600, NULL));
        const Place place = {open_module(in_scratch("damaged")), inner.offset + inner.size / 2};
        unlink(in_scratch("damaged"));
        if (!place.module)
            continue;
        opened++;
        Extent extent;
        StepRule rule;
        ck_assert(!module_find_symbol(place.module, "absent", &extent));
        ck_assert(!module_imports(place.module, "absent"));
        if (module_function_at(place.module, place.offset, &extent))
            ck_assert_uint_lt(place.offset - extent.offset, extent.size);
        module_step_rule(place.module, place.offset, &rule);
        ck_assert_uint_ge(stack_trace(stack_intern(&place, 1))->count, 1);
    }
    ck_assert_int_gt(opened, ROUNDS / 2);
}
END_TEST

int main(void)
{
    g_unsetenv("DEBUGINFOD_URLS");
    TCase *tests = tcase_create("module");
    tcase_add_loop_test(tests, locates_code_data_and_bss, 0, G_N_ELEMENTS(linkers));
    tcase_add_test(tests, agrees_with_the_loader);
    tcase_add_test(tests, follows_dlopen_and_dlclose);
    tcase_add_test(tests, tells_go_programs_by_either_section);
    tcase_add_test(tests, survives_damaged_files);
    return run_in_scratch("module", tests);
}
