/* Decides which of a function's first instructions move, and lays them out in their new place. */
#include "arch/moved_code.h"

#include "base/each.h"

#include <glib.h>

typedef struct {
    size_t end, target;
} Branch;

/* Returns whether it reached the end. */
static bool list_branches(const Function *function, GArray *branches)
{
    Movable instruction;
    for (size_t offset = 0; offset < function->size; offset += instruction.length) {
        if (!movable_at(function, offset, &instruction))
            return false;
        const Branch branch = {offset + instruction.length, instruction.target};
        if (instruction.kind == MOVE_BRANCH)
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
    const size_t patched = movable_bytes_patched(function, patch_size);
    size_t span = 0;
    for (Movable instruction; span < patched; span += instruction.length)
        if (!movable_at(function, span, &instruction) ||
            (span >= function->size && instruction.kind != MOVE_PADDING))
            return 0;
    /* Code left in place must never lead back to the patch, by any route. */
    for (size_t limit = patched, end; (end = last_branch_into(branches, span, limit)) > span;)
        limit = span = end;
    return span <= UINT8_MAX ? span : 0;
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
    const size_t from = moved->offsets[index].from, to = moved->offsets[index].to;
    Movable instruction;
    if (!movable_at(function, from, &instruction) ||
        (instruction.kind == MOVE_CALL && from + instruction.length != span))
        return false;
    const bool leads_on = instruction.kind == MOVE_BRANCH || instruction.kind == MOVE_CALL;
    const Address target =
        leads_on ? moved_target(function, span, moved, destination, instruction.target) : NULL;
    return (target || !leads_on) &&
           movable_write(function, from, address_add(destination, (int64_t)to), target,
                         moved->bytes + to);
}

bool code_move(const Function *function, size_t span, Address destination, MovedCode *moved)
{
    *moved = (MovedCode){.size = 0};
    Movable instruction;
    for (size_t from = 0; from < span; from += instruction.length, moved->count++) {
        if (moved->count == MOVED_INSTRUCTIONS || !movable_at(function, from, &instruction) ||
            moved->size + instruction.moved_length + JUMP_SIZE > MOVED_SIZE)
            return false;
        moved->offsets[moved->count].from = (uint8_t)from;
        moved->offsets[moved->count].to = (uint8_t)moved->size;
        moved->size += instruction.moved_length;
        moved->has_call |= instruction.kind == MOVE_CALL;
    }
    for (size_t i = 0; i < moved->count; i++)
        if (!move_instruction(function, span, destination, moved, i))
            return false;
    const Address end = address_add(destination, (int64_t)moved->size);
    code_write_jump(moved->bytes + moved->size, end, address_add(function->address, (int64_t)span));
    moved->size += JUMP_SIZE;
    return span > 0 && code_can_reach(end, function->address);
}
