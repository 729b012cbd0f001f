/* Steps that do without unwind tables, or without the registers that the tables need. */
#include "symbolize/unwind/steps.h"

#include "symbolize/unwind/code_paths.h"

#include <string.h>

enum { WORD = 8, CALL_ALIGNMENT = 16, SEARCH_BYTES = 256 << 10, SECOND_LOOK_BYTES = 4096 };

/* How well a return address suits a frame. */
typedef enum { FIT_NONE, FIT_POSSIBLE, FIT_DIRECT } CallFit;

typedef struct {
    bool rule_sought, rule_found, size_sought;
    StepRule rule;
    FrameSize size;
} CodeFacts;

/* Generated code is decoded afresh for each of a JVM's threads, an instruction at a time. */
static size_t read_memory(void *context, uint64_t at, void *to, size_t size)
{
    PageCache *cache = context;
    const void *cached = page_cache_bytes(cache, address_of(at), size);
    if (!cached)
        return target_read_some(cache->target, address_of(at), to, size);
    memcpy(to, cached, size);
    return size;
}

static CodeReader code_of(Unwinder *unwinder, Place place)
{
    return place.module ? module_code(place.module) : (CodeReader){read_memory, &unwinder->memory};
}

/* Where the frame resumes, in the terms of its place. */
static uint64_t resume_offset(const LiveFrame *frame)
{
    return frame->place.offset + frame->registers.value[DWARF_PC] - address_value(frame->pc);
}

static CodeFacts *facts_at(Place place)
{
    GHashTable *known = module_table(place.module, &place.module->code_facts, g_free);
    CodeFacts *facts = g_hash_table_lookup(known, GSIZE_TO_POINTER(place.offset));
    if (!facts) {
        facts = g_new0(CodeFacts, 1);
        g_hash_table_insert(known, GSIZE_TO_POINTER(place.offset), facts);
    }
    return facts;
}

static bool deduce_rule(Unwinder *unwinder, const LiveFrame *frame, StepRule *rule)
{
    CodeFacts uncached = {0};
    CodeFacts *facts = frame->place.module ? facts_at(frame->place) : &uncached;
    if (!facts->rule_sought) {
        const uint64_t from = resume_offset(frame);
        facts->rule_found =
            code_step_rule(code_of(unwinder, frame->place), from, from != frame->place.offset,
                           frame->place.module ? MODULE_VISITS : MEMORY_VISITS, &facts->rule);
        facts->rule_sought = true;
    }
    *rule = facts->rule;
    return facts->rule_found;
}

static FrameSize frame_size(Unwinder *unwinder, const LiveFrame *frame)
{
    if (!frame->place.module)
        return (FrameSize){0};
    CodeFacts *facts = facts_at(frame->place);
    Extent function;
    if (!facts->size_sought &&
        module_function_at(frame->place.module, frame->place.offset, &function))
        facts->size =
            code_frame_size(code_of(unwinder, frame->place), function, resume_offset(frame));
    facts->size_sought = true;
    return facts->size;
}

static bool is_return_address(Unwinder *unwinder, uint64_t word)
{
    const Place place = layout_locate(unwinder->layout, address_of(word));
    if (place.module && !module_has_code_at(place.module, place.offset - 1))
        return false;
    uint64_t callee;
    return code_follows_call(code_of(unwinder, place), place.offset, &callee) ||
           code_is_sigreturn(code_of(unwinder, place), place.offset);
}

void recover_frame_pointer(Unwinder *unwinder, LiveFrame *frame)
{
    if (registers_know(&frame->registers, DWARF_FP))
        return;
    const FrameSize size = frame_size(unwinder, frame);
    const uint64_t frame_pointer = frame->registers.value[DWARF_SP] + (uint64_t)size.bytes;
    uint64_t word;
    if (size.exact && page_cache_word(&unwinder->memory, frame_pointer + WORD, &word) &&
        is_return_address(unwinder, word))
        registers_set(&frame->registers, DWARF_FP, frame_pointer);
}

bool step_by_signal_context(Unwinder *unwinder, const LiveFrame *frame, Registers *caller)
{
    if (!code_is_sigreturn(code_of(unwinder, frame->place), resume_offset(frame)))
        return false;
    *caller = (Registers){0};
    for (DwarfRegister which = 0; which < DWARF_REGISTERS; which++) {
        uint64_t value;
        if (!page_cache_word(&unwinder->memory,
                             frame->registers.value[DWARF_SP] + abi_signal_context_offset(which),
                             &value))
            return false;
        registers_set(caller, which, value);
    }
    return true;
}

static Registers returning_through(uint64_t slot, uint64_t return_address)
{
    Registers caller = {0};
    registers_set(&caller, DWARF_SP, slot - (uint64_t)abi_return_address_offset);
    registers_set(&caller, DWARF_PC, return_address);
    return caller;
}

