#include "breakpoints/inject/image.h"

#include "base/each.h"
#include "runtimes/runtime.h"
#include "tracee/live.h"

#include <string.h>

enum { LARGEST_RUN = 1 << 20 };

__asm__(".section .rodata\n"
        ".balign 64\n"
        "recorder_start: .incbin \"recorder.bin\"\n"
        "recorder_end:\n"
        ".previous");
extern const uint8_t recorder_start[] G_GNUC_INTERNAL, recorder_end[] G_GNUC_INTERNAL;

static size_t built_size(void)
{
    return (uintptr_t)recorder_end - (uintptr_t)recorder_start;
}

size_t image_size(void)
{
    return (built_size() + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
}

const ImageEntries *image_entries(void)
{
    return (const void *)(recorder_start + sizeof(ImageHead));
}

static const ImageHead *stamped_image(void)
{
    static ImageHead *image;
    if (!image) {
        g_autoptr(GBytes) bytes = g_bytes_new_static(recorder_start, built_size());
        image = g_aligned_alloc(1, built_size(), _Alignof(ImageHead));
        memcpy(image, recorder_start, built_size());
        memcpy(image->name, IMAGE_NAME, sizeof image->name);
        for (unsigned number = 0; number < MOST_LOCK_TYPES; number++)
            image->types[number] = *lock_type_at(number);
        image->checksum = (uint64_t)built_size() << 32 | g_bytes_hash(bytes);
    }
    return image;
}

bool image_write(Target *target, Address image)
{
    /* The pages in between start as zeros, and cost time to touch. */
    const ImageHead *built = stamped_image();
    return live_write(target, image, built,
                      offsetof(ImageHead, checksum) + sizeof built->checksum) &&
           live_write(target, address_add(image, offsetof(ImageHead, types)), built->types,
                      built_size() - offsetof(ImageHead, types));
}

Address image_inject(const Injector *injector, Address near)
{
    const Address image = inject_code(injector, near, image_size());
    return image && image_write(layout_target(injector->layout), image) ? image : NULL;
}

ImageMatch image_at(Target *target, Address start)
{
    char name[sizeof IMAGE_NAME];
    if (!target_read(target, start, name, sizeof name) ||
        memcmp(name, IMAGE_NAME, sizeof name) != 0)
        return IMAGE_NONE;
    const uint64_t checksum =
        target_read_u64(target, address_add(start, offsetof(ImageHead, checksum)));
    return checksum == stamped_image()->checksum ? IMAGE_OURS : IMAGE_OTHER_BUILD;
}

/* The kernel merges neighbouring mappings, so a copy may start at any page of one. */
void image_find_all(Target *target, ImageMatch wanted, GArray *images)
{
    EACH (const Mapping, mapping, target_mappings(target)) {
        if (!mapping->executable || mapping->writable || *mapping->path)
            continue;
        for (Address page = mapping->start;
             page < mapping->end && address_within(page, mapping->start, LARGEST_RUN);
             page = address_add(page, PAGE_BYTES))
            if (image_at(target, page) == wanted)
                g_array_append_val(images, page);
    }
}
