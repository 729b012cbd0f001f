#!/usr/bin/env bash
# Fills FOLDER with the licence of each library in a linker's map, and a list of their versions.
# Usage: collect-licences.sh MAP FOLDER
set -euo pipefail

fail() {
    echo "collect-licences.sh: $*" >&2
    exit 2
}

# The archives that gave a member, and the shared libraries.
libraries() {
    sed -nE 's/^([^ (]+\.a)\(.*/\1/p; s/^LOAD ([^ ]+\.so)$/\1/p' "$1" |
        grep -v '/libdlwatch\.a$' | sort -u
}

# One that was built or unpacked here goes by the installed shared library of the same name.
package_of() {
    local name=${1##*/}
    { dpkg-query -S "$(realpath "$1")" || dpkg-query -S "*/${name%.*}.so*"; } 2>/dev/null |
        sed -n '1s/[:,].*//p'
}

(($# == 2)) || fail "usage: collect-licences.sh MAP FOLDER"
folder=$2 sources=()
mkdir -p "$folder"
for library in $(libraries "$1"); do
    package=$(package_of "$library") || fail "no Debian package holds the licence of $library"
    # shellcheck disable=SC2016 # dpkg-query expands these
    source=$(dpkg-query -W -f '${source:Package}=${source:Version}\n' "$package" | sed -n 1p)
    install -m 644 "/usr/share/doc/$package/copyright" "$folder/${source%%=*}.txt"
    sources+=("$source")
done
((${#sources[@]})) || fail "$1 names no library"

for text in /usr/share/common-licenses/*; do
    if grep -qwF -- "$text" "$folder"/*.txt; then
        install -m 644 "$text" "$folder"
    fi
done
cat >"$folder/README" <<END
dlwatch is linked with libraries from the source packages below. NAME.txt has the copyright and
licence of each. The texts that those files cite in /usr/share/common-licenses are here too.
"apt-get source NAME=VERSION" gets a library's source. To link dlwatch with a changed library,
build it from its own source with that library installed.

$(printf '%s\n' "${sources[@]}" | sort -u)
END
