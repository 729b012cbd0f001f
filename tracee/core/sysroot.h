/* Finds the files that a core names in a copy of the machine that wrote it. */
#pragma once

/* There is one for the process. NULL, the default, is none. */
void sysroot_set(const char *folder);
/* Where `path` is, or would be, under the sysroot; NULL if there is none. The caller frees it. */
char *sysroot_locate(const char *path);
