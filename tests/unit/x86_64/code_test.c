/* Patches small functions in this process, and checks that they still compute the same. */
#include "arch/code_reader.h"
#include "arch/patch_code.h"
#include "tests/unit/run_cases.h"

#include <glib.h>
#include <string.h>
#include <sys/mman.h>

#define BYTES(text) (const uint8_t *)(text), sizeof(text) - 1

enum { AREA = 4096, MOVED_AT = 2048, TRAP_BYTE = 0xcc };

typedef struct {
    const char *name;
    const uint8_t *bytes;
    size_t available, size;
    size_t trap_span, jump_span;
} Sample;

/* Each is an int f(int) for arguments from 1 up. */
static const Sample RUNNABLE[] = {
    {"endbr64", BYTES("\xf3\x0f\x1e\xfa\x8d\x47\x01\xc3"), 8, 4, 7},
    {"3 bytes, then a nop", BYTES("\x89\xf8\xc3\x0f\x1f\x44\x00\x00"), 3, 2, 8},
    {"3 bytes, then int3", BYTES("\x89\xf8\xc3\xcc\xcc\xcc"), 3, 2, 5},
    /* xor eax,eax; 1: add eax,edi; dec edi; jnz 1b; ret */
    {"a branch to byte 2", BYTES("\x31\xc0\x01\xf8\xff\xcf\x75\xfa\xc3"), 9, 2, 8},
    /* 0: add edi,edi; cmp edi,100; jl 0b; mov eax,edi; ret */
    {"a loop to byte 0", BYTES("\x01\xff\x83\xff\x64\x7c\xf9\x89\xf8\xc3"), 10, 7, 7},
    /* 0: add edi,edi; cmp edi,50; 1: jl 0b; inc edi; test dil,3; jnz 1b; mov; ret */
    {"a branch into the loop",
     BYTES("\x01\xff\x83\xff\x32\x7c\xf9\xff\xc7\x40\xf6\xc7\x03\x75\xf6\x89\xf8\xc3"), 18, 15, 15},
    {"just a jump", BYTES("\xe9\x01\x00\x00\x00\xcc\x8d\x47\x02\xc3"), 5, 5, 5},
    {"a short jump", BYTES("\x89\xf8\xeb\x02\xcc\xcc\xff\xc0\xc3"), 9, 2, 5},
    /* cmp edi,2; je 1f; inc edi; 1: mov eax,edi; ret */
    {"a short conditional", BYTES("\x83\xff\x02\x74\x02\xff\xc7\x89\xf8\xc3"), 10, 3, 5},
    {"a long conditional", BYTES("\x83\xff\x02\x0f\x8f\x02\x00\x00\x00\xf7\xdf\x89\xf8\xc3"), 14, 3,
     9},
    /* The callee adds its return address, which must stay the original one. */
    {"a call", BYTES("\x53\xe8\x02\x00\x00\x00\x5b\xc3\x8b\x04\x24\x01\xf8\xc3"), 8, 1, 6},
    {"a relative load", BYTES("\x8b\x05\x03\x00\x00\x00\x01\xf8\xc3\x2a\x00\x00\x00"), 9, 6, 6},
    {"a relative lea", BYTES("\x48\x8d\x05\x03\x00\x00\x00\x01\xf8\xc3"), 10, 7, 7},
    /* imul eax,[rip+3],3: an immediate follows the displacement. */
    {"a relative operand and an immediate",
     BYTES("\x6b\x05\x03\x00\x00\x00\x03\x01\xf8\xc3\x2a\x00\x00\x00"), 10, 7, 7},
};

static Function function_of(const Sample *sample, const void *at)
{
    return (Function){sample->bytes, sample->size, sample->available, at};
}

