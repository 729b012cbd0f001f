/* The instructions of x86-64 for arch/interpreter.h. */
#include "arch/interpreter.h"

#include "decoder.h"

void interpreter_take_flags(Interpreter *run, uint32_t flags)
{
    run->carry = flags & 1;
    run->zero = flags >> 6 & 1;
    run->sign = flags >> 7 & 1;
    run->overflow = flags >> 11 & 1;
}

static uint64_t *general(Interpreter *run, ZydisRegister name)
{
    static const DwarfRegister order[] = {
        DWARF_RAX, DWARF_RCX, DWARF_RDX, DWARF_RBX, DWARF_SP,  DWARF_FP,  DWARF_RSI, DWARF_RDI,
        DWARF_R8,  DWARF_R9,  DWARF_R10, DWARF_R11, DWARF_R12, DWARF_R13, DWARF_R14, DWARF_R15};
    const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    const bool is_high_byte = name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH;
    const bool known = whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15 && !is_high_byte;
    run->ended |= !known;
    return &run->now.general[order[known ? whole - ZYDIS_REGISTER_RAX : 0]];
}

static uint64_t address_in(Interpreter *run, const ZydisDecodedOperand *operand)
{
    uint64_t address = (uint64_t)operand->mem.disp.value;
    if (operand->mem.base)
        address += operand->mem.base == ZYDIS_REGISTER_RIP ? run->now.general[DWARF_PC]
                                                           : *general(run, operand->mem.base);
    return operand->mem.index ? address + *general(run, operand->mem.index) * operand->mem.scale
                              : address;
}

static uint64_t get(Interpreter *run, const ZydisDecodedOperand *operand)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return operand->imm.value.u + (operand->imm.is_relative ? run->now.general[DWARF_PC] : 0);
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
        return low_bits(*general(run, operand->reg.value), operand->size);
    /* That is how the stack protector reads its constant. */
    if (operand->mem.segment == ZYDIS_REGISTER_FS)
        return UNKNOWN;
    return interpreter_load(run, address_in(run, operand), operand->size);
}

static void set(Interpreter *run, const ZydisDecodedOperand *operand, uint64_t value)
{
    if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER) {
        interpreter_store(run, address_in(run, operand), operand->size, value);
        return;
    }
    uint64_t *whole = general(run, operand->reg.value);
    const uint64_t kept = operand->size < 32 ? *whole - low_bits(*whole, operand->size) : 0;
    *whole = kept | low_bits(value, operand->size);
}

static void push(Interpreter *run, uint64_t value)
{
    interpreter_store(run, run->now.general[DWARF_SP] -= sizeof value, 64, value);
}

static uint64_t pop(Interpreter *run)
{
    run->now.general[DWARF_SP] += sizeof(uint64_t);
    return interpreter_load(run, run->now.general[DWARF_SP] - sizeof(uint64_t), 64);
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
        interpreter_subtract(run, run->now.general[DWARF_RAX], old, to->size);
        stored = run->zero ? offered : old;
        run->now.general[DWARF_RAX] = old;
    }
    if (word)
        interpreter_exchange(run, word, to->size, old, stored);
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
        result = interpreter_add(run, a, b, bits);
        break;
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_DEC:
    case ZYDIS_MNEMONIC_CMP:
        result = interpreter_subtract(run, a, b, bits);
        break;
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_TEST:
        result = interpreter_test(run, a & b, bits);
        break;
    case ZYDIS_MNEMONIC_OR:
        result = interpreter_test(run, a | b, bits);
        break;
    case ZYDIS_MNEMONIC_XOR:
        result = interpreter_test(run, a ^ b, bits);
        break;
    case ZYDIS_MNEMONIC_SHL:
        result = interpreter_test(run, a << b % bits, bits);
        break;
    case ZYDIS_MNEMONIC_SHR:
        result = interpreter_test(run, a >> b % bits, bits);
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
           (to->type == ZYDIS_OPERAND_TYPE_REGISTER ||
            interpreter_on_stack(run, address_in(run, to)));
}

static void interpret_others(Interpreter *run, const Decoded *instruction)
{
    const ZydisDecodedOperand *to = &instruction->operands[0];
    const uint8_t opcode = instruction->is.opcode;
    const ZydisInstructionCategory category = instruction->is.meta.category;
    if (category == ZYDIS_CATEGORY_COND_BR && opcode >> 4 != 0xe) {
        if (condition_holds(run, opcode))
            run->now.general[DWARF_PC] = get(run, to);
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
        run->now.general[DWARF_SP] = run->now.general[DWARF_FP];
        run->now.general[DWARF_FP] = pop(run);
        break;
    case ZYDIS_MNEMONIC_RET:
        run->now.general[DWARF_PC] = pop(run);
        break;
    case ZYDIS_MNEMONIC_CALL:
    case ZYDIS_MNEMONIC_JMP: {
        const uint64_t watched = run->watched, target = get(run, to);
        run->watched = watched;
        if (instruction->is.mnemonic == ZYDIS_MNEMONIC_CALL)
            push(run, run->now.general[DWARF_PC]);
        if (interpreter_transfer(run, target))
            run->now.general[DWARF_PC] = pop(run);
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

void interpreter_step(Interpreter *run)
{
    uint8_t bytes[LONGEST_INSTRUCTION];
    Decoded instruction;
    const size_t size = run->reader->read(
        run->reader->context, address_of(run->now.general[DWARF_PC]), bytes, sizeof bytes);
    run->ended = !ZYAN_SUCCESS(
        ZydisDecoderDecodeFull(decoder(), bytes, size, &instruction.is, instruction.operands));
    if (run->ended)
        return;
    run->now.general[DWARF_PC] += instruction.is.length;
    interpret(run, &instruction);
}
