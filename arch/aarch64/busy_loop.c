/* The instructions of aarch64 for arch/interpreter.h. */
#include "arch/aarch64/instructions.h"
#include "arch/interpreter.h"

static unsigned width_of(Instruction word)
{
    return word >> 31 ? 64 : 32;
}

/* Register 31 is zero here, and the stack pointer in run->now.general. */
static uint64_t get(const Interpreter *run, unsigned which, unsigned bits)
{
    return which == SP_OR_ZERO ? 0 : low_bits(run->now.general[which], bits);
}

static void set(Interpreter *run, unsigned which, unsigned bits, uint64_t value)
{
    if (which != SP_OR_ZERO)
        run->now.general[which] = low_bits(value, bits);
}

void interpreter_take_flags(Interpreter *run, uint32_t flags)
{
    run->sign = field(flags, 31, 1);
    run->zero = field(flags, 30, 1);
    run->carry = !field(flags, 29, 1);
    run->overflow = field(flags, 28, 1);
}

/* The processor's carry flag is the opposite of a borrow. */
static bool condition_holds(const Interpreter *run, unsigned condition)
{
    const bool at_least = run->sign == run->overflow;
    const bool conditions[] = {
        run->zero, !run->carry,           run->sign, run->overflow, !run->carry && !run->zero,
        at_least,  at_least && !run->zero};
    return condition >= 14 || conditions[condition / 2] != condition % 2;
}

static uint64_t add_with_flags(Interpreter *run, Instruction word, uint64_t a, uint64_t b)
{
    if (field(word, 30, 1))
        return interpreter_subtract(run, a, b, width_of(word));
    const uint64_t sum = interpreter_add(run, a, b, width_of(word));
    run->carry = !run->carry;
    return sum;
}

/* add, sub, and those that set the flags. */
static void add(Interpreter *run, Instruction word, uint64_t b, bool names_sp)
{
    const unsigned bits = width_of(word);
    const uint64_t a = names_sp ? run->now.general[rn(word)] : get(run, rn(word), bits);
    if (field(word, 29, 1))
        set(run, rd(word), bits, add_with_flags(run, word, a, b));
    else if (names_sp || rd(word) != SP_OR_ZERO)
        run->now.general[rd(word)] = low_bits(field(word, 30, 1) ? a - b : a + b, bits);
}

/* and, orr, eor and ands. */
static void combine(Interpreter *run, Instruction word, uint64_t b)
{
    const unsigned bits = width_of(word), operation = field(word, 29, 2);
    const uint64_t a = get(run, rn(word), bits);
    const uint64_t result = operation == 1 ? a | b : operation == 2 ? a ^ b : a & b;
    if (operation == 3) {
        interpreter_test(run, result, bits);
        run->carry = true;
    }
    set(run, rd(word), bits, result);
}

static uint64_t rotate_right(uint64_t value, unsigned count, unsigned bits)
{
    return count ? low_bits(value >> count | value << (bits - count), bits) : value;
}

static uint64_t shifted(uint64_t value, unsigned type, unsigned count, unsigned bits)
{
    count %= bits;
    const uint64_t results[] = {value << count, value >> count,
                                sign_extend(value >> count, bits - count),
                                rotate_right(value, count, bits)};
    return results[type];
}

static uint64_t shifted_operand(const Interpreter *run, Instruction word)
{
    const unsigned bits = width_of(word);
    return shifted(get(run, rm(word), bits), field(word, 22, 2), field(word, 10, 6), bits);
}

static uint64_t extended_operand(const Interpreter *run, Instruction word)
{
    const unsigned bits = 8U << field(word, 13, 2);
    const uint64_t value = get(run, rm(word), bits);
    return field(word, 15, 1) ? sign_extend(value, bits) : value;
}

/* A run of ones, rotated within an element that repeats. */
static uint64_t logical_immediate(Instruction word)
{
    const unsigned ones = field(word, 10, 6), marker = field(word, 22, 1) << 6 | (~ones & 63);
    const unsigned size = 1U << (31 - __builtin_clz(marker | 1));
    uint64_t value =
        rotate_right(low_bits(~0ULL, ones % size + 1), field(word, 16, 6) % size, size);
    for (unsigned filled = size; filled < 64; filled *= 2)
        value |= value << filled;
    return value;
}

