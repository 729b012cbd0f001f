#include "breakpoints/inject/image.h"

#include "base/each.h"
#include "runtimes/runtime.h"
#include "tracee/live.h"

#include <string.h>
#include <zlib.h>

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
    return (built_size() + LARGEST_PAGE_BYTES - 1) / LARGEST_PAGE_BYTES * LARGEST_PAGE_BYTES;
}

const ImageEntries *image_entries(void)
{
    return (const void *)(recorder_start + sizeof(ImageHead));
}

static const uint8_t *built_code(void)
{
    return recorder_start + sizeof(ImageHead);
}

static ImageLabel *own_label(void)
{
    static ImageLabel label = {.name = IMAGE_NAME};
    if (label.checksum)
        return &label;
    for (unsigned number = 0; number < MOST_LOCK_TYPES; number++)
        label.types[number] = *lock_type_at(number);
    label.checksum =
        (uint64_t)built_size() << 32 | crc32_z(0, built_code(), built_size() - sizeof(ImageHead));
    return &label;
}

/* The slots start as zeros, and their pages cost time to touch. */
bool image_write(Target *target, Address image, Address full_copy)
{
    ImageLabel *label = own_label();
    label->full_copy = full_copy;
    bool written =
        live_write(target, address_add(image, offsetof(ImageHead, label)), label, sizeof *label);
    if (image == full_copy)
        return written && live_write(target, address_add(image, sizeof(ImageHead)), built_code(),
                                     built_size() - sizeof(ImageHead));
    const uint32_t entries[] = {image_entries()->before, image_entries()->wrapped};
    for (size_t i = 0; i < G_N_ELEMENTS(entries); i++) {
        uint8_t jump[FAR_JUMP_SIZE];
        code_write_far_jump(jump, address_add(full_copy, entries[i]));
        written &= live_write(target, address_add(image, entries[i]), jump, sizeof jump);
    }
    return written;
}

Address image_inject(const Injector *injector, Address near, Address full_copy)
{
    const Address image = inject_code(injector, near, image_size(), !full_copy);
    return image && image_write(layout_target(injector->layout), image,
                                full_copy ? full_copy : image)
               ? image
               : NULL;
}

ImageMatch image_named_at(Target *target, Address page)
{
    struct {
        char name[sizeof IMAGE_NAME];
        uint64_t checksum;
    } found;
    if (!target_read(target, page, &found, sizeof found) ||
        memcmp(found.name, IMAGE_NAME, sizeof found.name) != 0)
        return IMAGE_NONE;
    return found.checksum == own_label()->checksum ? IMAGE_OURS : IMAGE_OTHER_BUILD;
}

/* The kernel merges neighbouring mappings, so a copy may start at any page of one. */
GArray *image_find_all(Target *target, ImageMatch wanted)
{
    GArray *images = g_array_new(false, false, sizeof(Address));
    EACH (const Mapping, mapping, target_mappings(target)) {
        if (!mapping->executable || mapping->writable || *mapping->path)
            continue;
        for (Address page = mapping->start;
             page < mapping->end && address_within(page, mapping->start, LARGEST_RUN);
             page = address_add(page, PAGE_BYTES)) {
            const Address image = address_add(page, -(int64_t)offsetof(ImageHead, label));
            g_array_append_vals(images, &image, image_named_at(target, page) == wanted);
        }
    }
    return images;
}

Address image_full_copy(Target *target, Address image)
{
    return address_of(
        target_read_u64(target, address_add(image, offsetof(ImageHead, label.full_copy))));
}
