/* Steps out of Go code, which has no .eh_frame. */
#include "symbolize/unwind/steps.h"

bool step_by_go_table(Unwinder *unwinder, const LiveFrame *frame, const GoFunction *function,
                      Registers *caller)
{
    const uint64_t slot = frame->registers.value[DWARF_SP] + function->frame_size;
    /* With a link register, Go saves that at the bottom of a frame, unless there is no frame. */
    const uint64_t saved_at = HAS_LINK_REGISTER ? frame->registers.value[DWARF_SP] : slot;
    uint64_t return_address = frame->registers.value[DWARF_RETURN];
    if (function->is_outermost ||
        !(HAS_LINK_REGISTER && function->frame_size == 0
              ? registers_know(&frame->registers, DWARF_RETURN)
              : page_cache_word(&unwinder->memory, saved_at, &return_address)))
        return false;
    *caller = (Registers){0};
    registers_set(caller, DWARF_SP, slot - (uint64_t)abi_return_address_offset);
    registers_set(caller, DWARF_PC, return_address);
    return true;
}
