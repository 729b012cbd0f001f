#include "arch/abi.h"

#include <elf.h>
#include <sys/ucontext.h>

const uint16_t abi_elf_machine = EM_X86_64;
const char abi_processor_name[] = "x86-64";
const int64_t abi_return_address_offset = -8;

uint64_t abi_user_address_end(void)
{
    return 0x7ffffffff000;
}

uint64_t abi_signal_context_offset(DwarfRegister which)
{
    static const uint8_t saved_as[DWARF_REGISTERS] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    return offsetof(ucontext_t, uc_mcontext) + saved_as[which] * sizeof(greg_t);
}
