/* An interpreter for the few integer instructions that waiting loops are made of. Any other one, or
 * a change to memory outside the stack, means that the thread is at work. */
#include "arch/busy_loop.h"

#include "decoder.h"

#include <string.h>

enum {
    MOST_STEPS = 2000,
    SETTLED_STEP = 500, /* by now it has left whatever it was finishing */
    FAILURES = 3,
    STACK_BELOW = 1024,
    STACK_BYTES = 2048,
    GENERAL_REGISTERS = 16,
};
enum { RAX, RSP = 4, RBP, RDI = 7 };

/* For a register that the unwinder could not recover. It is no valid address. */
static const uint64_t UNKNOWN = 0xdead5a5a5a5a5a5a;

typedef struct {
    uint64_t pc, general[GENERAL_REGISTERS];
    uint8_t stack[STACK_BYTES];
} LoopState;

typedef struct {
    const LoopReader *reader;
    LoopState now;
    uint64_t stack_start;
    bool zero, sign, carry, overflow;
    bool ended, slept, relaxed;
    uint64_t watched; /* the last word that it read outside its stack */
    BusyLoop failed;
    int failures;
} Interpreter;

bool busy_loop_is_unknown(Address address)
{
    return address_value(address) >> 40 == UNKNOWN >> 40;
}

static uint64_t low_bits(uint64_t value, unsigned bits)
{
    return bits < 64 ? value & ((1ULL << bits) - 1) : value;
}

static uint64_t sign_extend(uint64_t value, unsigned bits)
{
    return bits < 64 && value >> (bits - 1) & 1 ? value | ~0ULL << bits : value;
}

static uint64_t *general(Interpreter *run, ZydisRegister name)
{
    const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    const bool is_high_byte = name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH;
    const bool known = whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15 && !is_high_byte;
    run->ended |= !known;
    return &run->now.general[known ? whole - ZYDIS_REGISTER_RAX : RAX];
}

static uint64_t address_in(Interpreter *run, const ZydisDecodedOperand *operand)
{
    uint64_t address = (uint64_t)operand->mem.disp.value;
    if (operand->mem.base)
        address += operand->mem.base == ZYDIS_REGISTER_RIP ? run->now.pc
                                                           : *general(run, operand->mem.base);
    return operand->mem.index ? address + *general(run, operand->mem.index) * operand->mem.scale
                              : address;
}

static uint8_t *on_stack(Interpreter *run, uint64_t address)
{
    const uint64_t offset = address - run->stack_start;
    return offset <= STACK_BYTES - sizeof(uint64_t) ? run->now.stack + offset : NULL;
}

static uint64_t load(Interpreter *run, uint64_t address, unsigned bits)
{
    const size_t size = bits / 8;
    const uint8_t *local = on_stack(run, address);
    uint64_t value = 0;
    if (size > sizeof value)
        run->ended = true;
    else if (local)
        memcpy(&value, local, size);
    else if (busy_loop_is_unknown(address_of(address)))
        value = low_bits(UNKNOWN, bits);
    else
        run->ended |= run->reader->read(run->reader->context, address_of(run->watched = address),
                                        &value, size) != size;
    return value;
}

static void store(Interpreter *run, uint64_t address, unsigned bits, uint64_t value)
{
    uint8_t *local = on_stack(run, address);
    if (local && bits <= 64)
        memcpy(local, &value, bits / 8);
    else if (!busy_loop_is_unknown(address_of(address)))
        run->ended |= load(run, address, bits) != low_bits(value, bits);
}

static uint64_t get(Interpreter *run, const ZydisDecodedOperand *operand)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return operand->imm.value.u + (operand->imm.is_relative ? run->now.pc : 0);
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
        return low_bits(*general(run, operand->reg.value), operand->size);
    /* That is how the stack protector reads its constant. */
    if (operand->mem.segment == ZYDIS_REGISTER_FS)
        return UNKNOWN;
    return load(run, address_in(run, operand), operand->size);
}

static void set(Interpreter *run, const ZydisDecodedOperand *operand, uint64_t value)
{
    if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER) {
        store(run, address_in(run, operand), operand->size, value);
        return;
    }
    uint64_t *whole = general(run, operand->reg.value);
    const uint64_t kept = operand->size < 32 ? *whole - low_bits(*whole, operand->size) : 0;
    *whole = kept | low_bits(value, operand->size);
}

static void push(Interpreter *run, uint64_t value)
{
    store(run, run->now.general[RSP] -= sizeof value, 64, value);
}

static uint64_t pop(Interpreter *run)
{
    run->now.general[RSP] += sizeof(uint64_t);
    return load(run, run->now.general[RSP] - sizeof(uint64_t), 64);
}

static uint64_t flag_result(Interpreter *run, uint64_t result, unsigned bits)
{
    run->zero = low_bits(result, bits) == 0;
    run->sign = result >> (bits - 1) & 1;
    run->carry = run->overflow = false;
    return result;
}

