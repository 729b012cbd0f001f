/* Applies a row of the unwind tables, which may use registers that we do not know. */
#include "symbolize/unwind/steps.h"

#include <dwarf.h>

enum { STACK_SLOTS = 16 };

typedef struct {
    PageCache *memory;
    const Registers *registers;
    uint64_t cfa;
    uint64_t stack[STACK_SLOTS];
    size_t depth;
} Machine;

static bool push(Machine *machine, uint64_t value)
{
    if (machine->depth == STACK_SLOTS)
        return false;
    machine->stack[machine->depth++] = value;
    return true;
}

static bool pop(Machine *machine, uint64_t *value)
{
    if (machine->depth == 0)
        return false;
    *value = machine->stack[--machine->depth];
    return true;
}

static bool push_register(Machine *machine, uint64_t which, uint64_t plus)
{
    return which < DWARF_REGISTERS && registers_know(machine->registers, (DwarfRegister)which) &&
           push(machine, machine->registers->value[which] + plus);
}

/* The operators that PLTs, realigned frames and hand-written assembly use. */
static bool run_binary(Machine *machine, uint8_t atom)
{
    uint64_t left, right;
    if (!pop(machine, &right) || !pop(machine, &left))
        return false;
    switch (atom) {
    case DW_OP_plus:
        return push(machine, left + right);
    case DW_OP_minus:
        return push(machine, left - right);
    case DW_OP_mul:
        return push(machine, left * right);
    case DW_OP_and:
        return push(machine, left & right);
    case DW_OP_shl:
        return right < 64 && push(machine, left << right);
    case DW_OP_ge:
        return push(machine, (int64_t)left >= (int64_t)right);
    default:
        return false;
    }
}

static bool run(Machine *machine, const Dwarf_Op *op)
{
    uint64_t value;
    switch (op->atom) {
    case DW_OP_lit0 ... DW_OP_lit31:
        return push(machine, op->atom - DW_OP_lit0);
    case DW_OP_const1u ... DW_OP_consts:
        return push(machine, op->number);
    case DW_OP_breg0 ... DW_OP_breg31:
        return push_register(machine, op->atom - DW_OP_breg0, op->number);
    case DW_OP_bregx:
        return push_register(machine, op->number, op->number2);
    case DW_OP_regx:
        return push_register(machine, op->number, 0);
    case DW_OP_call_frame_cfa:
        return push(machine, machine->cfa);
    case DW_OP_plus_uconst:
        return pop(machine, &value) && push(machine, value + op->number);
    case DW_OP_deref:
        return pop(machine, &value) && page_cache_word(machine->memory, value, &value) &&
               push(machine, value);
    case DW_OP_drop:
        return pop(machine, &value);
    case DW_OP_stack_value:
        return true;
    default:
        return run_binary(machine, op->atom);
    }
}

static bool evaluate(Machine *machine, const Expression *expression, uint64_t *result)
{
    machine->depth = 0;
    for (size_t i = 0; i < expression->count; i++)
        if (!run(machine, &expression->ops[i]))
            return false;
    return pop(machine, result);
}

static bool restore(Machine *machine, const Expression *location, uint64_t *value)
{
    if (!evaluate(machine, location, value))
        return false;
    const uint8_t last = location->ops[location->count - 1].atom;
    return last == DW_OP_stack_value || last == DW_OP_regx ||
           page_cache_word(machine->memory, *value, value);
}

bool step_by_row(Unwinder *unwinder, const LiveFrame *frame, const UnwindRow *row,
                 Registers *caller)
{
    Machine machine = {.memory = &unwinder->memory, .registers = &frame->registers};
    if (!evaluate(&machine, &row->cfa, &machine.cfa))
        return false;
    *caller = frame->registers;
    caller->known &= CALLEE_SAVED;
    registers_set(caller, DWARF_SP, machine.cfa);
    for (DwarfRegister which = 0; which < DWARF_REGISTERS; which++) {
        uint64_t value;
        if (row->saved[which].count == 0)
            continue;
        if (restore(&machine, &row->saved[which], &value))
            registers_set(caller, which, value);
        else
            caller->known &= ~(1U << which);
    }
    return registers_know(caller, DWARF_PC) && registers_know(caller, DWARF_SP);
}
