#include "breakpoints/leftovers.h"

#include "base/each.h"
#include "breakpoints/inject/image.h"
#include "tracee/live.h"
#include "tracee/ptrace/pause.h"

#include <linux/futex.h>
#include <sys/stat.h>

/* All zero unless this is a full copy. */
static Inherited read_inherited(Target *target, Address image)
{
    Inherited inherited;
    if (image_full_copy(target, image) != image ||
        !target_read(target, address_add(image, offsetof(ImageHead, roots.inherited)), &inherited,
                     sizeof inherited))
        return (Inherited){0};
    return inherited;
}

static bool are_in_use(const SafePoint *point, const GArray *images)
{
    EACH (const Address, image, images)
        if (read_inherited(point->target, *image).starting)
            return true;
    return images->len > 0 && safe_point_in_images(point, images);
}

SafePoint leftovers_begin_safe_point(Channel *channel)
{
    enum { ATTEMPTS = 20 };
    Target *target = channel_target(channel);
    g_autoptr(GArray) images = image_find_all(target, IMAGE_OURS);
    SafePoint point = safe_point_begin(target);
    for (int attempt = 1; attempt < ATTEMPTS && are_in_use(&point, images); attempt++) {
        safe_point_end(&point);
        point = safe_point_begin(target);
    }
    channel->injector.stop = NULL;
    EACH (Paused, thread, point.paused)
        if (!channel->injector.stop && pause_can_lend(thread))
            channel->injector.stop = &thread->stop;
    return point;
}

void leftovers_end_safe_point(Channel *channel, SafePoint *point)
{
    channel->injector.stop = NULL;
    safe_point_end(point);
}

static void take_images(Channel *channel, const GArray *images, Address full_copy)
{
    g_array_append_val(channel->images, full_copy);
    EACH (const Address, image, images)
        if (*image != full_copy && image_full_copy(channel_target(channel), *image) == full_copy)
            g_array_append_val(channel->images, *image);
}

void leftovers_reclaim(Channel *channel, const SafePoint *point, bool reuse)
{
    static const Roots off;
    Target *target = channel_target(channel);
    g_autoptr(GArray) images = image_find_all(target, IMAGE_OURS);
    g_autoptr(GArray) others = image_find_all(target, IMAGE_OTHER_BUILD);
    if (images->len == 0 || are_in_use(point, images))
        return;
    EACH (const Address, image, images) {
        if (image_full_copy(target, *image) != *image)
            continue;
        if (!live_write(target, address_add(*image, offsetof(ImageHead, roots)), &off, sizeof off))
            return;
        if (reuse && channel->images->len == 0)
            take_images(channel, images, *image);
    }
    if (others->len == 0)
        inject_remove_arenas(&channel->injector);
}

/* Whether the mapping is a view of one of our arenas. */
static bool is_ours(const Mapping *mapping)
{
    struct stat file;
    if (!mapping->shared || !g_str_equal(mapping->path, PROBES_ARENA_PATH))
        return false;
    EACH_POINTER (const Family, family, families())
        if (fstat(family->arena->memfd, &file) == 0 && file.st_ino == mapping->inode)
            return true;
    return false;
}

bool probes_are_mapped_in(pid_t pid)
{
    g_autoptr(Target) target = live_target_new(pid);
    EACH (const Mapping, mapping, target_mappings(target))
        if (is_ours(mapping))
            return true;
    return false;
}

bool probes_are_anothers(Target *target)
{
    g_autoptr(GArray) images = image_find_all(target, IMAGE_OURS);
    EACH (const Address, image, images) {
        const Address arena = (Address)read_inherited(target, *image).arena;
        const Mapping *view = target_mapping_at(target, arena);
        if (view && !is_ours(view) &&
            target_read_u32(target, address_add(arena, offsetof(ArenaHeader, supervisor))) &
                FUTEX_TID_MASK)
            return true;
    }
    return false;
}
