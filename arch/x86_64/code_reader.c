#include "arch/x86_64/decoder.h"

#include <glib.h>
#include <string.h>

enum { WORD = 8 };

const ZydisDecoder *decoder(void)
{
    static ZydisDecoder shared;
    static bool ready;
    if (!ready)
        ready = ZYAN_SUCCESS(
            ZydisDecoderInit(&shared, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64));
    return &shared;
}

bool decoder_read(CodeReader code, uint64_t at, Decoded *instruction)
{
    uint8_t bytes[LONGEST_INSTRUCTION];
    const size_t size = code.read(code.source, at, bytes, sizeof bytes);
    instruction->at = at;
    return ZYAN_SUCCESS(
        ZydisDecoderDecodeFull(decoder(), bytes, size, &instruction->is, instruction->operands));
}

/* What a direct branch or a rip-relative operand refers to; 0 for any other. */
static uint64_t referent(const Decoded *instruction, size_t which, ZydisOperandType type)
{
    const ZydisDecodedOperand *operand = &instruction->operands[which];
    ZyanU64 address = 0;
    if (operand->type == type)
        ZydisCalcAbsoluteAddress(&instruction->is, operand, instruction->at, &address);
    return address;
}

static bool is_register(const ZydisDecodedOperand *operand, ZydisRegister which)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
           ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value) ==
               which;
}