static uint64_t subtract(Interpreter *run, uint64_t a, uint64_t b, unsigned bits)
{
    const uint64_t result = flag_result(run, a - b, bits);
    run->carry = low_bits(a, bits) < low_bits(b, bits);
    run->overflow = ((a ^ b) & (a ^ result)) >> (bits - 1) & 1;
    return result;
}

static uint64_t add(Interpreter *run, uint64_t a, uint64_t b, unsigned bits)
{
    const uint64_t result = flag_result(run, a + b, bits);
    run->carry = low_bits(result, bits) < low_bits(a, bits);
    run->overflow = (~(a ^ b) & (a ^ result)) >> (bits - 1) & 1;
    return result;
}

/* Jumps, sets and moves all have their condition in the opcode's low bits. */
static bool condition_holds(Interpreter *run, uint8_t opcode)
{
    enum { PARITY = 5 };
    const bool less = run->sign != run->overflow;
    const bool conditions[] = {run->overflow, run->carry, run->zero, run->carry || run->zero,
                               run->sign,     false,      less,      less || run->zero};
    const unsigned which = opcode >> 1 & 7;
    run->ended |= which == PARITY;
    return conditions[which] != (opcode & 1);
}

static void note_failure(Interpreter *run, LoopKind kind, uint64_t word)
{
    const bool same = run->failed.word == address_of(word);
    run->failures = same ? run->failures + 1 : 1;
    run->failed = (BusyLoop){kind, address_of(word)};
}

static void transfer(Interpreter *run, uint64_t target)
{
    int result = 0;
    const Callee callee = run->reader->judge(run->reader->context, address_of(target),
                                             address_of(run->now.general[RDI]), &result);
    run->now.pc = target;
    if (callee == CALLEE_OWN)
        return;
    run->ended |= callee == CALLEE_UNKNOWN;
    run->slept |= callee == CALLEE_SLEEP;
    run->relaxed |= callee == CALLEE_YIELD;
    if (callee == CALLEE_FAILED_TRY)
        note_failure(run, LOOP_TRIES, run->now.general[RDI]);
    run->now.general[RAX] = (uint32_t)result;
    run->now.pc = pop(run);
}

static void exchange(Interpreter *run, const Decoded *instruction)
{
    const ZydisDecodedOperand *to = &instruction->operands[0], *from = to + 1;
    const uint64_t old = get(run, to), offered = get(run, from);
    const uint64_t word = to->type == ZYDIS_OPERAND_TYPE_MEMORY ? address_in(run, to) : 0;
    uint64_t stored = offered;
    if (instruction->is.mnemonic == ZYDIS_MNEMONIC_XCHG) {
        set(run, from, old);
    } else if (instruction->is.mnemonic == ZYDIS_MNEMONIC_BTS) {
        stored = old | 1ULL << offered % to->size;
        run->carry = stored == old;
    } else {
        subtract(run, run->now.general[RAX], old, to->size);
        stored = run->zero ? offered : old;
        run->now.general[RAX] = old;
    }
    if (word && old && stored == old)
        note_failure(run, LOOP_EXCHANGES, word);
    else if (word)
        store(run, word, to->size, stored);
    else
        set(run, to, stored);
}

