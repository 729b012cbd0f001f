/* Applies a row of the unwind tables, which may use registers that we do not know. */
#include "symbolize/unwind/steps.h"

#include "symbolize/unwind/dwarf_expression.h"

bool step_by_row(Unwinder *unwinder, const LiveFrame *frame, const UnwindRow *row,
                 Registers *caller)
{
    ExpressionInputs inputs = {.registers = frame->registers,
                               .target = unwinder->memory.target,
                               .cache = &unwinder->memory};
    ExpressionResult result;
    if (!expression_evaluate(&inputs, row->cfa.ops, row->cfa.count, &result))
        return false;
    inputs.cfa = address_of(result.number);
    *caller = frame->registers;
    caller->known &= abi_callee_saved() | (row->returns_by_link ? register_bit(DWARF_RETURN) : 0);
    registers_set(caller, DWARF_SP, result.number);
    for (DwarfRegister which = 0; which < DWARF_REGISTERS; which++) {
        const Expression *saved = &row->saved[which];
        if (saved->count == 0)
            continue;
        if (expression_evaluate(&inputs, saved->ops, saved->count, &result) &&
            (!result.in_memory || page_cache_word(inputs.cache, result.number, &result.number)))
            registers_set(caller, which, result.number);
        else
            registers_forget(caller, which);
    }
    if (!registers_know(caller, DWARF_RETURN))
        return false;
    registers_forget(caller, DWARF_RETURN);
    registers_set(caller, DWARF_PC, code_address(caller->value[DWARF_RETURN]));
    return registers_know(caller, DWARF_SP);
}
