#include "breakpoints/patch/patch.h"

#include "base/each.h"
#include "breakpoints/inject/image.h"
#include "tracee/live.h"

#include <string.h>

enum { WORD = 8 };

static bool slot_is_taken(const SiteMap *map, Address image, const Site *site)
{
    EACH (const Site, other, map->sites)
        if (other != site && other->image == image && other->slot == site->slot)
            return true;
    return false;
}

static Address image_for(Channel *channel, const SiteMap *map, const Site *site)
{
    EACH (const Address, image, channel->images)
        if (code_can_reach(image_slot(*image, 0), site->function.address) &&
            !slot_is_taken(map, *image, site))
            return *image;
    GArray *images = channel->images;
    const Address image = image_inject(&channel->injector, site->function.address,
                                       images->len ? g_array_index(images, Address, 0) : NULL);
    g_array_append_vals(images, &image, image != NULL);
    return image;
}

/* Decoding is a tenth of an exec's cost, and most programs have libc just as far from the image. */
static const MovedCode *move_to(const Site *site, Address destination)
{
    static struct {
        uint64_t distance;
        size_t span;
        uint8_t original[MOVED_SIZE];
        MovedCode moved;
    } latest[SLOTS];
    __auto_type known = &latest[site->slot];
    const uint64_t distance = address_value(destination) - address_value(site->function.address);
    const size_t span = site->jump_span;
    if (known->distance == distance && known->span == span &&
        memcmp(known->original, site->function.bytes, span) == 0)
        return &known->moved;
    known->span = 0;
    if (span > MOVED_SIZE || !code_move(&site->function, span, destination, &known->moved))
        return NULL;
    known->distance = distance;
    known->span = known->moved.has_call ? 0 : span;
    memcpy(known->original, site->function.bytes, span);
    return &known->moved;
}

bool patch_place_in_image(Channel *channel, const SiteMap *map, Site *site, GArray *edits)
{
    const Address image = site->jump_span ? image_for(channel, map, site) : NULL;
    if (!image)
        return false;
    const Op op = site->op;
    const Address slot = image_slot(image, site->slot);
    const uint32_t entry = op_needs_result(op) ? image_entries()->wrapped : image_entries()->before;
    const MovedCode *moved = move_to(site, address_add(slot, HOOK_STUB_SIZE));
    if (!moved)
        return false;
    Edit edit = {.at = slot, .size = HOOK_STUB_SIZE + moved->size};
    code_write_stub(edit.bytes, slot, op, op_needs_result(op), address_add(image, entry));
    memcpy(edit.bytes + HOOK_STUB_SIZE, moved->bytes, moved->size);
    g_array_append_val(edits, edit);
    site->image = image;
    site->moved = address_add(slot, HOOK_STUB_SIZE);
    site->moved_size = moved->size;
    return true;
}

/* Moves on to the spare bytes of the next module up, so that none are handed out twice. */
static bool next_cave(Layout *layout, CodeCave *cave, Address near)
{
    EACH (const LoadedFile, file, layout_files(layout)) {
        Module *module = layout_locate(layout, file->start).module;
        if (!module || (cave->next && file->end >= cave->next && file->start <= cave->next))
            continue;
        const Extent spare = inject_spare_code(module);
        const Address start = layout_address(layout, (Place){module, spare.offset});
        uint8_t found[WORD], trap[TRAP_SIZE];
        code_write_trap(trap);
        if (spare.size > HOOK_STUB_SIZE && code_can_reach(start, near) &&
            target_read(layout_target(layout), start, found, sizeof found) &&
            memcmp(found, trap, sizeof trap) != 0) {
            /* The mark says that it is in use, to a later dlwatch too. */
            *cave =
                (CodeCave){address_add(start, TRAP_SIZE), spare.size - TRAP_SIZE, cave->returns};
            return live_write(layout_target(layout), start, trap, sizeof trap);
        }
    }
    return false;
}

static bool use_cave(Layout *layout, CodeCave *cave, const void *bytes, size_t size)
{
    if (size > cave->left || !live_write(layout_target(layout), cave->next, bytes, size))
        return false;
    cave->next = address_add(cave->next, (int64_t)size);
    cave->left -= size;
    return true;
}

