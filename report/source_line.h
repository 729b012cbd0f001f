/* Reads a line of the program's source. The path is from debug info, so it could name anything. */
#pragma once

/* Trimmed but not escaped; the caller frees it. NULL unless `path` is an absolute path to a
 * regular file that has such a line, not blank, in its first 16 MiB. */
char *source_line(const char *path, int line);
