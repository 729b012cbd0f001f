/* Changes to code that no thread is running, gathered so that a run of pages takes one write. */
#pragma once

#include "breakpoints/recorder/image_layout.h"
#include "tracee/target.h"

typedef struct {
    Address at;
    size_t size;
    uint8_t bytes[SLOT_SIZE];
} Edit;

GArray *edits_new(void);
/* Sorts the list. Edits must not overlap. */
bool edits_apply(GArray *edits, Target *target);
