/* These functions read a variable in a stack frame, using only registers that are sure to be intact
 * there. */
#pragma once

#include "symbolize/source/die_tree.h"
#include "symbolize/unwind/unwind.h"

enum { VALUE_BYTES = 64 };

/* One frame of a thread. Its callers supply values that it no longer holds itself. */
typedef struct {
    Target *target;
    const GArray *frames; /* of LiveFrame */
    size_t index;
} StackCursor;

static inline const LiveFrame *cursor_frame(StackCursor frame)
{
    return &g_array_index(frame.frames, LiveFrame, frame.index);
}

/* What debug_info_scopes() gives for that frame. */
const Dwarf_Die *cursor_scopes(StackCursor frame, size_t *count);

typedef struct {
    Address address;            /* NULL unless all of it lies in one place in memory */
    uint8_t bytes[VALUE_BYTES]; /* otherwise; zero where the value is lost */
} VariableValue;

/* On failure the value is all zeros. */
bool value_of_variable(StackCursor frame, Dwarf_Die *variable, VariableValue *value);
/* Leaves zeros where nothing can be read. */
void value_read(Target *target, const VariableValue *value, uint64_t offset, void *to, size_t size);
/* An attribute that is computed at run time, such as the bound of a variable-length array. */
bool value_of_attribute(StackCursor frame, Dwarf_Die *die, unsigned name, uint64_t *number);
