/* Steps that do without unwind tables, or without the registers that the tables need. */
#include "symbolize/unwind/steps.h"

#include "base/each.h"
#include "symbolize/unwind/code_paths.h"

#include <string.h>

enum { WORD = 8, CALL_ALIGNMENT = 16, SEARCH_BYTES = 256 << 10, SECOND_LOOK_BYTES = 4096 };

/* How well a return address suits a frame. */
typedef enum { FIT_NONE, FIT_POSSIBLE, FIT_DIRECT } CallFit;

typedef struct {
    bool rule_sought, rule_found, size_sought;
    StepRule rule;
    FrameSize size;
    GArray *calls; /* of a function that starts here; NULL until they are sought */
} CodeFacts;

static void free_facts(void *facts)
{
    g_clear_pointer(&((CodeFacts *)facts)->calls, g_array_unref);
    g_free(facts);
}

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
    GHashTable *known = module_table(place.module, &place.module->code_facts, free_facts);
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

static Place place_returned_to(const Unwinder *unwinder, uint64_t word)
{
    return layout_locate(unwinder->layout, address_of(code_address(word)));
}

static bool is_return_address(Unwinder *unwinder, uint64_t word)
{
    const Place place = place_returned_to(unwinder, word);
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

static Registers returning_with(uint64_t sp, uint64_t return_address)
{
    Registers caller = {0};
    registers_set(&caller, DWARF_SP, sp);
    registers_set(&caller, DWARF_PC, code_address(return_address));
    return caller;
}

bool step_by_code(Unwinder *unwinder, LiveFrame *frame, Registers *caller)
{
    StepRule rule;
    if (!deduce_rule(unwinder, frame, &rule))
        return false;
    const DwarfRegister base = rule.from_frame_pointer ? DWARF_FP : DWARF_SP;
    const uint64_t cfa = frame->registers.value[base] + (uint64_t)rule.cfa_offset;
    if (!rule.return_address)
        recover_link_register(unwinder, frame);
    uint64_t word = frame->registers.value[DWARF_RETURN];
    if (!registers_know(&frame->registers, base) ||
        !(rule.return_address
              ? page_cache_word(&unwinder->memory, cfa + (uint64_t)rule.return_address, &word)
              : registers_know(&frame->registers, DWARF_RETURN)) ||
        !is_return_address(unwinder, word))
        return false;
    *caller = returning_with(cfa, word);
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

/* The return address of the call by which `function` can have led to the frame, if it has saved its
 * own this far above the stack pointer; or else 0. */
static uint64_t call_leading_to(Unwinder *unwinder, Place function, const LiveFrame *frame,
                                int64_t link)
{
    if (!function.module || !module_has_code_at(function.module, function.offset))
        return 0;
    CodeFacts *facts = facts_at(function);
    if (!facts->calls)
        facts->calls = code_calls_from(module_code(function.module), function.offset);
    EACH (const CodeCall, call, facts->calls) {
        if (call->link != link)
            continue;
        const Place callee = through_stub(unwinder, (Place){function.module, call->callee});
        if (callee.module == frame->place.module &&
            code_reaches_unsaved(module_code(callee.module), callee.offset, resume_offset(frame)))
            return address_value(
                layout_address(unwinder->layout, (Place){function.module, call->returns_to}));
    }
    return 0;
}

/* The caller's own return address is on the stack, and the call before that names the caller. */
void recover_link_register(Unwinder *unwinder, LiveFrame *frame)
{
    StepRule rule;
    if (registers_know(&frame->registers, DWARF_RETURN) || !frame->place.module ||
        !(module_step_rule(frame->place.module, frame->place.offset, &rule) ||
          deduce_rule(unwinder, frame, &rule)) ||
        rule.from_frame_pointer)
        return;
    const uint64_t cfa = frame->registers.value[DWARF_SP] + (uint64_t)rule.cfa_offset;
    uint64_t word, callee;
    for (int64_t link = 0; link < SECOND_LOOK_BYTES &&
                           page_cache_word(&unwinder->memory, cfa + (uint64_t)link, &word);
         link += WORD) {
        const Place outer = place_returned_to(unwinder, word);
        if (!outer.module || !module_has_code_at(outer.module, outer.offset - 1) ||
            !code_follows_call(module_code(outer.module), outer.offset, &callee) || !callee)
            continue;
        const Place caller = through_stub(unwinder, (Place){outer.module, callee});
        const uint64_t found = call_leading_to(unwinder, caller, frame, link);
        if (found) {
            registers_set(&frame->registers, DWARF_RETURN, found);
            return;
        }
    }
}

/* Whether our probes, or someone else's, have redirected a function. */
static bool is_patched(Unwinder *unwinder, Place function)
{
    size_t available;
    const uint8_t *original = module_bytes(function.module, function.offset, &available);
    uint8_t now[JUMP_SIZE];
    return original && available >= sizeof now &&
           target_read(layout_target(unwinder->layout), layout_address(unwinder->layout, function),
                       now, sizeof now) &&
           memcmp(now, original, sizeof now) != 0;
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

/* With a link register, the slot may lie anywhere in its frame. The word under it is the caller's
 * frame pointer, and the caller's code says how far under that its stack pointer is. */
static Registers returning_through(Unwinder *unwinder, uint64_t slot, uint64_t word)
{
    Registers caller = returning_with(slot + WORD, word);
    uint64_t fp;
    if (!HAS_LINK_REGISTER || !page_cache_word(&unwinder->memory, slot - WORD, &fp) ||
        fp - slot > SEARCH_BYTES)
        return caller;
    const Address pc = address_of(caller.value[DWARF_PC] - 1);
    const LiveFrame frame = {pc, layout_locate(unwinder->layout, pc), .registers = caller};
    registers_set(&caller, DWARF_FP, fp);
    registers_set(&caller, DWARF_SP,
                  MAX(slot + WORD, fp - (uint64_t)frame_size(unwinder, &frame).bytes));
    return caller;
}

/* A finished call's own return address has often been overwritten since. */
static bool has_lost_its_caller(Unwinder *unwinder, uint64_t sp, Place returns_to)
{
    const Place call = {returns_to.module, returns_to.offset - 1};
    StepRule rule;
    uint64_t word;
    if (!module_step_rule(call.module, call.offset, &rule) || rule.from_frame_pointer)
        return false;
    if (!page_cache_word(&unwinder->memory,
                         sp + (uint64_t)((int64_t)rule.cfa_offset + rule.return_address), &word))
        return true;
    const Place outer = place_returned_to(unwinder, word);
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
        const Place returns_to = place_returned_to(unwinder, word);
        const CallFit fit = fit_of(unwinder, returns_to, frame->place);
        if (fit <= best)
            continue;
        const Registers found = returning_through(unwinder, slot, word);
        if (has_lost_its_caller(unwinder, found.value[DWARF_SP], returns_to))
            continue;
        best = fit;
        *caller = found;
        end = MIN(end, slot + (frame->place.module ? SECOND_LOOK_BYTES : 0));
    }
    return best != FIT_NONE;
}
