/* Decoded instructions, for the files of this layer that read machine code. */
#pragma once

#include "symbolize/unwind/code_x86_64.h"

#include <Zydis/Zydis.h>

typedef struct {
    ZydisDecodedInstruction is;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    uint64_t at;
} Instruction;

bool instruction_decode(Code code, uint64_t at, Instruction *instruction);
bool instruction_is_jump(const Instruction *instruction);
/* Where a direct branch leads; 0 for any other instruction. */
uint64_t instruction_branch_target(const Instruction *instruction);
/* Whether it changes any part of a 64-bit register, through one of its first `operands`. */
bool instruction_writes(const Instruction *instruction, size_t operands, ZydisRegister which);
