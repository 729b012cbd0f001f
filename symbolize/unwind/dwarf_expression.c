#include "symbolize/unwind/dwarf_expression.h"

#include <dwarf.h>

enum { STACK_SLOTS = 16 };

typedef struct {
    uint64_t slots[STACK_SLOTS];
    size_t count;
} OperandStack;

bool expression_names_register(const Dwarf_Op *op, uint64_t *which)
{
    *which = op->atom == DW_OP_regx ? op->number : (uint64_t)op->atom - DW_OP_reg0;
    return op->atom == DW_OP_regx || (op->atom >= DW_OP_reg0 && op->atom <= DW_OP_reg31);
}

static bool read_register(const Registers *registers, uint64_t which, uint64_t plus,
                          uint64_t *value)
{
    if (which >= DWARF_REGISTERS || !registers_know(registers, (DwarfRegister)which))
        return false;
    *value = registers->value[which] + plus;
    return true;
}

static bool dereference(const ExpressionInputs *inputs, uint64_t *top, size_t size)
{
    const uint64_t address = *top;
    *top = 0;
    return inputs->cache && size == sizeof *top
               ? page_cache_word(inputs->cache, address, top)
               : target_read(inputs->target, address_of(address), top, size);
}

/* The operations that push a number and take none. */
static bool operand(const ExpressionInputs *inputs, const Dwarf_Op *op, uint64_t *value)
{
    switch (op->atom) {
    case DW_OP_lit0 ... DW_OP_lit31:
        *value = (uint64_t)op->atom - DW_OP_lit0;
        return true;
    case DW_OP_const1u ... DW_OP_consts:
        *value = op->number;
        return true;
    case DW_OP_breg0 ... DW_OP_breg31:
        return read_register(&inputs->registers, (uint64_t)op->atom - DW_OP_breg0, op->number,
                             value);
    case DW_OP_bregx:
        return read_register(&inputs->registers, op->number, op->number2, value);
    case DW_OP_call_frame_cfa:
        *value = address_value(inputs->cfa);
        return inputs->cfa != NULL;
    default:
        return inputs->operand && inputs->operand(inputs->context, op, value);
    }
}

static bool combine(uint8_t atom, uint64_t *left, uint64_t right)
{
    switch (atom) {
    case DW_OP_plus:
        *left += right;
        return true;
    case DW_OP_minus:
        *left -= right;
        return true;
    case DW_OP_mul:
        *left *= right;
        return true;
    case DW_OP_and:
        *left &= right;
        return true;
    case DW_OP_or:
        *left |= right;
        return true;
    case DW_OP_shl:
        *left = right < 64 ? *left << right : 0;
        return true;
    case DW_OP_shr:
        *left = right < 64 ? *left >> right : 0;
        return true;
    case DW_OP_shra:
        *left = (uint64_t)((int64_t)*left >> MIN(right, 63));
        return true;
    case DW_OP_ge:
        *left = (int64_t)*left >= (int64_t)right;
        return true;
    default:
        return false;
    }
}

static bool execute(const ExpressionInputs *inputs, const Dwarf_Op *op, OperandStack *stack)
{
    if (stack->count > 0) {
        uint64_t *top = &stack->slots[stack->count - 1];
        if (op->atom == DW_OP_plus_uconst)
            return combine(DW_OP_plus, top, op->number);
        if (op->atom == DW_OP_deref || op->atom == DW_OP_deref_size)
            return dereference(
                inputs, top, op->atom == DW_OP_deref ? sizeof *top : MIN(op->number, sizeof *top));
        if (op->atom == DW_OP_drop || (stack->count > 1 && combine(op->atom, top - 1, *top))) {
            stack->count--;
            return true;
        }
    }
    return stack->count < STACK_SLOTS && operand(inputs, op, &stack->slots[stack->count++]);
}

bool expression_evaluate(const ExpressionInputs *inputs, const Dwarf_Op *ops, size_t count,
                         ExpressionResult *result)
{
    uint64_t which;
    if (count == 0)
        return false;
    result->in_memory = false;
    if (count == 1 && expression_names_register(ops, &which))
        return read_register(&inputs->registers, which, 0, &result->number);
    result->in_memory = ops[count - 1].atom != DW_OP_stack_value;
    OperandStack stack = {0};
    for (size_t i = 0; i < count - !result->in_memory; i++)
        if (!execute(inputs, &ops[i], &stack))
            return false;
    result->number = stack.count > 0 ? stack.slots[stack.count - 1] : 0;
    return stack.count > 0;
}
