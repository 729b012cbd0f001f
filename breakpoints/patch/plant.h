/* Brings every site of a process to the patch that it should have, and says which cannot. */
#pragma once

#include "breakpoints/patch/safe_point.h"
#include "breakpoints/probes_state.h"

/* Fills the slots that the patches will lead to, mapping recorders as needed. */
void plant_displaced_code(Probes *probes);
/* For code that no thread can have reached yet. */
void plant_in_fresh_code(Probes *probes);
void plant_at_safe_point(Probes *probes, SafePoint *point);