bool patch_place_in_cave(Layout *layout, CodeCave *cave, Site *site)
{
    const size_t span = code_span_to_move(&site->function, TRAP_SIZE);
    MovedCode moved;
    do {
        const Address at = cave->next;
        if (at && code_move(&site->function, span, at, &moved) &&
            use_cave(layout, cave, moved.bytes, moved.size)) {
            site->moved = at;
            site->moved_size = moved.size;
            return true;
        }
    } while (span && next_cave(layout, cave, site->function.address));
    return false;
}

bool patch_place_return(Layout *layout, CodeCave *cave, const Site *near)
{
    uint8_t return_code[RETURN_TRAP_SIZE];
    code_write_return_trap(return_code, sizeof(TrapFrame));
    /* The last slot belongs to no hook. */
    if (near->image && !cave->returns) {
        const Address spare_slot = image_slot(near->image, SLOTS - 1);
        if (live_write(layout_target(layout), spare_slot, return_code, sizeof return_code))
            cave->returns = spare_slot;
    }
    while (!cave->returns) {
        const Address at = cave->next;
        if (use_cave(layout, cave, return_code, sizeof return_code))
            cave->returns = at;
        else if (!next_cave(layout, cave, near->function.address))
            return false;
    }
    return true;
}

void patch_disarm_return(Target *target, const CodeCave *cave)
{
    uint8_t nop[TRAP_SIZE];
    code_write_nop(nop);
    if (cave->returns)
        live_write(target, cave->returns, nop, sizeof nop);
}

static bool leads_into_image(Target *target, Address jump)
{
    Address page = address_of(address_value(jump) / PAGE_BYTES * PAGE_BYTES);
    for (size_t back = 0; jump && back < 2 * image_size();
         back += PAGE_BYTES, page = address_add(page, -PAGE_BYTES))
        if (image_named_at(target, page) != IMAGE_NONE)
            return true;
    return false;
}

bool patch_is_possible(Target *target, const Site *site)
{
    uint8_t found[JUMP_SIZE];
    return site->function.available >= JUMP_SIZE &&
           target_read(target, site->function.address, found, sizeof found) &&
           (memcmp(found, site->function.bytes, sizeof found) == 0 ||
            leads_into_image(target, code_jump_target(found, site->function.address)));
}

bool patch_is_in_place(Target *target, const Site *site)
{
    uint8_t found[JUMP_SIZE];
    const size_t size = MIN(sizeof found, site->function.available);
    return target_read(target, site->function.address, found, size) &&
           memcmp(found, site->function.bytes, size) != 0;
}

Edit patch_edit(const Site *site, Patch patch, bool quick)
{
    /* Functions start on a word, and the kernel copies a word in one store. */
    const bool whole_word = site->function.available >= WORD && site->function.size >= WORD;
    Edit edit = {.at = site->function.address,
                 .size = whole_word        ? WORD
                         : site->jump_span ? MIN(JUMP_SIZE, site->jump_span)
                                           : TRAP_SIZE};
    memcpy(edit.bytes, site->function.bytes, edit.size);
    if (patch == PATCH_TRAP)
        code_write_trap(edit.bytes);
    if (patch == PATCH_JUMP)
        code_write_jump(edit.bytes, site->function.address,
                        quick && site->has_quick_entry
                            ? address_add(site->image, image_entries()->quick[site->slot])
                            : image_slot(site->image, site->slot));
    return edit;
}

void patch_apply(Target *target, Site *site, Patch patch, bool quick)
{
    const Edit edit = patch_edit(site, patch, quick);
    if (live_write(target, edit.at, edit.bytes, edit.size))
        site->patch = patch;
}

/* The program, or a debugger, may have put a patch of its own there since. */
void patch_remove(Target *target, Site *site)
{
    Edit edit = patch_edit(site, PATCH_NONE, false);
    const Edit trap = patch_edit(site, PATCH_TRAP, false);
    const size_t size = MIN(edit.size, JUMP_SIZE);
    const bool was_read = target_read(target, edit.at, edit.bytes, edit.size);
    const bool is_ours = site->patch == PATCH_TRAP
                             ? memcmp(edit.bytes, trap.bytes, TRAP_SIZE) == 0
                             : (site->jump_span || size == JUMP_SIZE) &&
                                   leads_into_image(target, code_jump_target(edit.bytes, edit.at));
    memcpy(edit.bytes, site->function.bytes, site->patch == PATCH_TRAP ? TRAP_SIZE : size);
    if (was_read && is_ours)
        live_write(target, edit.at, edit.bytes, edit.size);
    site->patch = PATCH_NONE;
}
