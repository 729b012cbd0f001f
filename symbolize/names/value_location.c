#include "symbolize/names/value_location.h"

#include "arch/abi.h"
#include "symbolize/source/debug_info.h"
#include "symbolize/unwind/dwarf_expression.h"

#include <string.h>

enum { MAX_NESTING = 8 };

typedef struct {
    StackCursor frame;
    Dwarf_Attribute *attribute; /* that holds the expression */
    int nesting;
} LocationContext;

static bool evaluate(LocationContext context, const Dwarf_Op *ops, size_t count,
                     ExpressionResult *result);

const Dwarf_Die *cursor_scopes(StackCursor frame, size_t *count)
{
    const Place place = cursor_frame(frame)->place;
    *count = 0;
    return place.module ? debug_info_scopes(place.module, place.offset, count) : NULL;
}

static bool function_of(StackCursor frame, Dwarf_Die *function)
{
    size_t count;
    const Dwarf_Die *scopes = cursor_scopes(frame, &count);
    if (count == 0)
        return false;
    *function = scopes[count - 1];
    return true;
}

static bool is_lone_register(Dwarf_Attribute *attribute, uint64_t offset, uint64_t *which)
{
    Dwarf_Op *ops;
    size_t count;
    return dwarf_getlocation_addr(attribute, offset, &ops, &count, 1) == 1 && count == 1 &&
           expression_names_register(ops, which);
}

static bool evaluate_attribute(LocationContext outer, Dwarf_Die *die, unsigned name,
                               uint64_t *number)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *ops;
    size_t count;
    ExpressionResult result;
    if (dwarf_getlocation_addr(dwarf_attr(die, name, &attribute),
                               cursor_frame(outer.frame)->place.offset, &ops, &count, 1) != 1 ||
        !evaluate((LocationContext){outer.frame, &attribute, outer.nesting + 1}, ops, count,
                  &result))
        return false;
    *number = result.number;
    return true;
}

static bool find_call_site(Dwarf_Die *scope, uint64_t return_offset, Dwarf_Die *site, int depth)
{
    EACH_CHILD (child, scope) {
        const int tag = dwarf_tag(&child);
        Dwarf_Attribute attribute;
        Dwarf_Addr offset;
        if (tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site) {
            dwarf_attr(&child, tag == DW_TAG_call_site ? DW_AT_call_return_pc : DW_AT_low_pc,
                       memset(&attribute, 0, sizeof attribute));
            *site = child;
            if (attribute.valp && dwarf_formaddr(&attribute, &offset) == 0 &&
                offset == return_offset)
                return true;
        } else if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) &&
                   depth < DIE_MAX_DEPTH &&
                   find_call_site(&child, return_offset, site, depth + 1)) {
            return true;
        }
    }
    return false;
}

/* After a tail call, the caller's arguments were meant for another function. */
static bool calls_directly(Dwarf_Die *site, StackCursor callee)
{
    const Place place = cursor_frame(callee)->place;
    Dwarf_Die origin, function;
    if ((!die_reference(site, DW_AT_call_origin, &origin) &&
         !die_reference(site, DW_AT_abstract_origin, &origin)) ||
        !function_of(callee, &function))
        return false;
    if (origin.addr == function.addr)
        return true;
    Extent extent;
    const char *symbol = module_symbol_at(debug_info_symbols(place.module), place.offset, &extent);
    return symbol && !strstr(symbol, ".part.") && *die_name(&function) &&
           g_str_equal(die_linkage_name(&origin) ?: die_name(&origin),
                       die_linkage_name(&function) ?: die_name(&function));
}

/* What a register held when the function was called, if the caller can still work it out. */
static bool entry_value(LocationContext context, uint64_t which, uint64_t *value)
{
    const StackCursor callee = context.frame;
    context.frame.index++;
    Dwarf_Die caller, site;
    if (context.frame.index >= callee.frames->len || cursor_frame(context.frame)->scanned ||
        !function_of(context.frame, &caller) ||
        !find_call_site(&caller, cursor_frame(context.frame)->place.offset + 1, &site, 0) ||
        !calls_directly(&site, callee))
        return false;
    EACH_CHILD (argument, &site) {
        Dwarf_Attribute location;
        uint64_t passed_in;
        if (is_lone_register(dwarf_attr(&argument, DW_AT_location, &location), 0, &passed_in) &&
            passed_in == which)
            return evaluate_attribute(context, &argument, DW_AT_call_value, value) ||
                   evaluate_attribute(context, &argument, DW_AT_GNU_call_site_value, value);
    }
    return false;
}

