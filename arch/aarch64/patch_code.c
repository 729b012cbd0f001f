/* No cache needs maintenance here: every byte reaches a target through /proc/PID/mem, and the
 * kernel cleans the data cache and invalidates the instruction cache for an executable page. */
#include "arch/aarch64/instructions.h"
#include "arch/moved_code.h"

#include <glib.h>

enum { REACH = (128 << 20) - (1 << 20), OP_REGISTER = 17, WRAPPED_OP_REGISTER = 3 };

#define B 0x14000000U
#define BL 0x94000000U
#define XPACLRI 0xd50320ffU

/* With BTI, an indirect call must land on bti, paciasp or pacibsp. A jump leaves that in place, so
 * every patch changes one instruction, which other processors see whole or not at all. */
static size_t landing_size(const uint8_t *bytes)
{
    const Instruction first = instruction_in(bytes);
    return matches(first, 0xffffff3f, 0xd503241f) || matches(first, 0xffffffbf, 0xd503233f)
               ? INSTRUCTION_SIZE
               : 0;
}

size_t movable_bytes_patched(const Function *function, size_t patch_size)
{
    const bool keeps_landing = patch_size == JUMP_SIZE && function->available >= INSTRUCTION_SIZE;
    return INSTRUCTION_SIZE + (keeps_landing ? landing_size(function->bytes) : 0);
}

bool movable_at(const Function *function, size_t offset, Movable *instruction)
{
    if (offset + INSTRUCTION_SIZE > function->available)
        return false;
    const Instruction word = instruction_in(function->bytes + offset);
    const Transfer transfer = transfer_of(word);
    const size_t count = transfer.is_direct && transfer.flow != FLOW_JUMP ? 3
                         : is_address(word)                               ? 2
                                                                          : 1;
    *instruction =
        (Movable){transfer.flow == FLOW_CALL && transfer.is_direct ? MOVE_CALL
                  : transfer.is_direct                             ? MOVE_BRANCH
                  : word == NOP || word == 0                       ? MOVE_PADDING
                                                                   : MOVE_PLAIN,
                  INSTRUCTION_SIZE, count * INSTRUCTION_SIZE, offset + (size_t)transfer.distance};
    return true;
}

bool code_can_reach(Address from, Address to)
{
    return ABS((int64_t)(address_value(to) - address_value(from))) < REACH;
}

/* The instruction is number `index` of those at `start`. */
static Instruction branch(Instruction kind, Address start, int index, Address to)
{
    const uint64_t distance = address_value(to) - address_value(start);
    return kind | field((uint32_t)(distance / INSTRUCTION_SIZE) - (uint32_t)index, 0, 26);
}

/* adrp and add. Fails beyond their reach. */
static bool form_address(Instruction code[2], Address at, unsigned which, uint64_t value)
{
    const uint32_t pages = (uint32_t)((value >> 12) - (address_value(at) >> 12));
    code[0] = 0x90000000 | field(pages, 0, 2) << 29 | field(pages, 2, 19) << 5 | which;
    code[1] = 0x91000000 | field((uint32_t)value, 0, 12) << 10 | which << 5 | which;
    return which != SP_OR_ZERO &&
           address_formed(code[0], address_value(at)) + immediate_of_add(code[1]) == value;
}

