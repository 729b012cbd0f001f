#include "symbolize/unwind/lost_address_x86_64.h"

#include "symbolize/unwind/instruction_x86_64.h"

enum { LONGEST_LEAD_UP = 8, GENERAL_REGISTERS = 16 };

typedef struct {
    Instruction list[LONGEST_LEAD_UP];
    size_t count;
    uint64_t bias; /* from module offsets to addresses */
    Target *target;
    const MachineState *after;
} LeadUp;

typedef struct {
    bool known;
    uint64_t bits;
} Value;

/* The general registers at one point of the lead-up, in the processor's order. */
typedef struct {
    Value of[GENERAL_REGISTERS];
} Values;

Extent lost_address_lead_up(Module *module, Extent function, uint64_t instruction)
{
    uint64_t recent[LONGEST_LEAD_UP] = {0}, start = function.offset, end = instruction;
    size_t count = 0;
    Instruction next;
    for (uint64_t at = function.offset; at - function.offset < function.size;
         at += next.is.length) {
        if (!instruction_decode((Code){module, NULL}, at, &next))
            return (Extent){0};
        const uint64_t target = instruction_branch_target(&next);
        if (instruction_is_jump(&next) && !target)
            return (Extent){0}; /* a switch may land anywhere */
        if (instruction_is_jump(&next) && target <= instruction)
            start = MAX(start, target);
        if (at > instruction)
            continue;
        recent[count++ % LONGEST_LEAD_UP] = at;
        end = at + next.is.length;
        if (at < instruction && (next.is.meta.category == ZYDIS_CATEGORY_CALL ||
                                 next.is.meta.category == ZYDIS_CATEGORY_SYSCALL))
            start = MAX(start, end);
    }
    start = MAX(start, recent[count % LONGEST_LEAD_UP]);
    return (Extent){start, end - start};
}

static uint64_t low_bits(uint64_t value, unsigned width)
{
    return width < 64 ? value & ((1ULL << width) - 1) : value;
}

static Value register_value(const Values *values, ZydisRegister name)
{
    const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    const size_t number = (size_t)whole - ZYDIS_REGISTER_RAX;
    if (number >= GENERAL_REGISTERS || (name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH))
        return (Value){.known = name == ZYDIS_REGISTER_NONE};
    return values->of[number];
}

static Value effective_address(const LeadUp *lead_up, const Instruction *instruction,
                               const ZydisDecodedOperandMem *memory, const Values *values)
{
    const Value base = memory->base == ZYDIS_REGISTER_RIP
                           ? (Value){true, lead_up->bias + instruction->at + instruction->is.length}
                           : register_value(values, memory->base);
    const Value index = register_value(values, memory->index);
    return (Value){base.known && index.known && memory->segment != ZYDIS_REGISTER_FS &&
                       memory->segment != ZYDIS_REGISTER_GS,
                   low_bits(base.bits + index.bits * memory->scale + (uint64_t)memory->disp.value,
                            instruction->is.address_width)};
}

static bool stores_from(const LeadUp *lead_up, size_t first)
{
    for (size_t i = first; i < lead_up->count; i++)
        for (size_t k = 0; k < lead_up->list[i].is.operand_count; k++)
            if (lead_up->list[i].operands[k].type == ZYDIS_OPERAND_TYPE_MEMORY &&
                lead_up->list[i].operands[k].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
                return true;
    return false;
}

/* Only constants and the thread's own frame can be trusted to be as they were. */
static bool is_unchanged(const LeadUp *lead_up, size_t since, Address address)
{
    enum { RED_ZONE = 128, FRAME_BYTES = 4096 };
    if (address_within(address, address_of(lead_up->after->rsp - RED_ZONE), FRAME_BYTES))
        return !stores_from(lead_up, since);
    const Mapping *mapping = target_mapping_at(lead_up->target, address);
    return mapping && !mapping->writable && !mapping->shared;
}

static Value operand_value(const LeadUp *lead_up, size_t step, size_t which, const Values *values)
{
    const Instruction *instruction = &lead_up->list[step];
    const ZydisDecodedOperand *operand = &instruction->operands[which];
    Value value = {0};
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return (Value){true, operand->imm.value.u};
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        value = register_value(values, operand->reg.value);
    } else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
        const Value from = effective_address(lead_up, instruction, &operand->mem, values);
        if (operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN)
            return from;
        value.known =
            from.known && operand->size <= 64 &&
            is_unchanged(lead_up, step, address_of(from.bits)) &&
            target_read(lead_up->target, address_of(from.bits), &value.bits, operand->size / 8U);
    }
    return (Value){value.known, low_bits(value.bits, operand->size)};
}

