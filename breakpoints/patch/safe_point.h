/* Makes it safe to rewrite the code of a process that is running. */
#pragma once

#include "breakpoints/patch/sites.h"

typedef struct {
    Target *target;
    GArray *paused;   /* of Paused */
    GArray *sleepers; /* the ids of the rest */
} SafePoint;

/* Pauses every thread but those asleep in a call that a stop would disturb. */
SafePoint safe_point_begin(Target *target);
void safe_point_end(SafePoint *point);

/* Sends threads that were interrupted inside bytes about to be overwritten to the moved copy. */
void safe_point_move_threads(SafePoint *point, const SiteMap *map);
/* Does the same for sleepers that have woken since; call it right before each write. */
void safe_point_catch_wakers(SafePoint *point, const SiteMap *map);
/* Whether any thread is in one of these copies of the recorder, or will return to one. */
bool safe_point_in_images(const SafePoint *point, const GArray *images);