bool instruction_writes(const Decoded *instruction, size_t operands, ZydisRegister which)
{
    for (size_t i = 0; i < operands; i++)
        if (is_register(&instruction->operands[i], which) &&
            instruction->operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            return true;
    return false;
}

static bool writes(const Decoded *instruction, ZydisRegister which)
{
    return instruction_writes(instruction, instruction->is.operand_count_visible, which);
}

/* Whether the instruction sets its destination to `base` plus a constant. */
static bool copies(const Decoded *instruction, ZydisRegister base, int64_t *plus)
{
    const ZydisDecodedOperand *source = &instruction->operands[1];
    *plus = 0;
    switch (instruction->is.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
        return is_register(source, base);
    case ZYDIS_MNEMONIC_LEA:
        *plus = source->mem.disp.value;
        return source->mem.base == base && source->mem.index == ZYDIS_REGISTER_NONE;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        if (source->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
            return false;
        *plus = instruction->is.mnemonic == ZYDIS_MNEMONIC_ADD ? source->imm.value.s
                                                               : -source->imm.value.s;
        return is_register(instruction->operands, base);
    default:
        return false;
    }
}

static void summarize_stack(const Decoded *instruction, InstructionSummary *summary)
{
    const ZydisMnemonic mnemonic = instruction->is.mnemonic;
    const bool leaves = mnemonic == ZYDIS_MNEMONIC_LEAVE;
    if (mnemonic == ZYDIS_MNEMONIC_PUSH || mnemonic == ZYDIS_MNEMONIC_PUSHFQ) {
        summary->sp_plus = -WORD;
    } else if (mnemonic == ZYDIS_MNEMONIC_POP || mnemonic == ZYDIS_MNEMONIC_POPFQ ||
               mnemonic == ZYDIS_MNEMONIC_RET || leaves) {
        summary->sp = leaves ? SP_FROM_FP : SP_FROM_SP;
        summary->sp_plus = WORD;
        summary->fp = leaves || writes(instruction, ZYDIS_REGISTER_RBP) ? FP_POPPED : FP_UNTOUCHED;
        summary->fp_plus = -WORD;
    } else if (writes(instruction, ZYDIS_REGISTER_RSP)) {
        if (!copies(instruction, ZYDIS_REGISTER_RSP, &summary->sp_plus))
            summary->sp =
                copies(instruction, ZYDIS_REGISTER_RBP, &summary->sp_plus) ? SP_FROM_FP : SP_LOST;
    } else if (writes(instruction, ZYDIS_REGISTER_RBP)) {
        summary->fp = copies(instruction, ZYDIS_REGISTER_RSP, &summary->fp_plus) ? FP_INTO_FRAME
                                                                                 : FP_OVERWRITTEN;
    }
}

static void summarize_memory(const Decoded *instruction, InstructionSummary *summary)
{
    enum { LOWEST_ADDRESS = 0x400000 };
    if (instruction->is.mnemonic == ZYDIS_MNEMONIC_NOP ||
        instruction->is.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE)
        return;
    summary->works_on_memory = instruction->operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY;
    for (size_t i = 0; i < instruction->is.operand_count_visible; i++) {
        const ZydisDecodedOperand *operand = &instruction->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
            summary->uses_global |= operand->imm.value.s >= LOWEST_ADDRESS;
        if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || operand->mem.segment == ZYDIS_REGISTER_FS)
            continue;
        const ZydisRegister base = operand->mem.base;
        summary->global = referent(instruction, i, ZYDIS_OPERAND_TYPE_MEMORY);
        if (base == ZYDIS_REGISTER_RIP || base == ZYDIS_REGISTER_NONE)
            summary->uses_global = true;
        else if (base == ZYDIS_REGISTER_RBP)
            summary->uses_fp_memory = true;
        else if (base != ZYDIS_REGISTER_RSP)
            summary->uses_pointer = true;
    }
}

static void summarize_copy(const Decoded *instruction, InstructionSummary *summary)
{
    const ZydisDecodedOperand *operands = instruction->operands, *source = &operands[1];
    if (instruction->is.mnemonic == ZYDIS_MNEMONIC_LEA) {
        summary->loaded = referent(instruction, 1, ZYDIS_OPERAND_TYPE_MEMORY);
        summary->loaded_is_position = source->mem.base == ZYDIS_REGISTER_RIP;
    } else if (instruction->is.mnemonic == ZYDIS_MNEMONIC_MOV &&
               source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        summary->loaded = source->imm.value.u;
    }
    if (instruction->is.operand_count_visible != 2 ||
        operands[0].type != ZYDIS_OPERAND_TYPE_REGISTER ||
        !(operands[0].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
        return;
    const ZydisRegister to = operands[0].reg.value;
    summary->passes_result =
        source->type == ZYDIS_OPERAND_TYPE_REGISTER && source->reg.value == ZYDIS_REGISTER_EAX &&
        (to == ZYDIS_REGISTER_EDI || to == ZYDIS_REGISTER_ESI || to == ZYDIS_REGISTER_EDX);
    summary->overwrites_result = to == ZYDIS_REGISTER_EAX || to == ZYDIS_REGISTER_RAX;
}

bool code_summarize(CodeReader code, uint64_t at, InstructionSummary *summary)
{
    static const Flow flows[ZYDIS_CATEGORY_MAX_VALUE + 1] = {
        [ZYDIS_CATEGORY_CALL] = FLOW_CALL,
        [ZYDIS_CATEGORY_SYSCALL] = FLOW_SYSCALL,
        [ZYDIS_CATEGORY_COND_BR] = FLOW_BRANCH,
        [ZYDIS_CATEGORY_UNCOND_BR] = FLOW_JUMP};
    Decoded instruction;
    if (!decoder_read(code, at, &instruction))
        return false;
    const ZydisMnemonic is = instruction.is.mnemonic;
    *summary = (InstructionSummary){
        .end = at + instruction.is.length,
        .flow = is == ZYDIS_MNEMONIC_RET ? FLOW_RETURN : flows[instruction.is.meta.category],
        .falls_through = is != ZYDIS_MNEMONIC_JMP && is != ZYDIS_MNEMONIC_RET &&
                         is != ZYDIS_MNEMONIC_HLT && is != ZYDIS_MNEMONIC_UD2 &&
                         is != ZYDIS_MNEMONIC_INT3,
        .target = referent(&instruction, 0, ZYDIS_OPERAND_TYPE_IMMEDIATE),
    };
    summarize_stack(&instruction, summary);
    summarize_memory(&instruction, summary);
    summarize_copy(&instruction, summary);
    return true;
}

bool code_follows_call(CodeReader code, uint64_t at, uint64_t *callee)
{
    static const uint8_t lengths[] = {5, 2, 3, 6, 7, 4};
    for (size_t i = 0; i < G_N_ELEMENTS(lengths); i++) {
        Decoded instruction;
        if (decoder_read(code, at - lengths[i], &instruction) &&
            instruction.is.length == lengths[i] && instruction.is.mnemonic == ZYDIS_MNEMONIC_CALL) {
            *callee = referent(&instruction, 0, ZYDIS_OPERAND_TYPE_IMMEDIATE);
            return true;
        }
    }
    return false;
}

bool code_follows_pointer_call(CodeReader code, uint64_t at, uint64_t *pointer)
{
    enum { LENGTH = 6 };
    Decoded instruction;
    if (!decoder_read(code, at - LENGTH, &instruction) || instruction.is.length != LENGTH ||
        instruction.is.mnemonic != ZYDIS_MNEMONIC_CALL)
        return false;
    *pointer = referent(&instruction, 0, ZYDIS_OPERAND_TYPE_MEMORY);
    return *pointer != 0;
}

bool code_is_stub(CodeReader code, uint64_t at, uint64_t *pointer)
{
    enum { LONGEST_PREAMBLE = 2 }; /* endbr64, and mold's load of the entry's number */
    Decoded instruction;
    for (int i = 0; i <= LONGEST_PREAMBLE && decoder_read(code, at, &instruction); i++) {
        if (instruction.is.mnemonic == ZYDIS_MNEMONIC_JMP) {
            *pointer = referent(&instruction, 0, ZYDIS_OPERAND_TYPE_MEMORY);
            return *pointer != 0;
        }
        if (instruction.is.mnemonic != ZYDIS_MNEMONIC_ENDBR64 &&
            !writes(&instruction, ZYDIS_REGISTER_R11))
            break;
        at += instruction.is.length;
    }
    return false;
}

bool code_is_sigreturn(CodeReader code, uint64_t at)
{
    /* mov $15, %rax; syscall */
    static const uint8_t sigreturn[] = {0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05};
    uint8_t bytes[sizeof sigreturn];
    return code.read(code.source, at, bytes, sizeof bytes) == sizeof bytes &&
           memcmp(bytes, sigreturn, sizeof bytes) == 0;
}
