/* Steps out of Go code, which has no .eh_frame. */
#include "symbolize/unwind/steps.h"

bool step_by_go_table(Unwinder *unwinder, const LiveFrame *frame, const GoFunction *function,
                      Registers *caller)
{
    const uint64_t slot = frame->registers.value[DWARF_SP] + function->frame_size;
    uint64_t return_address;
    if (function->is_outermost || !page_cache_word(&unwinder->memory, slot, &return_address))
        return false;
    *caller = (Registers){0};
    registers_set(caller, DWARF_SP, slot - (uint64_t)abi_return_address_offset);
    registers_set(caller, DWARF_PC, return_address);
    return true;
}