/* sbfm and ubfm, which are the shifts by a constant and the extensions. */
static void move_bits(Interpreter *run, Instruction word)
{
    const unsigned bits = width_of(word);
    const unsigned lowest = field(word, 16, 6) % bits, highest = field(word, 10, 6) % bits;
    const bool is_signed = !field(word, 30, 1), goes_down = highest >= lowest;
    const unsigned count = goes_down ? highest - lowest + 1 : highest + 1;
    const uint64_t part = low_bits(get(run, rn(word), bits) >> (goes_down ? lowest : 0), count);
    set(run, rd(word), bits,
        (is_signed ? sign_extend(part, count) : part) << (goes_down ? 0 : bits - lowest));
}

/* csel, csinc, csinv and csneg. */
static void select_by_condition(Interpreter *run, Instruction word)
{
    const unsigned bits = width_of(word);
    const uint64_t other = get(run, rm(word), bits);
    set(run, rd(word), bits,
        condition_holds(run, field(word, 12, 4))
            ? get(run, rn(word), bits)
            : (field(word, 30, 1) ? ~other : other) + field(word, 10, 1));
}

static void compare_by_condition(Interpreter *run, Instruction word)
{
    if (condition_holds(run, field(word, 12, 4)))
        add_with_flags(run, word, get(run, rn(word), 64),
                       field(word, 11, 1) ? rm(word) : get(run, rm(word), 64));
    else
        interpreter_take_flags(run, word << 28);
}

static void calculate(Interpreter *run, Instruction word, uint64_t at)
{
    if (is_address(word))
        set(run, rd(word), 64, address_formed(word, at));
    else if (is_move_wide(word))
        set(run, rd(word), 64, value_moved_wide(word, get(run, rd(word), 64)));
    else if (is_add_immediate(word))
        add(run, word, immediate_of_add(word), true);
    else if (matches(word, 0x1f200000, 0x0b000000))
        add(run, word, shifted_operand(run, word), false);
    else if (matches(word, 0x1fe00000, 0x0b200000))
        add(run, word, extended_operand(run, word) << field(word, 10, 3), true);
    else if (matches(word, 0x1f800000, 0x12000000))
        combine(run, word, logical_immediate(word));
    else if (matches(word, 0x1f000000, 0x0a000000))
        combine(run, word, shifted_operand(run, word) ^ (field(word, 21, 1) ? ~0ULL : 0));
    else if (matches(word, 0x3f800000, 0x13000000))
        move_bits(run, word);
    else if (matches(word, 0x3fe00800, 0x1a800000))
        select_by_condition(run, word);
    else if (matches(word, 0x3fe00410, 0x3a400000))
        compare_by_condition(run, word);
    else /* Compilers fill in the length of a sleep through a vector register, with movi. */
        run->ended |= !matches(word, 0x9ff80400, 0x0f000400);
}

static void transfer_register(Interpreter *run, const Access *access, unsigned which,
                              uint64_t address)
{
    const unsigned bits = 8 * access->size;
    if (access->is_vector)
        run->ended |= !access->loads && !interpreter_on_stack(run, address);
    else if (!access->loads)
        interpreter_store(run, address, bits, get(run, which, bits));
    else if (access->sign_to)
        set(run, which, access->sign_to, sign_extend(interpreter_load(run, address, bits), bits));
    else
        set(run, which, bits, interpreter_load(run, address, bits));
}

/* cas, swp and ldset, which are all that a lock is taken with. */
static void swap(Interpreter *run, Instruction word, uint64_t address, unsigned bits)
{
    enum { SET_BITS = 3, SWAP = 8 };
    const uint64_t old = interpreter_load(run, address, bits), given = get(run, rm(word), bits);
    const bool compares = !field(word, 29, 1);
    const unsigned operation = field(word, 12, 4);
    run->ended |= !compares && operation != SWAP && operation != SET_BITS;
    const uint64_t stored = compares            ? (old == given ? get(run, rd(word), bits) : old)
                            : operation == SWAP ? given
                                                : old | given;
    interpreter_exchange(run, address, bits, old, stored);
    set(run, compares ? rm(word) : rd(word), bits, old);
}

