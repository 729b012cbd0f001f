#include "symbolize/unwind/calls_x86_64.h"

#include <Zydis/Zydis.h>

bool code_loads_address(const uint8_t *code, size_t size, uint64_t start, uint64_t address)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    for (size_t at = 0; ZYAN_SUCCESS(
             ZydisDecoderDecodeFull(&decoder, code + at, size - at, &instruction, operands));
         at += instruction.length) {
        const ZydisDecodedOperand *source = &operands[1];
        ZyanU64 loaded = 0;
        if (instruction.mnemonic == ZYDIS_MNEMONIC_LEA)
            ZydisCalcAbsoluteAddress(&instruction, source, start + at, &loaded);
        else if (instruction.mnemonic == ZYDIS_MNEMONIC_MOV &&
                 source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
            loaded = source->imm.value.u;
        if (loaded && loaded == address)
            return true;
    }
    return false;
}
