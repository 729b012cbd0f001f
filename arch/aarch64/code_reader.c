#include "arch/aarch64/instructions.h"

enum { LOOK_BACK = 16 };

typedef struct {
    bool is_known, is_position;
    uint64_t value;
} Constant;

/* mov between two general registers. */
static bool is_copy(Instruction word)
{
    return matches(word, 0x7fe0ffe0, 0x2a0003e0);
}

/* Of a register other than the stack pointer, apart from write-back. */
static bool writes(Instruction word, unsigned which)
{
    Access access;
    if (access_of(word, &access))
        return access.loads && !access.is_vector &&
               (rd(word) == which || (access.is_pair && access.second == which));
    const bool computes = matches(word, 0x1c000000, 0x10000000) ||
                          (matches(word, 0x0e000000, 0x0a000000) &&
                           !matches(word, 0x1fe00000, 0x1a400000)); /* but for ccmp */
    return (computes || matches(word, 0xfff00000, 0xd5300000)) && rd(word) == which; /* or mrs */
}

static int64_t added_by(Instruction word)
{
    return field(word, 30, 1) ? -(int64_t)immediate_of_add(word) : (int64_t)immediate_of_add(word);
}

/* What a register holds before an instruction, if those just before it have built a constant. */
static Constant constant_before(CodeReader code, uint64_t at, unsigned which)
{
    uint64_t plus = 0;
    Instruction word;
    for (int i = 0; i < LOOK_BACK && which != SP_OR_ZERO &&
                    instruction_read(code, at -= INSTRUCTION_SIZE, &word);
         i++) {
        const Flow flow = transfer_of(word).flow;
        if (flow == FLOW_JUMP || flow == FLOW_RETURN || (flow == FLOW_CALL && which < DWARF_X19))
            break;
        if (!writes(word, which))
            continue;
        if (is_address(word))
            return (Constant){true, true, address_formed(word, at) + plus};
        if (is_move_wide(word) && !is_movk(word))
            return (Constant){true, false, value_moved_wide(word, 0) + plus};
        if (!is_add_immediate(word) && !is_copy(word))
            break;
        plus += is_copy(word) ? 0 : (uint64_t)added_by(word);
        which = is_copy(word) ? rm(word) : rn(word);
    }
    return (Constant){0};
}

/* Whether it sets rd() to rn() plus a constant. A large frame has that in a register. */
static bool adds_constant(CodeReader code, uint64_t at, Instruction word, int64_t *plus)
{
    if (matches(word, 0xbf800000, 0x91000000)) {
        *plus = added_by(word);
        return true;
    }
    const Constant size =
        matches(word, 0xbfe0fc00, 0x8b206000) ? constant_before(code, at, rm(word)) : (Constant){0};
    *plus = (int64_t)(field(word, 30, 1) ? -size.value : size.value);
    return size.is_known && !size.is_position && size.value <= UINT32_MAX;
}

/* add, sub and the logical immediates name the stack pointer, unless they set the flags. */
static bool writes_sp(Instruction word)
{
    return rd(word) == SP_OR_ZERO &&
           (matches(word, 0x3f800000, 0x11000000) || matches(word, 0x3fe00000, 0x0b200000) ||
            (matches(word, 0x1f800000, 0x12000000) && field(word, 29, 2) != 3));
}

static void summarize_arithmetic(CodeReader code, uint64_t at, Instruction word,
                                 InstructionSummary *summary)
{
    if (writes_sp(word))
        summary->sp = !adds_constant(code, at, word, &summary->sp_plus) ? SP_LOST
                      : rn(word) == SP_OR_ZERO                          ? SP_FROM_SP
                      : rn(word) == FP                                  ? SP_FROM_FP
                                                                        : SP_LOST;
    else if (writes(word, FP))
        summary->fp = rn(word) == SP_OR_ZERO && adds_constant(code, at, word, &summary->fp_plus)
                          ? FP_INTO_FRAME
                          : FP_OVERWRITTEN;
    if (rd(word) == SP_OR_ZERO || !writes(word, rd(word)))
        return;
    /* An adrp alone gives only a page. */
    const Constant made = is_address(word) && word >> 31
                              ? (Constant){0}
                              : constant_before(code, summary->end, rd(word));
    summary->loaded = made.value;
    summary->loaded_is_position = made.is_position;
    summary->uses_global = is_address(word);
    summary->global = made.is_position ? made.value : 0;
    summary->passes_result = is_copy(word) && rm(word) == 0 && rd(word) <= 2;
}

/* From the new stack pointer to where the instruction loads or stores a register; false if not. */
static bool find_slot(Instruction word, const Access *access, unsigned which, int64_t *plus)
{
    const bool is_second = access->is_pair && access->second == which;
    *plus = access->offset - access->write_back + (is_second ? access->size : 0);
    return rn(word) == SP_OR_ZERO && access->kind == ACCESS_PLAIN && !access->is_vector &&
           !access->is_indexed && access->size == sizeof(uint64_t) &&
           (rd(word) == which || is_second);
}

