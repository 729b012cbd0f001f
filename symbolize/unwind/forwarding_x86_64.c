#include "symbolize/unwind/forwarding.h"

#include "symbolize/unwind/code_x86_64.h"

#include <Zydis/Zydis.h>
#include <glib.h>

enum { LARGEST_FORWARDER = 256 };

const char *call_target_name(Place call)
{
    uint64_t callee;
    if (!module_is_native(call.module) ||
        !code_follows_call((Code){.module = call.module}, call.offset + 1, &callee) || !callee)
        return NULL;
    return module_import_called_at(call.module, call.offset)
               ?: module_symbol_at(call.module, callee, NULL);
}

static bool reports_failure(const char *callee)
{
    static const char *const patterns[] = {
        "abort",  "exit",     "_exit",     "__assert*",        "__stack_chk_fail",
        "perror", "strerror", "*fprintf*", "__errno_location", "_ZSt*__throw_*",
        "*die",   "*fatal*",  "*panic*",   "_Unwind_Resume",   "__clang_call_terminate"};
    for (size_t i = 0; callee && i < G_N_ELEMENTS(patterns); i++)
        if (g_pattern_match_simple(patterns[i], callee))
            return true;
    return false;
}

typedef struct {
    bool global, indirect; /* memory at a fixed address; memory behind a pointer */
} Touched;

static Touched touched_by(const ZydisDecodedInstruction *instruction,
                          const ZydisDecodedOperand *operands, bool has_frame_pointer)
{
    enum { LOWEST_ADDRESS = 0x400000 };
    Touched touched = {0};
    if (instruction->mnemonic == ZYDIS_MNEMONIC_NOP ||
        instruction->meta.branch_type != ZYDIS_BRANCH_TYPE_NONE)
        return touched;
    for (size_t i = 0; i < instruction->operand_count_visible; i++) {
        const ZydisDecodedOperand *operand = &operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
            touched.global |= operand->imm.value.s >= LOWEST_ADDRESS;
        if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || operand->mem.segment == ZYDIS_REGISTER_FS)
            continue;
        const ZydisRegister base = operand->mem.base;
        if (base == ZYDIS_REGISTER_RIP || base == ZYDIS_REGISTER_NONE)
            touched.global = true;
        else if (base != ZYDIS_REGISTER_RSP && !(base == ZYDIS_REGISTER_RBP && has_frame_pointer))
            touched.indirect = true;
    }
    return touched;
}

/* Follows one function's instructions in the order of their addresses. */
typedef struct {
    Place call;
    Extent function;
    bool has_frame_pointer;
    bool called;        /* the call has been passed */
    bool result_intact; /* and its result is still in eax */
    bool result_passed; /* as an argument, to a function that checks it */
} Scan;

static void follow_result(Scan *scan, const ZydisDecodedInstruction *instruction,
                          const ZydisDecodedOperand *operands)
{
    if (instruction->operand_count_visible != 2 ||
        operands[0].type != ZYDIS_OPERAND_TYPE_REGISTER ||
        !(operands[0].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
        return;
    const ZydisRegister to = operands[0].reg.value;
    scan->result_passed |=
        scan->result_intact && operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
        operands[1].reg.value == ZYDIS_REGISTER_EAX &&
        (to == ZYDIS_REGISTER_EDI || to == ZYDIS_REGISTER_ESI || to == ZYDIS_REGISTER_EDX);
    scan->result_intact &= to != ZYDIS_REGISTER_EAX && to != ZYDIS_REGISTER_RAX;
}

static bool fits_forwarder(Scan *scan, uint64_t at, const ZydisDecodedInstruction *instruction,
                           const ZydisDecodedOperand *operands)
{
    const Place here = {scan->call.module, at + instruction->length - 1};
    const ZydisInstructionCategory category = instruction->meta.category;
    if (category == ZYDIS_CATEGORY_CALL) {
        const bool fits = scan->called
                              ? scan->result_passed || reports_failure(call_target_name(here))
                              : here.offset == scan->call.offset;
        scan->result_intact = !scan->called;
        scan->result_passed = false;
        scan->called = true;
        return fits;
    }
    if (category == ZYDIS_CATEGORY_COND_BR || category == ZYDIS_CATEGORY_UNCOND_BR) {
        ZyanU64 target = 0;
        ZydisCalcAbsoluteAddress(instruction, operands, at, &target);
        /* Not a choice of whether to call, a loop around the call, or a tail call to unlock. */
        if (target - scan->function.offset < scan->function.size)
            return scan->called && target > scan->call.offset;
        return scan->called && (category == ZYDIS_CATEGORY_COND_BR || scan->result_passed);
    }
    follow_result(scan, instruction, operands);
    const Touched touched = touched_by(instruction, operands, scan->has_frame_pointer);
    /* It may neither choose the lock nor work under it. An error message needs stderr and text. */
    if (!scan->called)
        return !touched.global;
    return !touched.indirect && !(touched.global && operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY);
}

bool call_is_forwarded(Place call)
{
    Extent function;
    size_t available;
    StepRule rule;
    if (!module_is_native(call.module) ||
        !module_function_at(call.module, call.offset, &function) ||
        function.size > LARGEST_FORWARDER)
        return false;
    const uint8_t *code = module_bytes(call.module, function.offset, &available);
    if (!code || available < function.size)
        return false;
    Scan scan = {call, function,
                 .has_frame_pointer =
                     module_step_rule(call.module, call.offset, &rule) && rule.from_frame_pointer};
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    for (size_t at = 0; at < function.size; at += instruction.length)
        if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code + at, function.size - at,
                                                 &instruction, operands)) ||
            !fits_forwarder(&scan, function.offset + at, &instruction, operands))
            return false;
    return scan.called;
}
