#include "breakpoints/patch/loader_state.h"

#include <link.h>

static const char SYMBOL[] = "_r_debug";

static Address find_copy(Layout *layout)
{
    Module *program = layout_program(layout);
    Extent copy;
    return program && module_exports(program, SYMBOL) && module_find_symbol(program, SYMBOL, &copy)
               ? layout_address(layout, (Place){program, copy.offset})
               : NULL;
}

bool loader_state_is_copied(Layout *layout)
{
    return find_copy(layout) != NULL;
}

bool loader_state_is_settled(Layout *layout, Address original)
{
    Target *target = layout_target(layout);
    const Address at = original ? find_copy(layout) : NULL;
    struct r_debug copy;
    return !at || target_read_u32(target, original) == RT_CONSISTENT ||
           (target_read(target, at, &copy, sizeof copy) && copy.r_version != 0 &&
            copy.r_state == RT_CONSISTENT);
}
