/* These functions map ELF files. */
#pragma once

#include <libelf.h>

/* NULL if it is no ELF file. Should the file be cut short later, as `cp` over it does, the lost
 * part reads as zeros instead of raising SIGBUS. Call elf_cntl(ELF_C_FDDONE) before closing `fd`.
 */
Elf *mapped_elf_open(int fd);
/* Gives the same protection to a file that libdw opened by itself. */
void mapped_elf_guard(Elf *elf);
/* Call when libdw closes that file. */
void mapped_elf_unguard(void *elf);
/* Unmaps the file. */
void mapped_elf_close(void *elf);
