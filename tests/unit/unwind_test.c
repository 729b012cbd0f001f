#include "symbolize/unwind/steps.h"
#include "tests/unit/fixtures/stacks/parked.h"
#include "tracee/core/core.h"

static const char *const compilers[] = {
    "gcc -g -O0",
    "gcc -g -O2 -no-pie",
    "gcc -g -O2 -static",
    "gcc -g -O0 -static-pie",
    "gcc -g -O2 -fno-asynchronous-unwind-tables",
    "gcc -g -O0 -fno-asynchronous-unwind-tables",
    "gcc -g -O2 -fcf-protection -fstack-protector-all -fno-plt",
    "clang -g -O2 -fuse-ld=lld",
    "clang -g -O0",
    "musl-gcc -g -O0",
    "musl-gcc -g -O2 -static",
};

static const struct {
    const char *command, *chain;
} shapes[] = {
    {"exec ./parked", PLAIN_CHAIN},
    {"exec ./parked alloca", "take_gate inner growing main"},
    {"exec ./parked signal", "take_gate inner outer on_signal interrupted main"},
    {"exec ./parked generated", "take_gate inner outer through_generated_code main"},
    {"exec ./parked zombie", "take_gate inner outer worker"},
};

static void expect_chain(const Parked *parked, const char *chain)
{
    ck_assert_str_eq(own_functions(parked_stack(parked)), chain);
    ck_assert_str_eq(own_functions(stack_from(parked->layout, stopped_registers(parked))), chain);
}

START_TEST(finds_every_caller_and_no_other)
{
    shell("%s -pthread " PARKED ".c -o %s", compilers[_i], in_scratch("parked"));
    for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++) {
        Parked parked = park(shapes[i].command);
        expect_chain(&parked, shapes[i].chain);
        unpark(&parked);
    }
}
END_TEST

START_TEST(recovers_frame_addresses_from_sp_and_pc)
{
    Parked parked = build_and_park("gcc -O0", PARKED ".c", "");
    const Registers some = sleeping_registers(&parked), all = stopped_registers(&parked);
    g_autoptr(GArray) deduced = unwind(parked.layout, &some, UNWIND_DEPTH);
    g_autoptr(GArray) known = unwind(parked.layout, &all, UNWIND_DEPTH);
    ck_assert_uint_eq(deduced->len, known->len);
    EACH (const LiveFrame, frame, deduced) {
        ck_assert(!frame->scanned);
        ck_assert_ptr_eq(frame->cfa, g_array_index(known, LiveFrame, frame_index).cfa);
    }
    g_autoptr(GArray) two = unwind(parked.layout, &some, 2);
    ck_assert_uint_eq(two->len, 2);
    unpark(&parked);
}
END_TEST

START_TEST(libunwind_libdw_and_step_rules_agree)
{
    Parked parked = build_and_park(_i ? "gcc -O2" : "gcc -O0", PARKED ".c", "");
    const Registers registers = stopped_registers(&parked);
    g_autoptr(GArray) frames = unwind(parked.layout, &registers, UNWIND_DEPTH);
    static Unwinder unwinder;
    unwinder.layout = parked.layout;
    page_cache_init(&unwinder.memory, layout_target(parked.layout));
    ck_assert_uint_ge(frames->len, 6);
    EACH (const LiveFrame, frame, frames) {
        const Place place = frame->place;
        StepRule rule;
        ck_assert_int_eq(module_step_rule(place.module, place.offset, &rule),
                         frame_index + 1 < frames->len);
        if (frame_index + 1 == frames->len)
            break;
        Registers first, second;
        ck_assert(step_by_libunwind(&unwinder, frame, &first));
        ck_assert(
            step_by_row(&unwinder, frame, unwind_row_at(place.module, place.offset), &second));
        ck_assert_uint_eq(first.known, second.known);
        for (DwarfRegister which = 0; which < DWARF_REGISTERS; which++)
            ck_assert(!registers_know(&first, which) || first.value[which] == second.value[which]);
        const DwarfRegister base = rule.from_frame_pointer ? DWARF_FP : DWARF_SP;
        ck_assert_uint_eq(frame->registers.value[base] + rule.cfa_offset, first.value[DWARF_SP]);
    }
    unpark(&parked);
}
END_TEST

