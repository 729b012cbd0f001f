/* The recorder as built into dlwatch, and its copies in a target. */
#pragma once

#include "breakpoints/inject/inject.h"
#include "breakpoints/recorder/image_layout.h"

/* Of one copy, in whole pages. */
size_t image_size(void);
const ImageEntries *image_entries(void);

/* Fills a fresh mapping. */
bool image_write(Target *target, Address image);
/* Maps a copy within a jump's reach of `near`; NULL if the target refuses. */
Address image_inject(const Injector *injector, Address near);

typedef enum { IMAGE_NONE, IMAGE_OURS, IMAGE_OTHER_BUILD } ImageMatch;
ImageMatch image_at(Target *target, Address start);
/* Appends the Address of each copy that a dlwatch has left behind. */
void image_find_all(Target *target, ImageMatch wanted, GArray *images);

static inline Address image_slot(Address image, size_t slot)
{
    return address_add(image, (int64_t)(offsetof(ImageHead, slots) + slot * SLOT_SIZE));
}