START_TEST(moved_code_computes_the_same)
{
    const Sample *sample = &RUNNABLE[_i / 2];
    uint8_t *area =
        mmap(NULL, AREA, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert_ptr_ne(area, MAP_FAILED);
    memset(area, TRAP_BYTE, AREA);
    memcpy(area, sample->bytes, sample->available);
    int expected[5];
    for (int i = 0; i < 5; i++)
        expected[i] = ((int (*)(int))(void *)area)(i + 1);

    const Function function = function_of(sample, area);
    const Address destination = address_add(function.address, MOVED_AT);
    const bool jumps = _i % 2;
    const size_t span = code_span_to_move(&function, jumps ? JUMP_SIZE : TRAP_SIZE);
    ck_assert_msg(span == (jumps ? sample->jump_span : sample->trap_span), "%s: span %zu",
                  sample->name, span);
    MovedCode moved;
    ck_assert_msg(code_move(&function, span, destination, &moved), "%s", sample->name);
    memcpy(area + MOVED_AT, moved.bytes, moved.size);
    /* Any way back to the patch now traps. */
    memset(area, TRAP_BYTE, span);
    for (int i = 0; i < 5; i++)
        ck_assert_int_eq(((int (*)(int))(void *)(area + MOVED_AT))(i + 1), expected[i]);
    if (jumps) {
        code_write_jump(area, function.address, destination);
        ck_assert_ptr_eq(code_jump_target(area, function.address), destination);
        ck_assert_int_eq(((int (*)(int))(void *)area)(1), expected[0]);
    }
    munmap(area, AREA);
}
END_TEST

static const Sample UNPATCHABLE[] = {
    {"3 bytes, then a function", BYTES("\x31\xc0\xc3\x55\x48\x89\xe5"), 3, 2, 0},
    {"3 bytes, then the end of the file", BYTES("\x31\xc0\xc3"), 3, 2, 0},
    {"half an instruction", BYTES("\xe9\x00"), 5, 0, 0},
    {"no instruction", BYTES("\x06\x06\x06\x06\x06"), 5, 0, 0},
    {"a body that hides its branches", BYTES("\x31\xc0\xff\xc0\x90\xeb\x01\x06\xeb\xf8"), 10, 2, 0},
    {"jrcxz", BYTES("\x31\xc9\xe3\x02\x90\x90\xc3"), 7, 2, 0},
    {"a branch past a lock prefix", BYTES("\x74\x01\xf0\xff\x07\xc3"), 6, 2, 0},
    {"a call inside a loop", BYTES("\x90\x90\xe8\x10\x00\x00\x00\x75\xf8\xc3"), 10, 1, 0},
};

START_TEST(hazards_are_refused)
{
    const Sample *sample = &UNPATCHABLE[_i];
    const Function function = function_of(sample, address_of(0x10000));
    MovedCode moved;
    ck_assert_uint_eq(code_span_to_move(&function, TRAP_SIZE), sample->trap_span);
    ck_assert_msg(
        !code_move(&function, code_span_to_move(&function, JUMP_SIZE), address_of(0x20000), &moved),
        "%s", sample->name);
}
END_TEST

START_TEST(far_and_long_moves_are_refused)
{
    Function function = function_of(&RUNNABLE[0], address_of(0x10000));
    MovedCode moved;
    ck_assert(!code_move(&function, 7, address_of(0x90000000), &moved));
    ck_assert_ptr_null(code_jump_target(function.bytes, function.address));
    uint8_t loop[400];
    for (size_t size = 100; size <= sizeof loop; size += 100) {
        memset(loop, 0x90, size);
        code_write_jump(loop + size - JUMP_SIZE, address_of(size - JUMP_SIZE), address_of(0));
        function = (Function){loop, size, size, function.address};
        ck_assert(!code_move(&function, code_span_to_move(&function, JUMP_SIZE),
                             address_of(0x20000), &moved));
    }
}
END_TEST

static const struct {
    const uint8_t *bytes;
    size_t size;
    struct {
        bool reads, writes, locked;
    } use;
} USES[] = {
    {BYTES("\x90\x8b\x07"), {true, false, false}},
    {BYTES("\x55\xc7\x05\x00\x00\x00\x00\x01\x00\x00\x00"), {false, true, false}},
    {BYTES("\xff\x07"), {true, true, false}},
    {BYTES("\x83\x3f\x00"), {true, false, false}},
    {BYTES("\xf0\x0f\xc1\x07"), {true, true, true}},
    {BYTES("\xf0\x0f\xb1\x17"), {true, true, true}},
    {BYTES("\x87\x07"), {true, true, true}},
    {BYTES("\x0f\x11\x07"), {false, true, false}},
    {BYTES("\xff\x37"), {true, false, false}},
    {BYTES("\x48\x8d\x07"), {0}},
    {BYTES("\x0f\x1f\x00"), {0}},
    {BYTES("\x48\x87\xf7"), {0}},
};

static size_t read_function(void *source, uint64_t at, void *to, size_t size)
{
    const Function *function = source;
    size = MIN(size, function->available - at);
    memcpy(to, function->bytes + at, size);
    return size;
}

static bool memory_use(Function *function, size_t end, const MachineState *after, MemoryUse *use)
{
    return code_memory_use(&(LeadUp){{read_function, function}, {0, end}, after, NULL, NULL}, use);
}

START_TEST(memory_use_has_an_address_unless_its_register_is_overwritten)
{
    static const uint8_t store[] = {0x66, 0x89, 0x44, 0x8f, 0x08}; /* mov %ax, 8(%rdi,%rcx,4) */
    static const uint8_t chase[] = {0x48, 0x8b, 0x3f};             /* mov (%rdi), %rdi */
    const MachineState after = {.rdi = 0x1000, .rcx = 3};
    MemoryUse use;
    ck_assert(memory_use(&(Function){store, 5, 5, NULL}, 5, &after, &use));
    ck_assert(use.address == address_of(0x1014) && use.size == 2);
    ck_assert(memory_use(&(Function){chase, 3, 3, NULL}, 3, &after, &use));
    ck_assert(use.address == NULL);
    /* lea 8(%rcx), %rdi; mov (%rdi), %rdi */
    static const uint8_t led_up_to[] = {0x48, 0x8d, 0x79, 0x08, 0x48, 0x8b, 0x3f};
    ck_assert(memory_use(&(Function){led_up_to, 7, 7, NULL}, 7, &after, &use));
    ck_assert(use.address == address_of(11));
}
END_TEST

START_TEST(memory_use_is_that_of_the_last_instruction)
{
    Function function = {USES[_i].bytes, USES[_i].size, USES[_i].size, NULL};
    const bool touches = USES[_i].use.reads || USES[_i].use.writes;
    MemoryUse use;
    ck_assert_int_eq(memory_use(&function, function.size, &(MachineState){0}, &use), touches);
    if (touches)
        ck_assert(use.reads == USES[_i].use.reads && use.writes == USES[_i].use.writes &&
                  use.locked == USES[_i].use.locked);
    ck_assert(!memory_use(&function, function.size - 1, &(MachineState){0}, &use));
    ck_assert(!memory_use(&function, function.size + 1, &(MachineState){0}, &use));
    ck_assert(!memory_use(&function, 0, &(MachineState){0}, &use));
}
END_TEST

int main(void)
{
    TCase *tests = tcase_create("code");
    tcase_add_loop_test(tests, moved_code_computes_the_same, 0, 2 * G_N_ELEMENTS(RUNNABLE));
    tcase_add_loop_test(tests, hazards_are_refused, 0, G_N_ELEMENTS(UNPATCHABLE));
    tcase_add_test(tests, far_and_long_moves_are_refused);
    tcase_add_test(tests, memory_use_has_an_address_unless_its_register_is_overwritten);
    tcase_add_loop_test(tests, memory_use_is_that_of_the_last_instruction, 0, G_N_ELEMENTS(USES));
    return run_cases("code", tests);
}
