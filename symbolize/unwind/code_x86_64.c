#include "symbolize/unwind/code_x86_64.h"

#include "symbolize/unwind/instruction_x86_64.h"

#include <string.h>

/* Walks of a module's code are cached, and those of a target's memory cannot be. */
enum { WORD = 8, MODULE_WALK_LIMIT = 20000, MEMORY_WALK_LIMIT = 1024 };

typedef enum { FP_UNTOUCHED, FP_INTO_FRAME, FP_POPPED, FP_OVERWRITTEN } FramePointerState;

/* Positions are relative to the stack pointer where the walk began, or to the frame pointer. */
typedef struct {
    uint64_t at;
    int64_t sp;
    int64_t fp; /* where it points, or where it was popped from */
    int64_t sp_at_call;
    FramePointerState fp_state;
    bool from_fp, called, sp_lost;
} Path;

/* Breadth first, so that short paths come before those that run past a call that never returns. */
typedef struct {
    Code code;
    Extent bounds;
    GArray *paths;
    GHashTable *seen;
    guint next;
} Walk;

static size_t fetch(Code code, uint64_t at, uint8_t *to, size_t size)
{
    if (!code.module)
        return target_read_some(code.target, address_of(at), to, size);
    size_t available;
    const uint8_t *bytes = module_bytes(code.module, at, &available);
    if (bytes)
        memcpy(to, bytes, MIN(size, available));
    return MIN(size, available);
}

bool instruction_decode(Code code, uint64_t at, Instruction *instruction)
{
    uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
    const size_t size = fetch(code, at, bytes, sizeof bytes);
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    instruction->at = at;
    return ZYAN_SUCCESS(
        ZydisDecoderDecodeFull(&decoder, bytes, size, &instruction->is, instruction->operands));
}

/* What a direct branch or a rip-relative operand refers to; 0 for any other. */
static uint64_t referent(const Instruction *instruction, ZydisOperandType type)
{
    ZyanU64 address;
    return instruction->operands[0].type == type &&
                   ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(&instruction->is, instruction->operands,
                                                         instruction->at, &address))
               ? address
               : 0;
}

uint64_t instruction_branch_target(const Instruction *instruction)
{
    return referent(instruction, ZYDIS_OPERAND_TYPE_IMMEDIATE);
}

bool instruction_is_jump(const Instruction *instruction)
{
    return instruction->is.meta.category == ZYDIS_CATEGORY_COND_BR ||
           instruction->is.meta.category == ZYDIS_CATEGORY_UNCOND_BR;
}

static bool is_register(const ZydisDecodedOperand *operand, ZydisRegister which)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
           ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value) ==
               which;
}

