#include "tracee/core/elf_identity.h"

#include "base/each.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <string.h>

enum { MAX_HEADERS = 256 };

static ElfIdentity *identity_from_elf(Elf *elf)
{
    GElf_Ehdr file;
    if (!gelf_getehdr(elf, &file))
        return NULL;
    ElfIdentity *identity = g_new(ElfIdentity, 1);
    *identity = (ElfIdentity){NULL, g_array_new(false, false, sizeof(Elf64_Phdr)), file.e_entry};
    GElf_Phdr header;
    for (int i = 0; i < MIN(file.e_phnum, MAX_HEADERS) && gelf_getphdr(elf, i, &header); i++)
        if (header.p_type == PT_LOAD)
            g_array_append_val(identity->loads, header);
    const void *id;
    const ssize_t size = dwelf_elf_gnu_build_id(elf, &id);
    if (size > 0)
        identity->build_id = g_bytes_new(id, (size_t)size);
    if (identity->loads->len == 0)
        g_clear_pointer(&identity, elf_identity_free);
    return identity;
}

ElfIdentity *elf_identity_from_file(int fd)
{
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    ElfIdentity *identity = identity_from_elf(elf);
    elf_end(elf);
    return identity;
}

ElfIdentity *elf_identity_from_dump(const Dump *dump, Address start)
{
    union {
        Elf64_Ehdr header;
        char bytes[PAGE_BYTES];
    } page;
    if (dump_read(dump, start, &page, sizeof page) != sizeof page ||
        memcmp(page.bytes, ELFMAG, SELFMAG) != 0)
        return NULL;
    /* The section headers are not in memory. */
    page.header.e_shoff = page.header.e_shnum = page.header.e_shstrndx = 0;
    Elf *elf = elf_memory(page.bytes, sizeof page);
    ElfIdentity *identity = identity_from_elf(elf);
    elf_end(elf);
    return identity;
}

void elf_identity_free(ElfIdentity *identity)
{
    if (!identity)
        return;
    g_clear_pointer(&identity->build_id, g_bytes_unref);
    g_array_unref(identity->loads);
    g_free(identity);
}

bool elf_identity_matches(const ElfIdentity *dumped, const ElfIdentity *file)
{
    /* A separate debug file has the right build-id but none of the contents, so layouts count. */
    if (dumped->loads->len != file->loads->len || dumped->entry != file->entry)
        return false;
    EACH (Elf64_Phdr, load, dumped->loads) {
        const Elf64_Phdr *other = &g_array_index(file->loads, Elf64_Phdr, load_index);
        if (load->p_vaddr != other->p_vaddr || load->p_filesz != other->p_filesz ||
            load->p_memsz != other->p_memsz)
            return false;
    }
    return !dumped->build_id || (file->build_id && g_bytes_equal(dumped->build_id, file->build_id));
}

Address elf_identity_address(const ElfIdentity *identity, Address base, uint64_t offset)
{
    const Elf64_Phdr *first = &g_array_index(identity->loads, Elf64_Phdr, 0);
    return address_add(base, (int64_t)(offset - (first->p_vaddr - first->p_offset)));
}

uint32_t elf_identity_flags(const ElfIdentity *identity, Address base, const Mapping *mapping)
{
    const Address origin = address_add(mapping->start, (int64_t)-mapping->offset);
    uint32_t flags = 0;
    EACH (Elf64_Phdr, load, identity->loads) {
        const uint64_t lead = load->p_offset % CLAMP(load->p_align, PAGE_BYTES, LARGEST_PAGE_BYTES);
        if (elf_identity_address(identity, base, load->p_vaddr - load->p_offset) == origin &&
            mapping->offset - (load->p_offset - lead) < lead + load->p_filesz)
            flags = load->p_flags;
    }
    return flags;
}
