/* These functions fetch debug files from the servers in DEBUGINFOD_URLS, and find nothing if that
 * is not set. */
#pragma once

#include <glib.h>

/* Where the file is if it has been downloaded before, or NULL. */
char *debuginfod_cached_path(const char *build_id);

/* Returns the file's path, or NULL. `owner` names it to the user. All the downloads of a run share
 * a few seconds, and a signal that asks dlwatch to end uses them up. */
char *debuginfod_download(GBytes *build_id, const char *build_id_text, const char *owner);
