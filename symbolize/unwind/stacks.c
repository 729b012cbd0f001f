#include "symbolize/unwind/stacks.h"

#include "symbolize/source/debug_info.h"

#include <glib.h>

enum { CALL_SITE_CALLERS = 2 };

typedef struct {
    GBytes *places;
    StackId call_site; /* NO_STACK until asked for */
    const Trace *trace;
} InternedStack;

static GArray *stacks; /* the first has id 1 */
static GHashTable *ids;

static InternedStack *stack_of(StackId id)
{
    return &g_array_index(stacks, InternedStack, id - 1);
}

StackId stack_intern(const Place *places, size_t count)
{
    if (count == 0)
        return NO_STACK;
    if (!stacks) {
        stacks = g_array_new(false, false, sizeof(InternedStack));
        ids = g_hash_table_new(g_bytes_hash, g_bytes_equal);
    }
    g_autoptr(GBytes) key = g_bytes_new(places, count * sizeof *places);
    const StackId known = GPOINTER_TO_UINT(g_hash_table_lookup(ids, key));
    if (known != NO_STACK)
        return known;
    const InternedStack stack = {.places = g_steal_pointer(&key)};
    g_array_append_val(stacks, stack);
    g_hash_table_insert(ids, stack.places, GUINT_TO_POINTER(stacks->len));
    return stacks->len;
}

const Place *stack_places(StackId stack, size_t *count)
{
    size_t size = 0;
    const Place *places =
        stack == NO_STACK ? NULL : g_bytes_get_data(stack_of(stack)->places, &size);
    *count = size / sizeof *places;
    return places;
}

StackId stack_call_site(StackId stack)
{
    if (stack == NO_STACK)
        return NO_STACK;
    if (stack_of(stack)->call_site == NO_STACK) {
        size_t count, own = 0;
        const Place *places = stack_places(stack, &count);
        while (own < count && (!places[own].module ||
                               !module_may_be_own_code(places[own].module, places[own].offset)))
            own++;
        const StackId site = stack_intern(places, MIN(count, own + 1 + CALL_SITE_CALLERS));
        stack_of(stack)->call_site = site;
    }
    return stack_of(stack)->call_site;
}

const Trace *stack_trace(StackId stack)
{
    if (stack == NO_STACK)
        return NULL;
    if (!stack_of(stack)->trace) {
        size_t count;
        const Place *places = stack_places(stack, &count);
        stack_of(stack)->trace = debug_info_trace_places(places, count);
    }
    return stack_of(stack)->trace;
}
