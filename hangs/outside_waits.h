/* Adds to a finding where its waits lead beyond their own process: what each descriptor is, who is
 * at its other end, and which threads a fork left behind. */
#pragma once

#include "hangs/tree_sample.h"

/* The finding must have its threads, objects and processes already. */
void outside_waits_explain(const TreeSample *tree, Finding *finding);
