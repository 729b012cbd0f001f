#include "arch/patch_code.h"

#include "arch/x86_64/decoder.h"
#include "base/each.h"

#include <glib.h>
#include <string.h>

enum {
    TRAP_BYTE = 0xcc,
    NOP = 0x90,
    JUMP_OPCODE = 0xe9,
    BRANCH_SIZE = 6,
    REACH = INT32_MAX - (1 << 20)
};

typedef ZydisDecodedInstruction Instruction;

static bool decode_with(const ZydisDecoder *chosen, const Function *function, size_t offset,
                        Instruction *instruction)
{
    return offset < function->available &&
           ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(chosen, NULL, function->bytes + offset,
                                                      function->available - offset, instruction));
}

static bool decode(const Function *function, size_t offset, Instruction *instruction)
{
    return decode_with(decoder(), function, offset, instruction);
}

static bool is_branch(const Instruction *instruction)
{
    return instruction->raw.imm[0].is_relative;
}

/* From the start of the function; huge if it lies before. */
static size_t branch_target(const Instruction *instruction, size_t offset)
{
    return offset + instruction->length + (size_t)instruction->raw.imm[0].value.s;
}

static bool is_padding(const Instruction *instruction)
{
    return instruction->mnemonic == ZYDIS_MNEMONIC_NOP ||
           instruction->mnemonic == ZYDIS_MNEMONIC_INT3;
}

typedef struct {
    size_t end, target;
} Branch;