bool movable_write(const Function *function, size_t offset, Address at, Address target,
                   uint8_t *out)
{
    const Instruction word = instruction_in(function->bytes + offset);
    const uint64_t old = address_value(function->address) + offset;
    const Transfer transfer = transfer_of(word);
    Instruction code[3] = {word};
    Access access;
    bool fits = !target || code_can_reach(at, target);
    if (is_address(word)) {
        fits = form_address(code, at, rd(word), address_formed(word, old));
    } else if (!transfer.is_direct) {
        fits = !(access_of(word, &access) && access.is_literal);
    } else if (transfer.flow == FLOW_JUMP) {
        code[0] = branch(B, at, 0, target);
    } else if (transfer.flow == FLOW_CALL) {
        fits &= form_address(code, at, LINK, old + INSTRUCTION_SIZE);
        code[2] = branch(B, at, 2, target);
    } else {
        /* A condition has a short reach, so it only chooses between two plain branches. */
        const uint32_t distance = matches(word, 0x7e000000, 0x36000000) ? 0x3fff : 0x7ffff;
        code[0] = (word & ~(distance << 5)) | 2 << 5;
        code[1] = B | 2;
        code[2] = branch(B, at, 2, target);
    }
    Movable movable;
    if (!fits || !movable_at(function, offset, &movable))
        return false;
    memcpy(out, code, movable.moved_length);
    return true;
}

void code_write_jump(uint8_t bytes[JUMP_SIZE], Address at, Address to)
{
    const size_t skipped = landing_size(bytes);
    const Instruction jump = branch(B, at, skipped > 0, to);
    memcpy(bytes + skipped, &jump, sizeof jump);
}

Address code_jump_target(const uint8_t bytes[JUMP_SIZE], Address at)
{
    const size_t skipped = landing_size(bytes);
    const Transfer transfer = transfer_of(instruction_in(bytes + skipped));
    return transfer.flow == FLOW_JUMP && transfer.is_direct
               ? address_add(at, (int64_t)skipped + transfer.distance)
               : NULL;
}

void code_write_far_jump(uint8_t bytes[FAR_JUMP_SIZE], Address to)
{
    static const Instruction through_next_word[] = {0x58000050, 0xd61f0200}; /* ldr x16; br x16 */
    memcpy(bytes, through_next_word, sizeof through_next_word);
    memcpy(bytes + sizeof through_next_word, &to, sizeof(Address));
}

void code_write_trap(uint8_t bytes[TRAP_SIZE])
{
    memcpy(bytes, &(Instruction){BRK}, TRAP_SIZE);
}

void code_write_nop(uint8_t bytes[TRAP_SIZE])
{
    memcpy(bytes, &(Instruction){NOP}, TRAP_SIZE);
}

/* The return address lies above what is dropped. */
void code_write_return_trap(uint8_t bytes[RETURN_TRAP_SIZE], uint8_t dropped)
{
    const Instruction code[] = {
        BRK,
        0xf94003fe | dropped / 8U << 10,   /* ldr x30, [sp, #dropped] */
        0x910003ff | (dropped + 8U) << 10, /* add sp, sp, #dropped + 8 */
        RET,
    };
    memcpy(bytes, code, sizeof code);
}

/* A paciasp that was left in place has signed the return address, and its moved copy will again. So
 * each stub first takes the signature off. */
void code_write_stub(uint8_t bytes[HOOK_STUB_SIZE], Address at, uint32_t op, bool wrapped,
                     Address entry)
{
    const unsigned holder = wrapped ? WRAPPED_OP_REGISTER : OP_REGISTER;
    const Instruction low = 0x52800000 | field(op, 0, 16) << 5 | holder;   /* movz */
    const Instruction high = 0x72a00000 | field(op, 16, 16) << 5 | holder; /* movk */
    const Instruction before[HOOK_STUB_SIZE / INSTRUCTION_SIZE] = {
        XPACLRI,
        low,
        high,
        0xa9bf7bfd, /* stp x29, x30, [sp, #-16]! */
        branch(BL, at, 4, entry),
        0xa8c17bfd, /* ldp x29, x30, [sp], #16 */
        0xb4000050, /* cbz x16, displaced code */
        RET,
    };
    const Instruction around[HOOK_STUB_SIZE / INSTRUCTION_SIZE] = {
        XPACLRI,
        low,
        high,
        0x100000a4, /* adr x4, displaced code */
        branch(B, at, 4, entry),
    };
    memcpy(bytes, wrapped ? around : before, HOOK_STUB_SIZE);
}
