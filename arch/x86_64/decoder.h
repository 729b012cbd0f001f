/* The files of this folder decode instructions with these. */
#pragma once

#include "arch/code_reader.h"

#include <Zydis/Zydis.h>

typedef struct {
    ZydisDecodedInstruction is;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    uint64_t at;
} Decoded;

const ZydisDecoder *decoder(void);
bool decoder_read(CodeReader code, uint64_t at, Decoded *instruction);
/* Whether it changes any part of a 64-bit register, through one of its first `operands`. */
bool instruction_writes(const Decoded *instruction, size_t operands, ZydisRegister which);
