#include "arch/abi.h"

#include <elf.h>
#include <signal.h>
#include <sys/auxv.h>

const uint16_t abi_elf_machine = EM_AARCH64;
const char abi_processor_name[] = "aarch64";
const int64_t abi_return_address_offset = 0;

/* Kernels are built with 39 to 48 bits, and put a new program's stack near the end. */
uint64_t abi_user_address_end(void)
{
    return 1ULL << (64 - __builtin_clzll(getauxval(AT_RANDOM)));
}

/* The stack and program counters follow the others, as they do in DWARF's numbering. */
uint64_t abi_signal_context_offset(DwarfRegister which)
{
    return sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs) + which * sizeof(uint64_t);
}