static void summarize_access(CodeReader code, uint64_t at, Instruction word, const Access *access,
                             InstructionSummary *summary)
{
    summary->works_on_memory = !access->loads || access->kind != ACCESS_PLAIN;
    const Constant base =
        access->is_literal ? (Constant){true, true, at} : constant_before(code, at, rn(word));
    summary->uses_global = base.is_position;
    summary->global = base.is_position ? base.value + (uint64_t)access->offset : 0;
    summary->uses_fp_memory = !summary->uses_global && rn(word) == FP;
    summary->uses_pointer = !summary->uses_global && rn(word) < FP;
    if (writes(word, FP))
        summary->fp = FP_OVERWRITTEN;
    if (access->is_literal)
        return;
    summary->sp_plus = rn(word) == SP_OR_ZERO ? access->write_back : 0;
    if (access->loads && find_slot(word, access, FP, &summary->fp_plus))
        summary->fp = FP_POPPED;
    if (find_slot(word, access, LINK, &summary->link_plus))
        summary->link = access->loads ? LINK_RESTORED : LINK_SAVED;
}

bool code_summarize(CodeReader code, uint64_t at, InstructionSummary *summary)
{
    Instruction word;
    if (!instruction_read(code, at, &word))
        return false;
    const Transfer transfer = transfer_of(word);
    const bool stops = matches(word, 0xffe0001f, BRK) || word >> 16 == 0; /* or udf */
    *summary = (InstructionSummary){
        .end = at + INSTRUCTION_SIZE,
        .flow = word == SVC ? FLOW_SYSCALL : transfer.flow,
        .falls_through = transfer.flow != FLOW_JUMP && transfer.flow != FLOW_RETURN && !stops,
        .target = transfer.is_direct ? at + (uint64_t)transfer.distance : 0,
        .overwrites_result = writes(word, 0),
    };
    Access access;
    if (access_of(word, &access))
        summarize_access(code, at, word, &access, summary);
    else
        summarize_arithmetic(code, at, word, summary);
    return true;
}

bool code_follows_call(CodeReader code, uint64_t at, uint64_t *callee)
{
    Instruction word;
    if (!instruction_read(code, at -= INSTRUCTION_SIZE, &word))
        return false;
    const Transfer transfer = transfer_of(word);
    *callee = transfer.is_direct ? at + (uint64_t)transfer.distance : 0;
    return transfer.flow == FLOW_CALL;
}

/* Whether this loads a word from a fixed place into the register, and from where. */
static bool loads_pointer(CodeReader code, uint64_t at, Instruction word, unsigned which,
                          uint64_t *pointer)
{
    if (!matches(word, 0xffc0001f, 0xf9400000 | which))
        return false;
    const Constant base = constant_before(code, at, rn(word));
    *pointer = base.value + field(word, 10, 12) * sizeof(uint64_t);
    return base.is_position;
}

bool code_follows_pointer_call(CodeReader code, uint64_t at, uint64_t *pointer)
{
    Instruction call, word;
    if (!instruction_read(code, at -= INSTRUCTION_SIZE, &call) ||
        transfer_of(call).flow != FLOW_CALL || transfer_of(call).is_direct)
        return false;
    for (int i = 0; i < LOOK_BACK && instruction_read(code, at -= INSTRUCTION_SIZE, &word) &&
                    transfer_of(word).flow == FLOW_OTHER;
         i++)
        if (writes(word, rn(call)))
            return loads_pointer(code, at, word, rn(call), pointer);
    return false;
}

/* [bti c;] adrp x16; ldr x17, [x16, ...]; add x16, x16, ...; [autia1716;] br x17 */
bool code_is_stub(CodeReader code, uint64_t at, uint64_t *pointer)
{
    enum { LONGEST_STUB = 6, FIRST_SCRATCH = 16, SECOND_SCRATCH = 17 };
    const Instruction jump = 0xd61f0000 | SECOND_SCRATCH << 5;
    bool has_loaded = false;
    Instruction word;
    for (int i = 0; i < LONGEST_STUB && instruction_read(code, at, &word);
         i++, at += INSTRUCTION_SIZE) {
        if (writes(word, SECOND_SCRATCH))
            has_loaded = loads_pointer(code, at, word, SECOND_SCRATCH, pointer);
        else if (!is_hint(word) && !writes(word, FIRST_SCRATCH))
            return word == jump && has_loaded;
    }
    return false;
}

bool code_is_sigreturn(CodeReader code, uint64_t at)
{
    Instruction first, second;
    return instruction_read(code, at, &first) && first == 0xd2801168 && /* mov x8, #139 */
           instruction_read(code, at + INSTRUCTION_SIZE, &second) && second == SVC;
}
