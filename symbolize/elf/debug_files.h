/* These functions find the separate files that hold a module's debug info, and check the match. */
#pragma once

#include "symbolize/elf/module_private.h"

/* By build id, by debug link, under any name in a --debug-dir, then from debuginfod if
 * DEBUGINFOD_URLS is set; or NULL. */
Module *debug_file_find(const Module *module);
/* The file that dwz moved shared entries to, for the DWARF in `holder`; or NULL. */
Module *debug_file_find_supplement(const Module *holder, Dwarf *dwarf);
/* NULL if the holder has none. It can be used until `owner` is freed. */
Dwarf *debug_file_open_dwarf(Module *owner, const Module *holder);
