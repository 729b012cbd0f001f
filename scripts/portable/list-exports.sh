#!/usr/bin/env bash
# Prints the sorted names that a shared C library exports, as C, for host_libraries.c.
# Usage: list-exports.sh LIBRARY
set -euo pipefail

echo '#include <stddef.h>'
echo 'const char *const libc_exports[] = {'
readelf --dyn-syms --wide "$1" |
    awk '$7 ~ /^[0-9]+$/ && sub(/@@.*/, "", $8) { print $8 }' | LC_ALL=C sort -u | sed 's/.*/"&",/'
echo '};'
echo 'const size_t libc_export_count = sizeof libc_exports / sizeof *libc_exports;'
