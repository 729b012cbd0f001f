/* Chooses, frame by frame, the most reliable way to the caller. */
#include "symbolize/unwind/unwind.h"

#include "base/each.h"
#include "symbolize/unwind/stacks.h"
#include "symbolize/unwind/steps.h"

/* Frames in anonymous code are stepped through but left out. */
enum { ANONYMOUS_FRAMES = 256 };

typedef enum { STEP_NONE, STEP_CALL, STEP_SIGNAL, STEP_SEARCH } StepOutcome;

static bool needs_frame_pointer(const UnwindRow *row)
{
    DwarfRegister base;
    int64_t displacement;
    return !unwind_row_simple_cfa(row, &base, &displacement) || base == DWARF_FP;
}

static StepOutcome step_with_tables(Unwinder *unwinder, LiveFrame *frame, const UnwindRow *row,
                                    Registers *caller)
{
    if (row->signal_frame)
        return step_by_signal_context(unwinder, frame, caller) ||
                       step_by_row(unwinder, frame, row, caller)
                   ? STEP_SIGNAL
                   : STEP_NONE;
    if (row->saved[DWARF_RETURN].count == 0 && !row->returns_by_link)
        return STEP_NONE;
    if (needs_frame_pointer(row))
        recover_frame_pointer(unwinder, frame);
    if (row->returns_by_link)
        recover_link_register(unwinder, frame);
    if ((!row->returns_by_link && step_by_libunwind(unwinder, frame, caller)) ||
        step_by_row(unwinder, frame, row, caller))
        return STEP_CALL;
    return step_by_search(unwinder, frame, caller) ? STEP_SEARCH : STEP_NONE;
}

static StepOutcome step_without_tables(Unwinder *unwinder, LiveFrame *frame, Registers *caller)
{
    if (step_by_signal_context(unwinder, frame, caller))
        return STEP_SIGNAL;
    recover_frame_pointer(unwinder, frame);
    if (step_by_code(unwinder, frame, caller))
        return STEP_CALL;
    return step_by_search(unwinder, frame, caller) ? STEP_SEARCH : STEP_NONE;
}

static StepOutcome step_out(Unwinder *unwinder, LiveFrame *frame, Registers *caller)
{
    const Place place = frame->place;
    if (place.module && !module_is_native(place.module))
        return STEP_NONE;
    GoFunction function;
    if (go_function_at(place, &function))
        return step_by_go_table(unwinder, frame, &function, caller) ? STEP_CALL : STEP_NONE;
    const UnwindRow *row = place.module ? unwind_row_at(place.module, place.offset) : NULL;
    const StepOutcome step = row ? step_with_tables(unwinder, frame, row, caller)
                                 : step_without_tables(unwinder, frame, caller);
    /* A handler may have a stack of its own; all other steps must climb. A function that holds
     * its return address in a register, as vfork does, climbs by nothing. */
    if (step == STEP_NONE || step == STEP_SIGNAL)
        return step;
    const uint64_t *from = frame->registers.value, *to = caller->value;
    const bool climbs = to[DWARF_SP] > from[DWARF_SP] ||
                        (to[DWARF_SP] == from[DWARF_SP] && to[DWARF_PC] != from[DWARF_PC]);
    return climbs && to[DWARF_PC] != 0 ? step : STEP_NONE;
}

static LiveFrame frame_at(Layout *layout, const Registers *registers, bool returning, bool scanned)
{
    const Address pc = address_of(registers->value[DWARF_PC] - returning);
    return (LiveFrame){pc, layout_locate(layout, pc), NULL, *registers, scanned};
}

static void clear_frame(void *frame)
{
    module_unref(((LiveFrame *)frame)->place.module);
}

GArray *unwind(Layout *layout, const Registers *registers, size_t depth)
{
    GArray *frames = g_array_sized_new(false, false, sizeof(LiveFrame), 8);
    g_array_set_clear_func(frames, clear_frame);
    if (!registers_know(registers, DWARF_PC) || !registers_know(registers, DWARF_SP))
        return frames;
    Unwinder unwinder;
    unwinder.layout = layout;
    page_cache_init(&unwinder.memory, layout_target(layout));
    LiveFrame frame = frame_at(layout, registers, false, false);
    for (size_t skipped = 0; frames->len < depth && skipped < ANONYMOUS_FRAMES;) {
        Registers caller = {0};
        const StepOutcome step = step_out(&unwinder, &frame, &caller);
        if (step == STEP_CALL)
            frame.cfa = address_of(caller.value[DWARF_SP]);
        if (module_ref(frame.place.module))
            g_array_append_val(frames, frame);
        else
            skipped++;
        if (step == STEP_NONE)
            break;
        frame =
            frame_at(layout, &caller, step != STEP_SIGNAL, frame.scanned || step == STEP_SEARCH);
    }
    return frames;
}

Address unwind_return_slot(const LiveFrame *frame)
{
    StepRule rule;
    const int64_t offset =
        HAS_LINK_REGISTER && module_step_rule(frame->place.module, frame->place.offset, &rule)
            ? rule.return_address
            : abi_return_address_offset;
    return offset ? address_add(frame->cfa, offset) : NULL;
}

bool unwind_needs_link_register(Place place)
{
    if (!HAS_LINK_REGISTER || !place.module || !module_is_native(place.module))
        return false;
    const UnwindRow *row = unwind_row_at(place.module, place.offset);
    return !row || row->returns_by_link;
}

StackId unwind_intern(const GArray *frames)
{
    g_autofree Place *places = g_new(Place, frames->len);
    size_t count = 0;
    EACH (const LiveFrame, frame, frames)
        if (frame->place.module)
            places[count++] = frame->place;
    return stack_intern(places, count);
}
