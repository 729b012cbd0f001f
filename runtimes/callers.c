#include "runtimes/callers.h"

#include <string.h>

enum { LARGEST_FUNCTION = 1 << 16 };

const LiveFrame *caller_at(Futex *futex, int index)
{
    const GArray *frames = futex_frames(futex);
    const guint at = (guint)index + futex->by_syscall_function;
    return index >= 0 && at < frames->len ? &g_array_index(frames, LiveFrame, at) : NULL;
}

int caller_named(Futex *futex, const char *part)
{
    const LiveFrame *frame;
    for (int i = 0; (frame = caller_at(futex, i)) && !frame->scanned; i++)
        if (place_is_named(frame->place, part))
            return i;
    return -1;
}

static Place pointed_to(const Futex *futex, Place pointer)
{
    const uint64_t value = target_read_u64(futex->target, layout_address(futex->layout, pointer));
    return layout_locate(futex->layout, address_of(value));
}

Place caller_resolve(const Futex *futex, Place target)
{
    uint64_t pointer;
    return code_is_stub(module_code(target.module), target.offset, &pointer)
               ? pointed_to(futex, (Place){target.module, pointer})
               : target;
}

Place caller_callee(const Futex *futex, const LiveFrame *frame)
{
    if (!frame || frame->scanned || !module_is_native(frame->place.module))
        return (Place){0};
    Module *module = frame->place.module;
    uint64_t at;
    if (code_follows_pointer_call(module_code(module), frame->place.offset + 1, &at))
        return pointed_to(futex, (Place){module, at});
    if (code_follows_call(module_code(module), frame->place.offset + 1, &at) && at)
        return caller_resolve(futex, (Place){module, at});
    return (Place){0};
}

static bool search_function(const Futex *futex, Place place, InstructionTest *test)
{
    Extent extent;
    if (!module_function_at(place.module, place.offset, &extent) || extent.size > LARGEST_FUNCTION)
        return true;
    InstructionSummary next;
    for (uint64_t at = extent.offset; at < extent.offset + extent.size; at = next.end)
        if (!code_summarize(module_code(place.module), at, &next) ||
            test(futex, place, extent, &next))
            return true;
    return false;
}

typedef struct {
    Place place;
    InstructionTest *test;
    bool answer;
} Answer;

/* A thousand threads may wait at one place, and each is decoded again at every sweep. */
static Answer answers[64];

static void forget_answers(void *module)
{
    for (size_t i = 0; i < G_N_ELEMENTS(answers); i++)
        if (answers[i].place.module == module)
            answers[i] = (Answer){0};
}

bool caller_may_have(const Futex *futex, Place place, InstructionTest *test)
{
    if (!place.module)
        return true;
    Answer *known = &answers[(place.offset + (uintptr_t)test / 16) % G_N_ELEMENTS(answers)];
    if (known->place.module != place.module || known->place.offset != place.offset ||
        known->test != test) {
        *known = (Answer){place, test, search_function(futex, place, test)};
        module_on_free(place.module, forget_answers, place.module);
    }
    return known->answer;
}

bool place_is_in_file(Place place, const char *prefix)
{
    const char *slash = place.module ? strrchr(module_path(place.module), '/') : NULL;
    return slash && g_str_has_prefix(slash + 1, prefix);
}
