/* Patches and interprets small functions in this process, and compares that with running them. */
#include "arch/code_reader.h"
#include "arch/interpreter.h"
#include "arch/patch_code.h"
#include "tests/unit/run_cases.h"

#include <glib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

enum { AREA = 4 << 20, MOVED_AT = 3 << 20, ARGUMENTS = 5, GUARDED = 0x10, HAS_BTI = 1 << 17 };

typedef uint64_t Sum(uint64_t);

/* Each is a Sum for arguments from 1 up. The assembler keeps the spans that a trap and a jump move,
 * and the size, in front of it. */
#define SAMPLES(X)                                                                                 \
    X(plain, 4, 4, "add x0, x0, #1; ret")                                                          \
    X(one_instruction, 4, 4, "ret")                                                                \
    X(landing_pad, 4, 8, "hint #34; add x0, x0, #1; ret")                                          \
    X(signed_return, 4, 8,                                                                         \
      "hint #25; stp x29, x30, [sp, #-16]!; ldp x29, x30, [sp], #16;"                              \
      "hint #29; ret")                                                                             \
    X(loop_to_start, 12, 12, "0: add x0, x0, x0; cmp x0, #100; b.lt 0b; ret")                      \
    X(loop_after_pad, 4, 16, "hint #34; 0: add x0, x0, x0; cmp x0, #100; b.lt 0b; ret")            \
    X(jump, 4, 4, "b 0f; brk #0; 0: add x0, x0, #2; ret")                                          \
    X(test_zero, 4, 4, "cbnz x0, 0f; brk #0; 0: ret")                                              \
    X(test_bit, 4, 4, "tbz x0, #1, 0f; neg x0, x0; 0: ret")                                        \
    X(address, 4, 4, "adr x1, 0f; 0: add x0, x0, x1; ret")                                         \
    X(page, 4, 4, "adrp x1, .; add x0, x0, x1; ret")

#define DEFINE_SAMPLE(name, trap, jump, code)                                                      \
    extern const uint32_t sample_##name[];                                                         \
    __asm__(".pushsection .rodata; .balign 4096; sample_" #name ": .long " #trap ", " #jump        \
            ", 9f - 8f\n8: " code "\n9: .popsection");
#define LIST_SAMPLE(name, ...) sample_##name,
SAMPLES(DEFINE_SAMPLE)
static const uint32_t *const RUNNABLE[] = {SAMPLES(LIST_SAMPLE)};

