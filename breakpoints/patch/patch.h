/* Writing to a target's code. A site is never lifted to step over it: the instructions that a patch
 * displaces run elsewhere, so no thread can slip past. */
#pragma once

#include "breakpoints/channel/channel.h"
#include "breakpoints/patch/edits.h"
#include "breakpoints/patch/sites.h"

/* Spare bytes that have been handed out, for use when nothing can be mapped. */
typedef struct {
    Address next;
    size_t left;
    Address returns; /* the int3 that a trapped call returns to; NULL until placed */
} CodeCave;

/* What a trapped call that needs its result keeps on the stack, above its return address. */
typedef struct {
    uint64_t op, arguments[4]; /* an odd number of words in all, so the stack stays aligned */
} TrapFrame;

/* Adds the edit that puts the stub and displaced code in the site's slot of an image within reach.
 */
bool patch_place_in_image(Channel *channel, const SiteMap *map, Site *site, GArray *edits);
bool patch_place_in_cave(Layout *layout, CodeCave *cave, Site *site);
bool patch_place_return(Layout *layout, CodeCave *cave, const Site *near);
/* Lets calls that are still out return without a tracer. */
void patch_disarm_return(Target *target, const CodeCave *cave);

/* Whether the function is as its file has it, or as a dlwatch left it. */
bool patch_is_possible(Target *target, const Site *site);
/* Whether the function no longer starts as its file has it. */
bool patch_is_in_place(Target *target, const Site *site);
/* `quick`: the hottest calls jump to entries of their own. */
Edit patch_edit(const Site *site, Patch patch, bool quick);
/* In one store, so other threads may be running. */
void patch_apply(Target *target, Site *site, Patch patch, bool quick);
/* Takes out our int3, or the jump of any dlwatch, if that is still there. */
void patch_remove(Target *target, Site *site);