static void calculate(Interpreter *run, const Decoded *instruction)
{
    const ZydisDecodedOperand *to = &instruction->operands[0];
    if (instruction->is.operand_count_visible == 0 || to->size == 0 || to->size > 64) {
        run->ended = true;
        return;
    }
    const unsigned bits = to->size;
    const uint64_t a = get(run, to),
                   b = instruction->is.operand_count_visible > 1 ? get(run, to + 1) : 1;
    uint64_t result = 0;
    switch (instruction->is.mnemonic) {
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_INC:
        result = add(run, a, b, bits);
        break;
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_DEC:
    case ZYDIS_MNEMONIC_CMP:
        result = subtract(run, a, b, bits);
        break;
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_TEST:
        result = flag_result(run, a & b, bits);
        break;
    case ZYDIS_MNEMONIC_OR:
        result = flag_result(run, a | b, bits);
        break;
    case ZYDIS_MNEMONIC_XOR:
        result = flag_result(run, a ^ b, bits);
        break;
    case ZYDIS_MNEMONIC_SHL:
        result = flag_result(run, a << b % bits, bits);
        break;
    case ZYDIS_MNEMONIC_SHR:
        result = flag_result(run, a >> b % bits, bits);
        break;
    default:
        run->ended = true;
    }
    if (to->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
        set(run, to, result);
}

/* Compilers fill in the length of a sleep through a vector register. */
static bool only_moves_a_vector(Interpreter *run, const Decoded *instruction)
{
    const ZydisDecodedOperand *to = &instruction->operands[0];
    const ZydisMnemonic name = instruction->is.mnemonic;
    return (name == ZYDIS_MNEMONIC_MOVAPS || name == ZYDIS_MNEMONIC_MOVUPS ||
            name == ZYDIS_MNEMONIC_MOVDQA) &&
           (to->type == ZYDIS_OPERAND_TYPE_REGISTER || on_stack(run, address_in(run, to)));
}

static void interpret_others(Interpreter *run, const Decoded *instruction)
{
    const ZydisDecodedOperand *to = &instruction->operands[0];
    const uint8_t opcode = instruction->is.opcode;
    const ZydisInstructionCategory category = instruction->is.meta.category;
    if (category == ZYDIS_CATEGORY_COND_BR && opcode >> 4 != 0xe) {
        if (condition_holds(run, opcode))
            run->now.pc = get(run, to);
    } else if (category == ZYDIS_CATEGORY_SETCC) {
        set(run, to, condition_holds(run, opcode));
    } else if (category == ZYDIS_CATEGORY_CMOV) {
        set(run, to, get(run, condition_holds(run, opcode) ? to + 1 : to));
    } else if (!only_moves_a_vector(run, instruction)) {
        calculate(run, instruction);
    }
}

static void interpret(Interpreter *run, const Decoded *instruction)
{
    const ZydisDecodedOperand *to = &instruction->operands[0], *from = to + 1;
    switch (instruction->is.mnemonic) {
    case ZYDIS_MNEMONIC_PAUSE:
        run->relaxed = true;
        break;
    case ZYDIS_MNEMONIC_NOP:
    case ZYDIS_MNEMONIC_ENDBR64:
    case ZYDIS_MNEMONIC_MFENCE:
    case ZYDIS_MNEMONIC_LFENCE:
        break;
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVZX:
        set(run, to, get(run, from));
        break;
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_CDQE:
        set(run, to, sign_extend(get(run, from), from->size));
        break;
    case ZYDIS_MNEMONIC_LEA:
        set(run, to, address_in(run, from));
        break;
    case ZYDIS_MNEMONIC_PUSH:
        push(run, get(run, to));
        break;
    case ZYDIS_MNEMONIC_POP:
        set(run, to, pop(run));
        break;
    case ZYDIS_MNEMONIC_LEAVE:
        run->now.general[RSP] = run->now.general[RBP];
        run->now.general[RBP] = pop(run);
        break;
    case ZYDIS_MNEMONIC_RET:
        run->now.pc = pop(run);
        break;
    case ZYDIS_MNEMONIC_CALL:
    case ZYDIS_MNEMONIC_JMP: {
        const uint64_t watched = run->watched, target = get(run, to);
        run->watched = watched;
        if (instruction->is.mnemonic == ZYDIS_MNEMONIC_CALL)
            push(run, run->now.pc);
        transfer(run, target);
        break;
    }
    case ZYDIS_MNEMONIC_XCHG:
    case ZYDIS_MNEMONIC_CMPXCHG:
    case ZYDIS_MNEMONIC_BTS:
        exchange(run, instruction);
        break;
    default:
        interpret_others(run, instruction);
    }
}

static void step(Interpreter *run)
{
    uint8_t bytes[LONGEST_INSTRUCTION];
    Decoded instruction;
    const size_t size =
        run->reader->read(run->reader->context, address_of(run->now.pc), bytes, sizeof bytes);
    run->ended = !ZYAN_SUCCESS(
        ZydisDecoderDecodeFull(decoder(), bytes, size, &instruction.is, instruction.operands));
    if (run->ended)
        return;
    run->now.pc += instruction.is.length;
    interpret(run, &instruction);
}

BusyLoop busy_loop_find(const LoopReader *reader, const Registers *registers, const int *result)
{
    static const DwarfRegister order[GENERAL_REGISTERS] = {
        DWARF_RAX, DWARF_RCX, DWARF_RDX, DWARF_RBX, DWARF_SP,  DWARF_FP,  DWARF_RSI, DWARF_RDI,
        DWARF_R8,  DWARF_R9,  DWARF_R10, DWARF_R11, DWARF_R12, DWARF_R13, DWARF_R14, DWARF_R15};
    Interpreter run = {reader,
                       {.pc = registers->value[DWARF_PC]},
                       .stack_start = registers->value[DWARF_SP] - STACK_BELOW,
                       .zero = registers->flags >> 6 & 1,
                       .sign = registers->flags >> 7 & 1,
                       .carry = registers->flags & 1,
                       .overflow = registers->flags >> 11 & 1};
    for (size_t i = 0; i < GENERAL_REGISTERS; i++)
        run.now.general[i] =
            registers_know(registers, order[i]) ? registers->value[order[i]] : UNKNOWN;
    if (result)
        run.now.general[RAX] = (uint32_t)*result;
    reader->read(reader->context, address_of(run.stack_start), run.now.stack, STACK_BYTES);
    LoopState settled = run.now;
    bool repeats = false;
    for (int steps = 1; steps <= MOST_STEPS && !run.ended && !repeats; steps++) {
        step(&run);
        if (run.failures >= FAILURES && !run.ended)
            return run.failed;
        repeats = steps > SETTLED_STEP && memcmp(&settled, &run.now, sizeof settled) == 0;
        if (steps == SETTLED_STEP)
            settled = run.now;
    }
    /* A loop that counts its rounds never repeats, but says that it waits by pausing. */
    const bool watches = !run.ended && !run.slept && run.watched && (repeats || run.relaxed);
    return watches ? (BusyLoop){LOOP_WATCHES, address_of(run.watched)} : (BusyLoop){0};
}
