/* Enough of an ELF file's headers to recognise it again, and to tell how it was mapped. */
#pragma once

#include "tracee/core/dump.h"

#include <elf.h>

typedef struct {
    GBytes *build_id; /* NULL if it has none */
    GArray *loads;    /* of Elf64_Phdr; never empty */
    uint64_t entry;
} Image;

/* Both give NULL for anything but a loadable ELF file. */
Image *image_from_file(int fd);
Image *image_from_dump(const Dump *dump, Address start);
void image_free(Image *image);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Image, image_free)

/* By build-id or, if the dump shows none, by the layout of the segments. */
bool image_matches(const Image *dumped, const Image *file);
/* Where one of the file's own addresses lies when its first page is at `base`. */
Address image_address(const Image *image, Address base, uint64_t offset);
/* The PF_* flags of the segment that the loader put at this mapping; 0 if there is none. */
uint32_t image_flags(const Image *image, Address base, const Mapping *mapping);
