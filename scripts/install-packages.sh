#!/usr/bin/env bash
# Installs what is missing from groups of packages.txt, through sudo if needed. It never removes a
# package.
# Usage: install-packages.sh GROUP...
set -euo pipefail

fail() {
    echo "install-packages.sh: $*" >&2
    exit 2
}

list=$(dirname "$0")/packages.txt
(($#)) || fail "name some of these groups:$(awk '/^[a-z]/ && !seen[$1]++ { printf " %s", $1 }' "$list")"
wanted=()
for group in "$@"; do
    mapfile -t listed < <(awk -v group="$group" '$1 == group { print $2 }' "$list")
    ((${#listed[@]})) || fail "packages.txt has no group '$group'"
    wanted+=("${listed[@]}")
done

if ! command -v apt-get >/dev/null; then
    echo "This system has no apt-get. It needs its own equivalents of: ${wanted[*]}" >&2
    exit 0
fi

missing=()
for package in "${wanted[@]}"; do
    [[ $(dpkg-query -W -f ' ${db:Status-Status}' "$package" 2>/dev/null) == *" installed"* ]] ||
        missing+=("$package")
done
((${#missing[@]})) || exit 0

apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)
if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "there is no sudo; as root, run: apt-get install ${missing[*]}"
    apt=(sudo "${apt[@]}")
fi
echo "Installing ${missing[*]}"
# One broken third-party source fails the update, yet the install may need none of it.
"${apt[@]}" update || true
install=(install -y --no-install-recommends -o APT::Get::AutomaticRemove=false)
status=0
"${apt[@]}" "${install[@]}" --no-remove "${missing[@]}" || status=$?
((status)) || exit 0

harmless=()
conflicts=()
absent=()
for package in "${missing[@]}"; do
    if [[ -z $(apt-cache policy "$package" 2>/dev/null || echo unknown) ]]; then
        absent+=("$package")
        continue
    fi
    removed=$(LC_ALL=C apt-get --simulate "${install[@]}" "$package" 2>/dev/null |
        awk '$1 == "Remv" || $1 == "Purg" { printf " %s", $2 }') || true
    if [[ -n $removed ]]; then
        conflicts+=("Installing $package would remove$removed.")
    else
        harmless+=("$package")
    fi
done
((${#absent[@]} == 0)) ||
    fail "apt knows no ${absent[*]}. If this system is older than Debian 12, build one static" \
        "file on a newer one with \"make portable\"; docs/install.md has the versions needed."
((${#conflicts[@]})) || exit "$status"
((${#harmless[@]} == 0)) || "${apt[@]}" "${install[@]}" --no-remove "${harmless[@]}" || true
fail "${conflicts[*]} Nothing was removed. To build without removing anything, see" \
    "\"When a package conflicts\" in docs/install.md; or remove those yourself and run this again."
