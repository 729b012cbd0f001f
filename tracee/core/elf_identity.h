/* An ElfIdentity is enough of an ELF file's headers to recognise it again, and to tell how it was
 * mapped. */
#pragma once

#include "tracee/core/dump.h"

#include <elf.h>

typedef struct {
    GBytes *build_id; /* NULL if it has none */
    GArray *loads;    /* of Elf64_Phdr; never empty */
    uint64_t entry;
} ElfIdentity;

/* Both give NULL for anything but a loadable ELF file. */
ElfIdentity *elf_identity_from_file(int fd);
ElfIdentity *elf_identity_from_dump(const Dump *dump, Address start);
void elf_identity_free(ElfIdentity *identity);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ElfIdentity, elf_identity_free)

/* By build-id or, if the dump shows none, by the layout of the segments. */
bool elf_identity_matches(const ElfIdentity *dumped, const ElfIdentity *file);
/* Where one of the file's own addresses lies when its first page is at `base`. */
Address elf_identity_address(const ElfIdentity *identity, Address base, uint64_t offset);
/* The PF_* flags of the segment that the loader put at this mapping; 0 if there is none. */
uint32_t elf_identity_flags(const ElfIdentity *identity, Address base, const Mapping *mapping);