bool step_by_code(Unwinder *unwinder, const LiveFrame *frame, Registers *caller)
{
    StepRule rule;
    if (!deduce_rule(unwinder, frame, &rule))
        return false;
    const DwarfRegister base = rule.from_frame_pointer ? DWARF_FP : DWARF_SP;
    const uint64_t cfa = frame->registers.value[base] + (uint64_t)rule.cfa_offset;
    const uint64_t slot = cfa + (uint64_t)abi_return_address_offset;
    uint64_t word;
    if (!registers_know(&frame->registers, base) ||
        !page_cache_word(&unwinder->memory, slot, &word) || !is_return_address(unwinder, word))
        return false;
    *caller = returning_through(slot, word);
    if (rule.saved_frame_pointer == 0 && registers_know(&frame->registers, DWARF_FP))
        registers_set(caller, DWARF_FP, frame->registers.value[DWARF_FP]);
    else if (rule.saved_frame_pointer != 0 &&
             page_cache_word(&unwinder->memory, cfa + (uint64_t)rule.saved_frame_pointer, &word))
        registers_set(caller, DWARF_FP, word);
    return true;
}

static Place through_stub(Unwinder *unwinder, Place callee)
{
    uint64_t slot, target;
    if (!code_is_stub(code_of(unwinder, callee), callee.offset, &slot))
        return callee;
    const Address pointer = layout_address(unwinder->layout, (Place){callee.module, slot});
    return page_cache_word(&unwinder->memory, address_value(pointer), &target)
               ? layout_locate(unwinder->layout, address_of(target))
               : callee;
}

/* Whether our probes, or someone else's, have redirected a function. */
static bool is_patched(Unwinder *unwinder, Place function)
{
    size_t available;
    const uint8_t *original = module_bytes(function.module, function.offset, &available);
    uint8_t now;
    return original &&
           target_read(layout_target(unwinder->layout), layout_address(unwinder->layout, function),
                       &now, sizeof now) &&
           now != *original;
}

static CallFit fit_of_call(Unwinder *unwinder, Place callee, Place frame)
{
    if (!module_has_code_at(callee.module, callee.offset))
        return FIT_NONE;
    callee = through_stub(unwinder, callee);
    if (!callee.module || (!frame.module && is_patched(unwinder, callee)))
        return FIT_POSSIBLE;
    if (frame.module && callee.module != frame.module)
        return FIT_NONE;
    Extent function;
    if (!module_function_at(callee.module, callee.offset, &function))
        return frame.module ? FIT_POSSIBLE : FIT_NONE;
    if (frame.module && frame.offset - function.offset < function.size)
        return FIT_DIRECT;
    return code_jumps_out(code_of(unwinder, callee), function) ? FIT_POSSIBLE : FIT_NONE;
}

/* Stacks are littered with the return addresses of finished calls. Most called something else. */
static CallFit fit_of(Unwinder *unwinder, Place returns_to, Place frame)
{
    if (!returns_to.module || !module_has_code_at(returns_to.module, returns_to.offset - 1))
        return FIT_NONE;
    const CodeReader code = code_of(unwinder, returns_to);
    uint64_t callee;
    if (!code_follows_call(code, returns_to.offset, &callee))
        return code_is_sigreturn(code, returns_to.offset) ? FIT_POSSIBLE : FIT_NONE;
    return callee ? fit_of_call(unwinder, (Place){returns_to.module, callee}, frame) : FIT_POSSIBLE;
}

/* A finished call's own return address has often been overwritten since. */
static bool has_lost_its_caller(Unwinder *unwinder, uint64_t slot, Place returns_to)
{
    const Place call = {returns_to.module, returns_to.offset - 1};
    StepRule rule;
    uint64_t word;
    if (!module_step_rule(call.module, call.offset, &rule) || rule.from_frame_pointer)
        return false;
    if (!page_cache_word(&unwinder->memory, slot + (uint64_t)rule.cfa_offset, &word))
        return true;
    const Place outer = layout_locate(unwinder->layout, address_of(word));
    return outer.module ? fit_of(unwinder, outer, call) == FIT_NONE
                        : !is_return_address(unwinder, word);
}

/* Takes the first direct call of the frame's function, or else the first call that may be one. */
bool step_by_search(Unwinder *unwinder, const LiveFrame *frame, Registers *caller)
{
    const uint64_t sp = frame->registers.value[DWARF_SP];
    const uint64_t start = sp + (uint64_t)frame_size(unwinder, frame).bytes;
    const Mapping *stack = target_mapping_at(layout_target(unwinder->layout), address_of(sp));
    uint64_t end = MIN(start + SEARCH_BYTES, stack ? address_value(stack->end) : UINT64_MAX);
    CallFit best = FIT_NONE;
    uint64_t word;
    /* Calls are made from an aligned stack, so a return address is in every other word. */
    for (uint64_t slot = start - start % CALL_ALIGNMENT + WORD;
         best != FIT_DIRECT && slot < end && page_cache_word(&unwinder->memory, slot, &word);
         slot += CALL_ALIGNMENT) {
        const Place returns_to = layout_locate(unwinder->layout, address_of(word));
        const CallFit fit = fit_of(unwinder, returns_to, frame->place);
        if (fit <= best || has_lost_its_caller(unwinder, slot, returns_to))
            continue;
        best = fit;
        *caller = returning_through(slot, word);
        end = MIN(end, slot + (frame->place.module ? SECOND_LOOK_BYTES : 0));
    }
    return best != FIT_NONE;
}