static bool operand(const void *data, const Dwarf_Op *op, uint64_t *value)
{
    const LocationContext *context = data;
    const LiveFrame *live = cursor_frame(context->frame);
    Dwarf_Attribute inner;
    Dwarf_Die function;
    uint64_t base = 0;
    if (op->atom == DW_OP_entry_value || op->atom == DW_OP_GNU_entry_value)
        return dwarf_getlocation_attr(context->attribute, op, &inner) == 0 &&
               is_lone_register(&inner, 0, &base) && entry_value(*context, base, value);
    if (op->atom == DW_OP_fbreg) {
        const bool known = function_of(context->frame, &function) &&
                           evaluate_attribute(*context, &function, DW_AT_frame_base, &base);
        *value = base + op->number;
        return known;
    }
    const bool known = location_fixed_offset(context->attribute, op, &base);
    *value = base + (address_value(live->pc) - live->place.offset);
    return known;
}

static bool evaluate(LocationContext context, const Dwarf_Op *ops, size_t count,
                     ExpressionResult *result)
{
    const LiveFrame *live = cursor_frame(context.frame);
    ExpressionInputs inputs = {
        .target = context.frame.target, .operand = operand, .context = &context};
    if (!live->scanned) {
        inputs.cfa = live->cfa;
        inputs.registers = live->registers;
        inputs.registers.known &= context.frame.index > 0
                                      ? abi_callee_saved() | register_bit(DWARF_SP)
                                      : ~register_bit(DWARF_PC);
    }
    return context.nesting <= MAX_NESTING && expression_evaluate(&inputs, ops, count, result);
}

static bool evaluate_pieces(LocationContext context, const Dwarf_Op *ops, size_t count,
                            VariableValue *value)
{
    ExpressionResult result;
    size_t first = 0, filled = 0;
    bool found = false;
    for (size_t i = 0; i < count && ops[i].atom != DW_OP_bit_piece; i++) {
        if (ops[i].atom != DW_OP_piece)
            continue;
        const size_t size = MIN(ops[i].number, VALUE_BYTES - filled);
        if (evaluate(context, ops + first, i - first, &result)) {
            found = true;
            if (result.in_memory)
                target_read(context.frame.target, address_of(result.number), value->bytes + filled,
                            size);
            else
                memcpy(value->bytes + filled, &result.number, MIN(size, sizeof result.number));
        }
        filled += size;
        first = i + 1;
    }
    if (first > 0 || !evaluate(context, ops, count, &result))
        return found;
    if (result.in_memory)
        value->address = address_of(result.number);
    else
        memcpy(value->bytes, &result.number, sizeof result.number);
    return true;
}

static bool is_child_of(Dwarf_Die *parent, const Dwarf_Die *die)
{
    EACH_CHILD (child, parent)
        if (child.addr >= die->addr)
            return child.addr == die->addr;
    return false;
}

/* A parameter that is gone by now was in a register on entry, and the caller may know its value. */
static bool parameter_on_entry(LocationContext context, Dwarf_Die *variable, VariableValue *value)
{
    Dwarf_Die function;
    Dwarf_Addr base, entry, end;
    uint64_t which, number;
    if (dwarf_tag(variable) != DW_TAG_formal_parameter || !function_of(context.frame, &function) ||
        !is_child_of(&function, variable) || dwarf_ranges(&function, 0, &base, &entry, &end) <= 0 ||
        !is_lone_register(context.attribute, entry, &which) ||
        !entry_value(context, which, &number))
        return false;
    memcpy(value->bytes, &number, sizeof number);
    return true;
}

bool value_of_variable(StackCursor frame, Dwarf_Die *variable, VariableValue *value)
{
    enum { MAX_ALTERNATIVES = 4 };
    Dwarf_Attribute location;
    Dwarf_Op *ops[MAX_ALTERNATIVES];
    size_t counts[MAX_ALTERNATIVES];
    *value = (VariableValue){0};
    if (cursor_frame(frame)->scanned || !dwarf_attr(variable, DW_AT_location, &location))
        return false;
    const LocationContext context = {frame, &location, 0};
    const int found = dwarf_getlocation_addr(&location, cursor_frame(frame)->place.offset, ops,
                                             counts, MAX_ALTERNATIVES);
    for (int i = 0; i < found; i++)
        if (evaluate_pieces(context, ops[i], counts[i], value))
            return true;
    return parameter_on_entry(context, variable, value);
}

void value_read(Target *target, const VariableValue *value, uint64_t offset, void *to, size_t size)
{
    memset(to, 0, size);
    if (value->address)
        target_read(target, address_add(value->address, (int64_t)offset), to, size);
    else if (offset < VALUE_BYTES)
        memcpy(to, value->bytes + offset, MIN(size, VALUE_BYTES - offset));
}

bool value_of_attribute(StackCursor frame, Dwarf_Die *die, unsigned name, uint64_t *number)
{
    Dwarf_Die variable;
    VariableValue value;
    if (!die_reference(die, name, &variable))
        return evaluate_attribute((LocationContext){.frame = frame}, die, name, number);
    if (!value_of_variable(frame, &variable, &value))
        return false;
    value_read(frame.target, &value, 0, number, sizeof *number);
    return true;
}
