#!/usr/bin/env bash
# Names the package of each missing or outdated library in one group of packages.txt.
# Usage: check-libraries.sh GROUP COMPILER [FLAG]...
set -euo pipefail

group=$1
shift

missing=() outdated=()
command -v "${PKG_CONFIG:-pkg-config}" >/dev/null || missing+=(pkg-config)
if ! command -v "$1" >/dev/null; then
    echo "The compiler $1 is missing. On Debian or Ubuntu, run scripts/install-packages.sh $group" >&2
    exit 1
fi
while read -r listed_group package header version condition; do
    [[ $listed_group == "$group" && -n $header ]] || continue
    if ! "$@" -E -x c - <<<"#include <$header>" &>/dev/null; then
        missing+=("$package${version:+ ($version or later)}")
    elif [[ -n $condition ]] && ! "$@" -w -fsyntax-only -x c - &>/dev/null <<<"#include <$header>
        _Static_assert($condition, \"\");"; then
        outdated+=("$package")
        echo "$package is too old: version $version or later is needed" >&2
    fi
done <"$(dirname "$0")/packages.txt"

if ((${#missing[@]})); then
    echo "Missing Debian or Ubuntu packages: ${missing[*]}" >&2
    ((${#outdated[@]})) || echo "To install them, run scripts/install-packages.sh $group" >&2
fi
if ((${#outdated[@]})); then
    echo "On a newer system, \"make portable\" builds one static file that also runs here" >&2
fi
((${#missing[@]} + ${#outdated[@]} == 0))