static uint8_t *new_area(int more_protection)
{
    uint8_t *area = mmap(NULL, AREA, PROT_READ | PROT_WRITE | PROT_EXEC | more_protection,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert_ptr_ne(area, MAP_FAILED);
    return area;
}

static void put_code(uint8_t *to, const void *from, size_t size)
{
    memcpy(to, from, size);
    __builtin___clear_cache((char *)to, (char *)to + size);
}

START_TEST(patched_code_computes_the_same)
{
    const uint32_t *sample = RUNNABLE[_i];
    const Function original = {(const uint8_t *)(sample + 3), sample[2], sample[2], NULL};
    const bool has_landing = sample[3] >> 24 == 0xd5;
    uint8_t *area = new_area(has_landing && getauxval(AT_HWCAP2) & HAS_BTI ? GUARDED : 0);
    Function function = original;
    function.address = (Address)area;
    put_code(area, function.bytes, function.size);
    uint64_t expected[ARGUMENTS];
    for (uint64_t i = 0; i < ARGUMENTS; i++)
        expected[i] = ((Sum *)(void *)area)(i + 1);

    ck_assert_uint_eq(code_span_to_move(&function, TRAP_SIZE), sample[0]);
    ck_assert_uint_eq(code_span_to_move(&function, JUMP_SIZE), sample[1]);
    /* Beyond the reach of a condition. As a stub does, it starts with xpaclri. */
    const Address stub = address_add(function.address, MOVED_AT);
    MovedCode moved;
    ck_assert(code_move(&function, sample[1], address_add(stub, 4), &moved));
    put_code(area + MOVED_AT, &(uint32_t){0xd50320ff}, 4);
    put_code(area + MOVED_AT + 4, moved.bytes, moved.size);
    /* Any way back into the span is now undefined. */
    uint8_t patch[UINT8_MAX] = {0};
    memcpy(patch, area, 4);
    code_write_jump(patch, function.address, stub);
    put_code(area, patch, sample[1]);
    ck_assert_ptr_eq(code_jump_target(area, function.address), stub);
    for (uint64_t i = 0; i < ARGUMENTS; i++)
        ck_assert_uint_eq(((Sum *)(void *)area)(i + 1), expected[i]);
    munmap(area, AREA);
}
END_TEST

START_TEST(moved_call_returns_to_its_old_place)
{
    /* bl 0f; br x1; 0: mov x0, x30; ret */
    static const uint32_t code[] = {0x94000002, 0xd61f0020, 0xaa1e03e0, 0xd65f03c0};
    uint8_t *area = new_area(0);
    const Function function = {area, sizeof code, sizeof code, (Address)area};
    MovedCode moved;
    put_code(area, code, sizeof code);
    ck_assert(code_move(&function, 4, address_add(function.address, MOVED_AT), &moved));
    put_code(area + MOVED_AT, &(uint32_t){0xaa1e03e1}, 4); /* mov x1, x30 */
    ck_assert(code_move(&function, 4, address_add(function.address, MOVED_AT + 4), &moved));
    put_code(area + MOVED_AT + 4, moved.bytes, moved.size);
    ck_assert_uint_eq(((Sum *)(void *)(area + MOVED_AT))(0), (uintptr_t)area + 4);
    munmap(area, AREA);
}
END_TEST

START_TEST(hazards_are_refused)
{
    static const uint32_t literal_load[] = {0x58000040}, plain[] = {0xd65f03c0};
    const Address at = address_of(0x10000);
    MovedCode moved;
    ck_assert(!code_move(&(Function){(const void *)literal_load, 4, 4, at}, 4, at, &moved));
    ck_assert(!code_move(&(Function){(const void *)plain, 4, 4, at}, 4, address_add(at, 128 << 20),
                         &moved));
    ck_assert_uint_eq(code_span_to_move(&(Function){(const void *)plain, 4, 3, at}, JUMP_SIZE), 0);
}
END_TEST

static size_t read_own(void *context G_GNUC_UNUSED, Address from, void *to, size_t size)
{
    memcpy(to, from, size);
    return size;
}

/* Each takes x0 and x1 to x0, and is followed by a ret. */
extern const uint32_t calculations[], calculations_end[];
__asm__(".pushsection .text; calculations:\n"
        ".macro one text:vararg; hint #34; cmp x0, x1; \\text; ret; .endm\n"
        "one add w0, w0, w1, lsl #3; one sub x0, x0, w1, sxtw #2; one sub x0, x0, #5, lsl #12\n"
        "one and w0, w0, #0xff00ff00; one orr x0, x0, #0x3c3c3c3c3c3c3c3c; one eor w0, w0, #1\n"
        "one bic x0, x0, x1, asr #7; one orn w0, w0, w1, ror #9; one mvn w0, w1\n"
        "one lsl w0, w0, #5; one lsr x0, x0, #33; one asr w0, w0, #4; one sxtb x0, w1\n"
        "one ubfx x0, x0, #3, #9; one sbfiz x0, x1, #3, #32; one movk x0, #7, lsl #16\n"
        "one mov w0, #-3; one cset w0, hi; one cset w0, ls; one cset w0, cs; one cset w0, lt\n"
        "one cset w0, gt; one cset w0, vs; one cset w0, mi; one csneg x0, x0, x1, eq\n"
        "one csinv w0, w0, w1, ge\n"
        "calculations_end: .popsection");

START_TEST(interpreter_agrees_with_the_processor)
{
    static const uint64_t values[] = {0,    1, 0x80, 0xffffffff, 1ULL << 63, 0xfedcba9876543210,
                                      ~0ULL};
    static Interpreter run;
    const LoopReader reader = {.read = read_own};
    for (const uint32_t *code = calculations; code < calculations_end; code += 4) {
        for (size_t i = 0; i < G_N_ELEMENTS(values) * G_N_ELEMENTS(values); i++) {
            const uint64_t a = values[i / G_N_ELEMENTS(values)],
                           b = values[i % G_N_ELEMENTS(values)];
            run = (Interpreter){&reader, .now.general = {a, b, [DWARF_PC] = (uintptr_t)code}};
            for (int step = 0; step < 3; step++)
                interpreter_step(&run);
            REQUIRE(!run.ended && run.now.general[0] ==
                                      ((uint64_t(*)(uint64_t, uint64_t))(const void *)code)(a, b),
                    "%08x on %lx and %lx", code[2], a, b);
        }
    }
}
END_TEST

static size_t read_words(void *words, uint64_t at, void *to, size_t size)
{
    if (at > AREA - size)
        return 0;
    memcpy(to, (const uint8_t *)words + at, size);
    return size;
}

static Callee follow_all(void *context G_GNUC_UNUSED, Address function G_GNUC_UNUSED,
                         Address argument G_GNUC_UNUSED, int *result G_GNUC_UNUSED)
{
    return CALLEE_OWN;
}

static size_t read_wrapped(void *words, Address from, void *to, size_t size)
{
    return read_words(words, address_value(from) % AREA, to, size);
}

START_TEST(garbage_is_summarized_and_interpreted)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autofree uint32_t *words = g_malloc(AREA);
    for (size_t i = 0; i < AREA / sizeof *words; i++)
        words[i] = g_rand_int(random);
    static Interpreter run;
    run.reader = &(LoopReader){read_wrapped, follow_all, words};
    for (uint64_t at = 0; at < AREA / 16; at += sizeof *words) {
        InstructionSummary summary;
        REQUIRE(code_summarize((CodeReader){read_words, words}, at, &summary) &&
                    summary.end == at + sizeof *words,
                "%08x", words[at / sizeof *words]);
        run.now.general[DWARF_PC] = at;
        interpreter_step(&run);
    }
}
END_TEST

int main(void)
{
    TCase *tests = tcase_create("code");
    tcase_add_loop_test(tests, patched_code_computes_the_same, 0, G_N_ELEMENTS(RUNNABLE));
    tcase_add_test(tests, moved_call_returns_to_its_old_place);
    tcase_add_test(tests, hazards_are_refused);
    tcase_add_test(tests, interpreter_agrees_with_the_processor);
    tcase_add_test(tests, garbage_is_summarized_and_interpreted);
    return run_cases("code", tests);
}
