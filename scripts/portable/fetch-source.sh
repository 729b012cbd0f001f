#!/usr/bin/env bash
# Unpacks the source of an installed package into FOLDER, from the apt source that offers it. It
# needs neither root nor deb-src lines, and changes nothing outside FOLDER.
# Usage: fetch-source.sh PACKAGE FOLDER
set -euo pipefail

fail() {
    echo "fetch-source.sh: $*" >&2
    exit 2
}

(($# == 2)) || fail "usage: fetch-source.sh PACKAGE FOLDER"
package=$1 folder=$(realpath -m "$2")
# shellcheck disable=SC2016 # dpkg-query expands these
source=$(dpkg-query -W -f '${source:Package}=${source:Version}' "$package" 2>/dev/null) ||
    fail "$package is not installed; on Debian or Ubuntu, run scripts/install-packages.sh build"

command -v dpkg-source >/dev/null ||
    fail "dpkg-dev is missing; run scripts/install-packages.sh portable"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial" "$work/parts"
# A row is "PACKAGE | VERSION | ADDRESS SUITE/COMPONENT ARCHITECTURE Packages".
LC_ALL=C apt-cache madison "$package" |
    awk '$NF == "Packages" { sub("/", " ", $6); print "deb-src", $5, $6 }' | sort -u >"$work/list"
[[ -s $work/list ]] || fail "apt knows no source of $package; run apt-get update"

# The machine's hooks are for its own lists.
printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >"$work/settings"
apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/list" -o "Dir::Etc::SourceParts=$work/parts"
    -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -c "$work/settings"
    -o "APT::Sandbox::User=$(id -un)")
cd "$work"
{ "${apt[@]}" update && "${apt[@]}" source --download-only "$source" >/dev/null; } ||
    fail "cannot download the source of $source; check the network, or upgrade $package"
rm -rf "$folder"
mkdir -p "$(dirname "$folder")"
# apt has checked the files against the archive's signed index.
dpkg-source --no-check --no-copy -q -x ./*.dsc "$folder"
