/* Writes what a thread's descriptor is, as text and as JSON. */
#pragma once

#include "report/view.h"

#include <jansson.h>

/* A line for each of the first few descriptors that these threads wait on. */
void text_descriptors(GString *out, FindingView *view, const GPtrArray *threads);
json_t *json_from_descriptor(const FindingDescriptor *descriptor);