START_TEST(reads_an_upgraded_program)
{
    Parked parked = build_and_park("gcc -g -O2", PARKED ".c", "");
    shell("cd %s && rm parked && cp /bin/true parked", scratch);
    expect_chain(&parked, PLAIN_CHAIN);
    unpark(&parked);
}
END_TEST

static int refuse_to_open(Target *target G_GNUC_UNUSED, const Mapping *mapping G_GNUC_UNUSED)
{
    return -1;
}

START_TEST(copies_modules_that_cannot_be_opened)
{
    Parked parked = build_and_park("gcc -O2 -rdynamic", PARKED ".c", "");
    Target *target = layout_target(parked.layout);
    TargetOps ops = *target->ops;
    ops.open_file = refuse_to_open;
    target->ops = &ops;
    const StackId stack = parked_stack(&parked);
    ck_assert_str_eq(own_functions(stack), "? ? main");
    ck_assert_str_eq(stack_trace(stack)->frames[1].function, "pthread_mutex_lock");
    unpark(&parked);
}
END_TEST

START_TEST(unwinds_a_core)
{
    Parked parked = build_and_park(_i ? "gcc -g -O2 -static" : "gcc -g", PARKED ".c", "signal");
    shell("cd %s && gcore -o dump %d >log 2>&1 && mv dump.* dump", scratch, parked.pid);
    unpark(&parked);
    Core core;
    ck_assert_ptr_null(core_open(in_scratch("dump"), NULL, &core));
    g_autoptr(Layout) layout = layout_new(core.target);
    const MachineState *machine = &g_array_index(core.threads, CoreThread, 0).machine;
    ck_assert_str_eq(own_functions(stack_from(layout, registers_from_machine(machine))),
                     shapes[2].chain);
    core_close(&core);
}
END_TEST

START_TEST(survives_corrupt_stacks)
{
    enum { WORDS = 96, ROUNDS = 500 };
    Parked parked = build_and_park(_i ? "musl-gcc" : "gcc", PARKED ".c", "signal");
    const Registers real = stopped_registers(&parked);
    Target *target = layout_target(parked.layout);
    uint64_t original[WORDS], words[WORDS];
    ck_assert(target_read(target, address_of(real.value[DWARF_SP]), original, sizeof original));
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < WORDS; i++) {
            const uint64_t choices[] = {original[g_rand_int(random) % WORDS], original[i],
                                        real.value[DWARF_PC] + g_rand_int(random) % 50000,
                                        real.value[DWARF_SP] + i * 8, -(uint64_t)i};
            words[i] = choices[g_rand_int(random) % G_N_ELEMENTS(choices)];
        }
        ck_assert(live_write(target, address_of(real.value[DWARF_SP]), words, sizeof words));
        Registers registers = real;
        registers.value[g_rand_int(random) % DWARF_REGISTERS] = words[0];
        g_autoptr(GArray) frames = unwind(parked.layout, &registers, UNWIND_DEPTH);
        ck_assert_uint_le(frames->len, UNWIND_DEPTH);
        EACH (const LiveFrame, frame, frames)
            ck_assert_ptr_nonnull(frame->place.module);
    }
    unpark(&parked);
}
END_TEST

int main(void)
{
    g_unsetenv("DEBUGINFOD_URLS");
    TCase *tests = tcase_create("unwind");
    tcase_add_loop_test(tests, finds_every_caller_and_no_other, 0, G_N_ELEMENTS(compilers));
    tcase_add_test(tests, recovers_frame_addresses_from_sp_and_pc);
    tcase_add_loop_test(tests, libunwind_libdw_and_step_rules_agree, 0, 2);
    tcase_add_test(tests, reads_an_upgraded_program);
    tcase_add_test(tests, copies_modules_that_cannot_be_opened);
    tcase_add_loop_test(tests, unwinds_a_core, 0, 2);
    tcase_add_loop_test(tests, survives_corrupt_stacks, 0, 2);
    return run_in_scratch("unwind", tests);
}
