/* Works out what memory an instruction used. One such as mov (%rax,%rdi,4),%eax overwrites what
 * its address was computed from, but the instructions just before it can often compute that again.
 */
#include "arch/x86_64/decoder.h"

enum { GENERAL_REGISTERS = 16 };

typedef struct {
    const LeadUp *lead_up;
    Decoded list[LONGEST_LEAD_UP];
    size_t count;
    uint64_t bias; /* from the code's positions to addresses */
} Replay;

typedef struct {
    bool known;
    uint64_t bits;
} Deduced;

/* The general registers at one point of the lead-up, in the processor's order. */
typedef struct {
    Deduced of[GENERAL_REGISTERS];
} RegisterFile;

static uint64_t low_bits(uint64_t value, unsigned width)
{
    return width < 64 ? value & ((1ULL << width) - 1) : value;
}

static Deduced register_value(const RegisterFile *values, ZydisRegister name)
{
    const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    const size_t number = (size_t)whole - ZYDIS_REGISTER_RAX;
    if (number >= GENERAL_REGISTERS || (name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH))
        return (Deduced){.known = name == ZYDIS_REGISTER_NONE};
    return values->of[number];
}

static Deduced effective_address(const Replay *replay, const Decoded *instruction,
                                 const ZydisDecodedOperandMem *memory, const RegisterFile *values)
{
    const Deduced base =
        memory->base == ZYDIS_REGISTER_RIP
            ? (Deduced){true, replay->bias + instruction->at + instruction->is.length}
            : register_value(values, memory->base);
    const Deduced index = register_value(values, memory->index);
    return (Deduced){base.known && index.known && memory->segment != ZYDIS_REGISTER_FS &&
                         memory->segment != ZYDIS_REGISTER_GS,
                     low_bits(base.bits + index.bits * memory->scale + (uint64_t)memory->disp.value,
                              instruction->is.address_width)};
}

static bool stores_from(const Replay *replay, size_t first)
{
    for (size_t i = first; i < replay->count; i++)
        for (size_t k = 0; k < replay->list[i].is.operand_count; k++)
            if (replay->list[i].operands[k].type == ZYDIS_OPERAND_TYPE_MEMORY &&
                replay->list[i].operands[k].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
                return true;
    return false;
}

static Deduced operand_value(const Replay *replay, size_t position, size_t which,
                             const RegisterFile *values)
{
    const Decoded *instruction = &replay->list[position];
    const ZydisDecodedOperand *operand = &instruction->operands[which];
    Deduced value = {0};
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return (Deduced){true, operand->imm.value.u};
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        value = register_value(values, operand->reg.value);
    } else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
        const Deduced from = effective_address(replay, instruction, &operand->mem, values);
        if (operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN)
            return from;
        value.known =
            from.known && operand->size <= 64 &&
            replay->lead_up->reload(replay->lead_up->context, address_of(from.bits), &value.bits,
                                    operand->size / 8U, stores_from(replay, position));
    }
    return (Deduced){value.known, low_bits(value.bits, operand->size)};
}

/* What the instruction leaves in its first operand, if it is of a kind that computes addresses. */
static Deduced result_of(const Replay *replay, size_t position, const RegisterFile *values)
{
    const Decoded *instruction = &replay->list[position];
    if (instruction->is.operand_count < 2 || instruction->operands[0].size < 32)
        return (Deduced){0};
    const Deduced old = operand_value(replay, position, 0, values);
    const Deduced source = operand_value(replay, position, 1, values);
    const uint64_t sign = 1ULL << ((instruction->operands[1].size - 1U) % 64);
    switch (instruction->is.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVZX:
    case ZYDIS_MNEMONIC_LEA:
        return source;
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_CDQE:
        return (Deduced){source.known, (source.bits ^ sign) - sign};
    case ZYDIS_MNEMONIC_ADD:
        return (Deduced){old.known && source.known, old.bits + source.bits};
    case ZYDIS_MNEMONIC_SHL:
        return (Deduced){old.known && source.known,
                         old.bits << source.bits % instruction->operands[0].size};
    default:
        return (Deduced){0};
    }
}

static bool writes_register(const Decoded *instruction, size_t operands, size_t number)
{
    return instruction_writes(instruction, operands, (ZydisRegister)(ZYDIS_REGISTER_RAX + number));
}

/* A register that nothing writes from this position on had the value that it has now. */
static void add_unwritten(const Replay *replay, size_t position, RegisterFile *values)
{
    const MachineState *m = replay->lead_up->after;
    const uint64_t now[GENERAL_REGISTERS] = {m->rax, m->rcx, m->rdx, m->rbx, m->rsp, m->rbp,
                                             m->rsi, m->rdi, m->r8,  m->r9,  m->r10, m->r11,
                                             m->r12, m->r13, m->r14, m->r15};
    for (size_t number = 0; number < GENERAL_REGISTERS; number++) {
        size_t i = position;
        while (i < replay->count &&
               !writes_register(&replay->list[i], replay->list[i].is.operand_count, number))
            i++;
        if (i == replay->count)
            values->of[number] = (Deduced){true, now[number]};
    }
}

static void run_one(const Replay *replay, size_t position, RegisterFile *values)
{
    const Decoded *instruction = &replay->list[position];
    const Deduced result = result_of(replay, position, values);
    for (size_t number = 0; number < GENERAL_REGISTERS; number++)
        if (writes_register(instruction, instruction->is.operand_count, number))
            values->of[number] = (Deduced){result.known && writes_register(instruction, 1, number),
                                           low_bits(result.bits, instruction->operands[0].size)};
}

/* The address in an operand of the last instruction, by replaying from `first` on; or NULL. */
static Address address_used(const Replay *replay, size_t first,
                            const ZydisDecodedOperandMem *memory)
{
    RegisterFile values = {0};
    add_unwritten(replay, first, &values);
    for (size_t position = first; position + 1 < replay->count; position++) {
        run_one(replay, position, &values);
        add_unwritten(replay, position + 1, &values);
    }
    const Deduced address =
        effective_address(replay, &replay->list[replay->count - 1], memory, &values);
    return address.known ? address_of(address.bits) : NULL;
}

bool code_memory_use(const LeadUp *lead_up, MemoryUse *use)
{
    uint64_t at = lead_up->extent.offset;
    const uint64_t end = at + lead_up->extent.size;
    Replay replay = {.lead_up = lead_up, .bias = lead_up->after->rip - end};
    while (at < end && replay.count < LONGEST_LEAD_UP &&
           decoder_read(lead_up->code, at, &replay.list[replay.count]))
        at += replay.list[replay.count++].is.length;
    if (replay.count == 0 || at != end)
        return false;
    const Decoded *last = &replay.list[replay.count - 1];
    *use = (MemoryUse){.locked = last->is.attributes & ZYDIS_ATTRIB_HAS_LOCK ||
                                 last->is.mnemonic == ZYDIS_MNEMONIC_XCHG};
    for (size_t i = 0; i < last->is.operand_count_visible; i++) {
        const ZydisDecodedOperand *operand = &last->operands[i];
        if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || last->is.mnemonic == ZYDIS_MNEMONIC_NOP)
            continue;
        use->address = address_used(&replay, replay.count - 1, &operand->mem)
                           ?: address_used(&replay, 0, &operand->mem);
        use->size = operand->size / 8U;
        use->reads |= (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0;
        use->writes |= (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
    }
    return use->reads || use->writes;
}