/* A comparison that fails skips the store, so the load is what counts as a failed exchange. */
static void access_exclusively(Interpreter *run, Instruction word, const Access *access,
                               uint64_t address)
{
    transfer_register(run, access, rd(word), address);
    if (!access->loads)
        set(run, rm(word), 32, 0);
    else if (get(run, rd(word), 64))
        interpreter_note_failure(run, LOOP_EXCHANGES, address);
}

static void access_memory(Interpreter *run, Instruction word, const Access *access, uint64_t at)
{
    const uint64_t base = access->is_literal ? at : run->now.general[rn(word)];
    const uint64_t address =
        base + (access->is_indexed
                    ? extended_operand(run, word) * (field(word, 12, 1) ? access->size : 1)
                    : (uint64_t)access->offset);
    if (access->kind == ACCESS_OTHER) {
        run->ended = true;
    } else if (access->kind == ACCESS_SWAP) {
        swap(run, word, address, 8 * access->size);
    } else if (access->kind == ACCESS_EXCLUSIVE) {
        access_exclusively(run, word, access, address);
    } else {
        transfer_register(run, access, rd(word), address);
        if (access->is_pair)
            transfer_register(run, access, access->second, address + access->size);
    }
    if (access->write_back)
        run->now.general[rn(word)] = base + (uint64_t)access->write_back;
}

static bool is_taken(const Interpreter *run, Instruction word)
{
    if (matches(word, 0xff000000, 0x54000000))
        return condition_holds(run, field(word, 0, 4));
    const uint64_t tested = field(word, 25, 1) ? 1ULL << ((word >> 31) << 5 | field(word, 19, 5))
                                               : low_bits(~0ULL, width_of(word));
    return ((get(run, rd(word), 64) & tested) != 0) == field(word, 24, 1);
}

static void go_on(Interpreter *run, Instruction word, Transfer transfer, uint64_t at)
{
    uint64_t *const pc = &run->now.general[DWARF_PC], *const link = &run->now.general[LINK];
    const uint64_t target = transfer.is_direct       ? at + (uint64_t)transfer.distance
                            : rn(word) == SP_OR_ZERO ? code_address(*link) /* retaa */
                                                     : code_address(run->now.general[rn(word)]);
    if (transfer.flow == FLOW_CALL)
        *link = *pc;
    if (transfer.flow == FLOW_BRANCH)
        *pc = is_taken(run, word) ? target : *pc;
    else if (transfer.flow == FLOW_RETURN)
        *pc = target;
    else if (interpreter_transfer(run, target))
        *pc = code_address(*link);
}

static size_t read_code(void *run, uint64_t at, void *to, size_t size)
{
    const LoopReader *reader = ((const Interpreter *)run)->reader;
    return reader->read(reader->context, address_of(at), to, size);
}

void interpreter_step(Interpreter *run)
{
    static const Instruction YIELD = 0xd503203f, WFE = 0xd503205f, ISB = 0xd5033fdf;
    const CodeReader code = {read_code, run};
    const uint64_t at = run->now.general[DWARF_PC];
    uint64_t pointer;
    Instruction word;
    Access access;
    run->ended = !instruction_read(code, at, &word);
    if (run->ended)
        return;
    run->now.general[DWARF_PC] += INSTRUCTION_SIZE;
    if (code_is_stub(code, at, &pointer)) {
        /* The pointer of a PLT stub is not what the loop watches. */
        const uint64_t watched = run->watched, target = interpreter_load(run, pointer, 64);
        run->watched = watched;
        if (interpreter_transfer(run, code_address(target)))
            run->now.general[DWARF_PC] = code_address(run->now.general[LINK]);
    } else if (is_hint(word) || is_barrier(word)) {
        run->relaxed |= word == YIELD || word == WFE || word == ISB;
    } else if (transfer_of(word).flow != FLOW_OTHER) {
        go_on(run, word, transfer_of(word), at);
    } else if (access_of(word, &access)) {
        access_memory(run, word, &access, at);
    } else {
        calculate(run, word, at);
    }
}