/* What the instruction leaves in its first operand, if it is of a kind that computes addresses. */
static Value result_of(const LeadUp *lead_up, size_t step, const Values *values)
{
    const Instruction *instruction = &lead_up->list[step];
    if (instruction->is.operand_count < 2 || instruction->operands[0].size < 32)
        return (Value){0};
    const Value old = operand_value(lead_up, step, 0, values);
    const Value source = operand_value(lead_up, step, 1, values);
    const uint64_t sign = 1ULL << ((instruction->operands[1].size - 1U) % 64);
    switch (instruction->is.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVZX:
    case ZYDIS_MNEMONIC_LEA:
        return source;
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_CDQE:
        return (Value){source.known, (source.bits ^ sign) - sign};
    case ZYDIS_MNEMONIC_ADD:
        return (Value){old.known && source.known, old.bits + source.bits};
    case ZYDIS_MNEMONIC_SHL:
        return (Value){old.known && source.known,
                       old.bits << source.bits % instruction->operands[0].size};
    default:
        return (Value){0};
    }
}

static bool writes_register(const Instruction *instruction, size_t operands, size_t number)
{
    return instruction_writes(instruction, operands, (ZydisRegister)(ZYDIS_REGISTER_RAX + number));
}

/* A register that nothing writes from this step on had the value that it has now. */
static void add_unwritten(const LeadUp *lead_up, size_t step, Values *values)
{
    const MachineState *m = lead_up->after;
    const uint64_t now[GENERAL_REGISTERS] = {m->rax, m->rcx, m->rdx, m->rbx, m->rsp, m->rbp,
                                             m->rsi, m->rdi, m->r8,  m->r9,  m->r10, m->r11,
                                             m->r12, m->r13, m->r14, m->r15};
    for (size_t number = 0; number < GENERAL_REGISTERS; number++) {
        size_t i = step;
        while (i < lead_up->count &&
               !writes_register(&lead_up->list[i], lead_up->list[i].is.operand_count, number))
            i++;
        if (i == lead_up->count)
            values->of[number] = (Value){true, now[number]};
    }
}

static void replay(const LeadUp *lead_up, size_t step, Values *values)
{
    const Instruction *instruction = &lead_up->list[step];
    const Value result = result_of(lead_up, step, values);
    for (size_t number = 0; number < GENERAL_REGISTERS; number++)
        if (writes_register(instruction, instruction->is.operand_count, number))
            values->of[number] = (Value){result.known && writes_register(instruction, 1, number),
                                         low_bits(result.bits, instruction->operands[0].size)};
}

Address lost_address_find(Module *module, Extent extent, Target *target, const MachineState *after)
{
    const uint64_t end = extent.offset + extent.size;
    LeadUp lead_up = {.bias = after->rip - end, .target = target, .after = after};
    uint64_t at = extent.offset;
    while (at < end && lead_up.count < LONGEST_LEAD_UP &&
           instruction_decode((Code){module, NULL}, at, &lead_up.list[lead_up.count]))
        at += lead_up.list[lead_up.count++].is.length;
    if (lead_up.count == 0 || at != end)
        return NULL;
    Values values = {0};
    add_unwritten(&lead_up, 0, &values);
    for (size_t step = 0; step + 1 < lead_up.count; step++) {
        replay(&lead_up, step, &values);
        add_unwritten(&lead_up, step + 1, &values);
    }
    const Instruction *last = &lead_up.list[lead_up.count - 1];
    Value address = {0};
    for (size_t i = 0; i < last->is.operand_count_visible; i++)
        if (last->operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
            address = effective_address(&lead_up, last, &last->operands[i].mem, &values);
    return address.known ? address_of(address.bits) : NULL;
}
