#!/usr/bin/env bash
# Names the package of each missing library in one group of packages.txt.
# Usage: check-libraries.sh GROUP COMPILER [FLAG]...
set -euo pipefail

group=$1
shift

missing=()
command -v "${PKG_CONFIG:-pkg-config}" >/dev/null || missing+=(pkg-config)
if ! command -v "$1" >/dev/null; then
    echo "The compiler $1 is missing. On Debian or Ubuntu, run scripts/install-packages.sh $group" >&2
    exit 1
fi
while read -r listed_group package header; do
    [[ $listed_group == "$group" && -n $header ]] || continue
    "$@" -E -x c - <<<"#include <$header>" &>/dev/null || missing+=("$package")
done <"$(dirname "$0")/packages.txt"

if ((${#missing[@]})); then
    echo "Missing Debian or Ubuntu packages: ${missing[*]}" >&2
    echo "To install them, run scripts/install-packages.sh $group" >&2
    exit 1
fi
