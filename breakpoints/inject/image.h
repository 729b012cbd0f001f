/* The recorder as built into dlwatch, and its copies in a target. */
#pragma once

#include "breakpoints/inject/inject.h"
#include "breakpoints/recorder/image_layout.h"

/* Of one copy, in whole pages. */
size_t image_size(void);
const ImageEntries *image_entries(void);

/* Fills a fresh mapping. Unless it is the `full_copy` itself, it gets entries that lead there. */
bool image_write(Target *target, Address image, Address full_copy);
/* Maps a copy within a jump's reach of `near`; NULL if the target refuses. With no `full_copy`, it
 * becomes that. */
Address image_inject(const Injector *injector, Address near, Address full_copy);

typedef enum { IMAGE_NONE, IMAGE_OURS, IMAGE_OTHER_BUILD } ImageMatch;
/* Whether an image has its name at the start of this page. */
ImageMatch image_named_at(Target *target, Address page);
/* The Address of each copy that a dlwatch has left behind. */
GArray *image_find_all(Target *target, ImageMatch wanted);
Address image_full_copy(Target *target, Address image);

static inline Address image_slot(Address image, size_t slot)
{
    return address_add(image, (int64_t)(offsetof(ImageHead, slots) + slot * SLOT_SIZE));
}
