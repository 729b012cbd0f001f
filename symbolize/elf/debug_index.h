/* Finds a debug file by its build ID, whatever its name, anywhere under a folder. */
#pragma once

#include <glib.h>

/* The path, which lasts for the run, or NULL. Each folder is read once, when first asked about. */
const char *debug_index_find(const char *folder, GBytes *build_id);
