#include "arch/moved_code.h"
#include "arch/x86_64/decoder.h"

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

size_t movable_bytes_patched(const Function *function G_GNUC_UNUSED, size_t patch_size)
{
    return patch_size;
}

/* Every start waits for this, so operands are skipped. */
bool movable_at(const Function *function, size_t offset, Movable *movable)
{
    ZydisDecoder brief = *decoder();
    ZydisDecoderEnableMode(&brief, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
    Instruction instruction;
    if (!decode_with(&brief, function, offset, &instruction))
        return false;
    const MoveKind kind = is_padding(&instruction)                      ? MOVE_PADDING
                          : !is_branch(&instruction)                    ? MOVE_PLAIN
                          : instruction.mnemonic == ZYDIS_MNEMONIC_CALL ? MOVE_CALL
                                                                        : MOVE_BRANCH;
    *movable = (Movable){kind, instruction.length, moved_size(&instruction),
                         branch_target(&instruction, offset)};
    return true;
}

bool movable_write(const Function *function, size_t offset, Address at, Address target,
                   uint8_t *out)
{
    Instruction instruction;
    if (!decode_with(decoder(), function, offset, &instruction))
        return false;
    const Address old_next = address_add(function->address, (int64_t)(offset + instruction.length));
    if (!is_branch(&instruction)) {
        memcpy(out, function->bytes + offset, instruction.length);
        return !(instruction.attributes & ZYDIS_ATTRIB_IS_RELATIVE) ||
               put_distance(out + instruction.raw.disp.offset, address_add(at, instruction.length),
                            address_add(old_next, instruction.raw.disp.value));
    }
    size_t opcode_size = 1;
    if (instruction.mnemonic == ZYDIS_MNEMONIC_CALL) {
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
