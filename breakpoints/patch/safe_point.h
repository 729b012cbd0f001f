/* Makes it safe to rewrite the code of a process that is running. */
#pragma once

#include "breakpoints/patch/sites.h"

typedef struct {
    Target *target;
    GArray *paused;   /* of Paused */
    GArray *sleepers; /* the ids of the rest */
} Quiet;

/* Pauses every thread but those asleep in a call that a stop would disturb. */
Quiet quiet_begin(Target *target);
void quiet_end(Quiet *quiet);

/* Sends threads that were interrupted inside bytes about to be overwritten to the moved copy. */
void quiet_evacuate(Quiet *quiet, const SiteMap *map);
/* Does the same for sleepers that have woken since; call it right before each write. */
void quiet_catch_wakers(Quiet *quiet, const SiteMap *map);
/* Whether any thread is in one of these copies of the recorder, or will return to one. */
bool quiet_in_images(const Quiet *quiet, const GArray *images);