bool instruction_writes(const Instruction *instruction, size_t operands, ZydisRegister which)
{
    for (size_t i = 0; i < operands; i++)
        if (is_register(&instruction->operands[i], which) &&
            instruction->operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            return true;
    return false;
}

static bool writes(const Instruction *instruction, ZydisRegister which)
{
    return instruction_writes(instruction, instruction->is.operand_count_visible, which);
}

/* Whether the instruction sets its destination to `base` plus a constant. */
static bool copies(const Instruction *instruction, ZydisRegister base, int64_t *plus)
{
    const ZydisDecodedOperand *source = &instruction->operands[1];
    *plus = 0;
    switch (instruction->is.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
        return is_register(source, base);
    case ZYDIS_MNEMONIC_LEA:
        *plus = source->mem.disp.value;
        return source->mem.base == base && source->mem.index == ZYDIS_REGISTER_NONE;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        if (source->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
            return false;
        *plus = instruction->is.mnemonic == ZYDIS_MNEMONIC_ADD ? source->imm.value.s
                                                               : -source->imm.value.s;
        return is_register(instruction->operands, base);
    default:
        return false;
    }
}

static void restore_sp(Path *path, int64_t plus)
{
    if (path->fp_state == FP_INTO_FRAME) {
        path->sp = path->fp + plus;
    } else if (path->fp_state == FP_UNTOUCHED) {
        *path = (Path){.at = path->at, .sp = plus, .from_fp = true};
    } else {
        path->sp_lost = true;
    }
}

static void pop(Path *path, bool into_fp)
{
    if (into_fp) {
        path->fp_state = FP_POPPED;
        path->fp = path->sp;
    }
    path->sp += WORD;
}

static void apply_write(Path *path, const Instruction *instruction)
{
    int64_t plus;
    if (writes(instruction, ZYDIS_REGISTER_RSP)) {
        if (copies(instruction, ZYDIS_REGISTER_RSP, &plus))
            path->sp += plus;
        else if (copies(instruction, ZYDIS_REGISTER_RBP, &plus))
            restore_sp(path, plus);
        else
            path->sp_lost = true;
    } else if (writes(instruction, ZYDIS_REGISTER_RBP)) {
        const bool into_frame = copies(instruction, ZYDIS_REGISTER_RSP, &plus);
        path->fp_state = into_frame ? FP_INTO_FRAME : FP_OVERWRITTEN;
        path->fp = path->sp + plus;
    }
}

/* False if execution does not go on to the next instruction. */
static bool apply(Path *path, const Instruction *instruction)
{
    switch (instruction->is.mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_PUSHFQ:
        path->sp -= WORD;
        return true;
    case ZYDIS_MNEMONIC_POP:
    case ZYDIS_MNEMONIC_POPFQ:
        pop(path, writes(instruction, ZYDIS_REGISTER_RBP));
        return true;
    case ZYDIS_MNEMONIC_LEAVE:
        restore_sp(path, 0);
        pop(path, true);
        return true;
    case ZYDIS_MNEMONIC_CALL:
        path->called = true;
        path->sp_at_call = path->sp;
        return true;
    case ZYDIS_MNEMONIC_JMP:
    case ZYDIS_MNEMONIC_RET:
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_INT3:
        return false;
    default:
        apply_write(path, instruction);
        return true;
    }
}

static void walk_add(Walk *walk, Path path, uint64_t at)
{
    path.at = at;
    if (at - walk->bounds.offset <= walk->bounds.size &&
        g_hash_table_add(walk->seen, GSIZE_TO_POINTER(at)))
        g_array_append_val(walk->paths, path);
}

static Walk walk_begin(Code code, Extent bounds, Path first)
{
    Walk walk = {code, bounds, g_array_new(false, false, sizeof(Path)),
                 g_hash_table_new(NULL, NULL), 0};
    walk_add(&walk, first, first.at);
    return walk;
}

static void walk_end(Walk *walk)
{
    g_array_unref(walk->paths);
    g_hash_table_unref(walk->seen);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Walk, walk_end)

/* Gives the state before each reachable instruction, once. */
static bool walk_next(Walk *walk, Path *path, ZydisMnemonic *mnemonic)
{
    if (walk->next == walk->paths->len ||
        walk->next == (walk->code.module ? MODULE_WALK_LIMIT : MEMORY_WALK_LIMIT))
        return false;
    *path = g_array_index(walk->paths, Path, walk->next++);
    *mnemonic = ZYDIS_MNEMONIC_INVALID;
    Instruction instruction;
    if (path->at - walk->bounds.offset == walk->bounds.size ||
        !instruction_decode(walk->code, path->at, &instruction))
        return true;
    *mnemonic = instruction.is.mnemonic;
    Path after = *path;
    if (apply(&after, &instruction))
        walk_add(walk, after, path->at + instruction.is.length);
    if (instruction_is_jump(&instruction) && instruction_branch_target(&instruction))
        walk_add(walk, after, instruction_branch_target(&instruction));
    return true;
}

/* A function that calls has a frame to take down. A return that takes down none belongs to the
 * next function, reached through a call that never returns. */
static bool is_own_return(const Path *path)
{
    return !path->sp_lost && path->sp >= 0 && path->sp < G_MAXINT32 - WORD &&
           (!path->called || path->sp > path->sp_at_call);
}

bool code_step_rule(Code code, uint64_t from, bool after_call, StepRule *rule)
{
    g_auto(Walk) walk =
        walk_begin(code, (Extent){0, UINT64_MAX}, (Path){.at = from, .called = after_call});
    Path path;
    for (ZydisMnemonic mnemonic; walk_next(&walk, &path, &mnemonic);) {
        if (mnemonic != ZYDIS_MNEMONIC_RET || !is_own_return(&path))
            continue;
        const int64_t cfa = path.sp + WORD;
        /* A slot below the starting point is yet to be pushed. */
        const bool saved = path.fp_state == FP_POPPED && path.fp >= 0;
        *rule = (StepRule){path.from_fp, (int32_t)cfa, saved ? (int32_t)(path.fp - cfa) : 0};
        return true;
    }
    return false;
}

FrameSize code_frame_size(Code code, Extent function, uint64_t instruction)
{
    g_auto(Walk) walk = walk_begin(code, function, (Path){.at = function.offset});
    FrameSize reached = {0}, smallest = {0};
    bool variable = false;
    Path path;
    for (ZydisMnemonic mnemonic; walk_next(&walk, &path, &mnemonic);) {
        variable |= path.sp_lost;
        if (path.fp_state != FP_INTO_FRAME || path.fp < path.sp)
            continue;
        const FrameSize here = {.found = true, .bytes = path.fp - path.sp};
        if (path.at == instruction)
            reached = here;
        if (mnemonic == ZYDIS_MNEMONIC_CALL && (!smallest.found || here.bytes < smallest.bytes))
            smallest = here;
    }
    reached.exact = !variable;
    /* Switch cases and exception handlers are out of the walk's reach. */
    return reached.found ? reached : smallest;
}

bool code_follows_call(Code code, uint64_t at, uint64_t *callee)
{
    static const uint8_t lengths[] = {5, 2, 3, 6, 7, 4};
    for (size_t i = 0; i < G_N_ELEMENTS(lengths); i++) {
        Instruction instruction;
        if (instruction_decode(code, at - lengths[i], &instruction) &&
            instruction.is.length == lengths[i] && instruction.is.mnemonic == ZYDIS_MNEMONIC_CALL) {
            *callee = instruction_branch_target(&instruction);
            return true;
        }
    }
    return false;
}

bool code_is_stub(Code code, uint64_t at, uint64_t *pointer)
{
    enum { LONGEST_PREAMBLE = 2 }; /* endbr64, and mold's load of the entry's number */
    Instruction instruction;
    for (int i = 0; i <= LONGEST_PREAMBLE && instruction_decode(code, at, &instruction); i++) {
        if (instruction.is.mnemonic == ZYDIS_MNEMONIC_JMP) {
            *pointer = referent(&instruction, ZYDIS_OPERAND_TYPE_MEMORY);
            return *pointer != 0;
        }
        if (instruction.is.mnemonic != ZYDIS_MNEMONIC_ENDBR64 &&
            !writes(&instruction, ZYDIS_REGISTER_R11))
            break;
        at += instruction.is.length;
    }
    return false;
}

uint64_t code_instruction_start(Code code, Extent function, uint64_t byte)
{
    uint64_t at = function.offset;
    for (Instruction instruction;
         instruction_decode(code, at, &instruction) && at + instruction.is.length <= byte;)
        at += instruction.is.length;
    return at;
}

bool code_jumps_out(Code code, Extent function)
{
    Instruction instruction;
    for (uint64_t done = 0; done < function.size; done += instruction.is.length)
        if (done > MODULE_WALK_LIMIT ||
            !instruction_decode(code, function.offset + done, &instruction) ||
            (instruction_is_jump(&instruction) &&
             instruction_branch_target(&instruction) - function.offset >= function.size))
            return true;
    return false;
}

bool code_is_sigreturn(Code code, uint64_t at)
{
    /* mov $15, %rax; syscall */
    static const uint8_t sigreturn[] = {0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05};
    uint8_t bytes[sizeof sigreturn];
    return fetch(code, at, bytes, sizeof bytes) == sizeof bytes &&
           memcmp(bytes, sigreturn, sizeof bytes) == 0;
}