/* Returns whether it reached the end. Every start waits for this, so operands are skipped. */
static bool list_branches(const Function *function, GArray *branches)
{
    ZydisDecoder brief = *decoder();
    ZydisDecoderEnableMode(&brief, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
    Instruction instruction;
    for (size_t offset = 0; offset < function->size; offset += instruction.length) {
        if (!decode_with(&brief, function, offset, &instruction))
            return false;
        const Branch branch = {offset + instruction.length, branch_target(&instruction, offset)};
        if (is_branch(&instruction) && instruction.mnemonic != ZYDIS_MNEMONIC_CALL)
            g_array_append_val(branches, branch);
    }
    return true;
}

/* The end of the last instruction beyond the span that branches below `limit`; else the span. */
static size_t last_branch_into(const GArray *branches, size_t span, size_t limit)
{
    EACH (const Branch, branch, branches)
        if (branch->target < limit)
            span = MAX(span, branch->end);
    return span;
}

size_t code_span_to_move(const Function *function, size_t patch_size)
{
    g_autoptr(GArray) branches = g_array_new(false, false, sizeof(Branch));
    /* A branch that we cannot see might land inside the jump. */
    if (!list_branches(function, branches) && patch_size > TRAP_SIZE)
        return 0;
    size_t span = 0;
    for (Instruction instruction; span < patch_size; span += instruction.length)
        if (!decode(function, span, &instruction) ||
            (span >= function->size && !is_padding(&instruction)))
            return 0;
    /* Code left in place must never lead back to the patch, by any route. */
    for (size_t limit = patch_size, end; (end = last_branch_into(branches, span, limit)) > span;)
        limit = span = end;
    return span <= UINT8_MAX ? span : 0;
}

bool code_can_reach(Address from, Address to)
{
    return ABS((int64_t)(address_value(to) - address_value(from))) < REACH;
}

/* Stores the distance from `next`, the end of the instruction. */
static bool put_distance(uint8_t *field, Address next, Address to)
{
    const int32_t distance = (int32_t)(address_value(to) - address_value(next));
    memcpy(field, &distance, sizeof distance);
    return code_can_reach(next, to);
}

void code_write_jump(uint8_t bytes[JUMP_SIZE], Address at, Address to)
{
    bytes[0] = JUMP_OPCODE;
    put_distance(bytes + 1, address_add(at, JUMP_SIZE), to);
}

Address code_jump_target(const uint8_t bytes[JUMP_SIZE], Address at)
{
    int32_t distance;
    memcpy(&distance, bytes + 1, sizeof distance);
    return bytes[0] == JUMP_OPCODE ? address_add(at, JUMP_SIZE + (int64_t)distance) : NULL;
}

static bool is_conditional(const Instruction *instruction)
{
    const uint8_t first = instruction->opcode_map == ZYDIS_OPCODE_MAP_0F ? 0x80 : 0x70;
    return is_branch(instruction) && (instruction->opcode & 0xf0) == first;
}

/* A moved call would return to code without unwind tables, so it becomes a push and a jump. */
static const uint8_t call_in_place[] = {
    0xff,        0x35, 0x05, 0, 0, 0, /* push the address that follows the jump */
    JUMP_OPCODE,
};

static size_t moved_size(const Instruction *instruction)
{
    if (!is_branch(instruction))
        return instruction->length;
    if (instruction->mnemonic == ZYDIS_MNEMONIC_CALL)
        return sizeof call_in_place + sizeof(int32_t) + sizeof(uint64_t);
    return is_conditional(instruction) ? BRANCH_SIZE : JUMP_SIZE;
}

/* NULL for the middle of a moved instruction. */
static Address moved_target(const Function *function, size_t span, const MovedCode *moved,
                            Address destination, size_t target)
{
    for (size_t i = 0; i < moved->count; i++)
        if (moved->offsets[i].from == target)
            return address_add(destination, moved->offsets[i].to);
    return target < span ? NULL : address_add(function->address, (int64_t)target);
}

static bool move_instruction(const Function *function, size_t span, Address destination,
                             MovedCode *moved, size_t index)
{
    const size_t from = moved->offsets[index].from;
    uint8_t *const out = moved->bytes + moved->offsets[index].to;
    const Address at = address_add(destination, moved->offsets[index].to);
    Instruction instruction;
    decode(function, from, &instruction);
    const Address old_next = address_add(function->address, (int64_t)(from + instruction.length));
    if (!is_branch(&instruction)) {
        memcpy(out, function->bytes + from, instruction.length);
        return !(instruction.attributes & ZYDIS_ATTRIB_IS_RELATIVE) ||
               put_distance(out + instruction.raw.disp.offset, address_add(at, instruction.length),
                            address_add(old_next, instruction.raw.disp.value));
    }
    const Address target =
        moved_target(function, span, moved, destination, branch_target(&instruction, from));
    if (!target)
        return false;
    size_t opcode_size = 1;
    if (instruction.mnemonic == ZYDIS_MNEMONIC_CALL && from + instruction.length == span) {
        opcode_size = sizeof call_in_place;
        memcpy(out, call_in_place, opcode_size);
        const uint64_t return_address = address_value(old_next);
        memcpy(out + opcode_size + sizeof(int32_t), &return_address, sizeof return_address);
    } else if (is_conditional(&instruction)) {
        opcode_size = 2;
        out[0] = 0x0f;
        out[1] = 0x80 | (instruction.opcode & 0x0f);
    } else if (instruction.mnemonic == ZYDIS_MNEMONIC_JMP) {
        out[0] = JUMP_OPCODE;
    } else {
        return false;
    }
    return put_distance(out + opcode_size, address_add(at, (int64_t)opcode_size + 4), target);
}

bool code_move(const Function *function, size_t span, Address destination, MovedCode *moved)
{
    moved->size = moved->count = 0;
    Instruction instruction;
    for (size_t from = 0; from < span; from += instruction.length, moved->count++) {
        if (moved->count == MOVED_INSTRUCTIONS || !decode(function, from, &instruction) ||
            moved->size + moved_size(&instruction) + JUMP_SIZE > MOVED_SIZE)
            return false;
        moved->offsets[moved->count].from = (uint8_t)from;
        moved->offsets[moved->count].to = (uint8_t)moved->size;
        moved->size += moved_size(&instruction);
    }
    for (size_t i = 0; i < moved->count; i++)
        if (!move_instruction(function, span, destination, moved, i))
            return false;
    const Address end = address_add(destination, (int64_t)moved->size);
    code_write_jump(moved->bytes + moved->size, end, address_add(function->address, (int64_t)span));
    moved->size += JUMP_SIZE;
    return span > 0 && code_can_reach(end, function->address);
}

void code_write_far_jump(uint8_t bytes[FAR_JUMP_SIZE], Address to)
{
    static const uint8_t through_next_word[] = {0xff, 0x25, 0, 0, 0, 0};
    memcpy(bytes, through_next_word, sizeof through_next_word);
    memcpy(bytes + sizeof through_next_word, &to, sizeof(Address));
}

void code_write_trap(uint8_t bytes[TRAP_SIZE])
{
    bytes[0] = TRAP_BYTE;
}

void code_write_nop(uint8_t bytes[TRAP_SIZE])
{
    bytes[0] = NOP;
}

void code_write_return_trap(uint8_t bytes[RETURN_TRAP_SIZE], uint8_t dropped)
{
    const uint8_t code[] = {TRAP_BYTE, 0x48, 0x83, 0xc4, dropped, 0xc3}; /* add to %rsp; ret */
    memcpy(bytes, code, sizeof code);
}

void code_write_stub(uint8_t bytes[HOOK_STUB_SIZE], Address at, uint32_t op, bool wrapped,
                     Address entry)
{
    static const uint8_t before[HOOK_STUB_SIZE] = {
        0x68, 0,    0,    0,    0,    /* push $op */
        0xe8, 0,    0,    0,    0,    /* call entry */
        0x48, 0x8d, 0x64, 0x24, 0x08, /* lea 8(%rsp), %rsp */
        0x66, 0x90,                   /* nop */
    };
    static const uint8_t around[HOOK_STUB_SIZE] = {
        0xb9, 0,    0,    0, 0,       /* mov $op, %ecx */
        0x4c, 0x8d, 0x05, 5, 0, 0, 0, /* lea displaced code, %r8 */
        0xe9, 0,    0,    0, 0,       /* jmp entry */
    };
    const int call_end = wrapped ? HOOK_STUB_SIZE : 10;
    memcpy(bytes, wrapped ? around : before, HOOK_STUB_SIZE);
    memcpy(bytes + 1, &op, sizeof op);
    put_distance(bytes + call_end - 4, address_add(at, call_end), entry);
}
