#!/usr/bin/env bash
# Unpacks Debian packages of any processor into FOLDER/root, for boot.sh and for cross-compiling.
# It installs nothing on this machine, and does nothing if FOLDER already has those packages.
# Usage: [SUITE=trixie] make-root.sh x86_64|aarch64 FOLDER PACKAGE...
set -euo pipefail

(($# >= 3)) || {
    echo "Usage: [SUITE=name] make-root.sh x86_64|aarch64 FOLDER PACKAGE..." >&2
    exit 2
}
architecture=${1/x86_64/amd64} folder=$2
architecture=${architecture/aarch64/arm64}
shift 2
packages=(busybox-static "$@")

# The first of this machine's sources that is the distribution itself.
# shellcheck disable=SC2016 # apt expands these
read -r mirror suite < <(apt-get indextargets --format '$(REPO_URI) $(CODENAME)' \
    'Label: Debian' 'Component: main' 'Identifier: Packages') || {
    echo "make-root.sh: apt knows no source of Debian's packages; run apt-get update on Debian" >&2
    exit 2
}
suite=${SUITE:-${suite%%-*}}
wanted="$architecture $suite ${packages[*]}"
[[ -f $folder/contents && $(<"$folder/contents") == "$wanted" ]] && exit 0

rm -rf "$folder/root" "$folder/contents"
mkdir -p "$folder"
folder=$(cd "$folder" && pwd) root=$folder/root
echo "Unpacking Debian $suite for $architecture"
# Nothing of the other processor is run, so no emulator is needed here.
mmdebstrap --quiet --variant=extract --mode=chrootless --skip=check/chrootless,check/qemu \
    --architectures="$architecture" --include="${packages[*]}" \
    --aptopt=<(apt-config dump Acquire::Check-Valid-Until Acquire::Check-Date Acquire::http \
        Acquire::https) "$suite" "$root" "deb $mirror $suite main"

# A link to an absolute path would lead a cross linker to this machine's files.
find "$root" -type l -lname '/*' -printf '%p\0%l\0' |
    while IFS= read -rd '' link && IFS= read -rd '' target; do
        ln -sfnr "$root$target" "$link"
    done
for name in bin sbin lib lib64; do
    [[ -e $root/$name || ! -d $root/usr/$name ]] || ln -s "usr/$name" "$root/$name"
done
printf '%s\n' root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/:/bin/false >"$root/etc/passwd"

# The guest unpacks all of this at each boot, so it leaves out what only builds or documents.
(cd "$root" && find . \( -path ./boot -o -path ./var -o -path ./dev -o -path ./usr/include \
    -o -path '*/lib/modules' -o -path './usr/share/doc' -o -path ./usr/share/man \
    -o -path ./usr/share/locale -o -name gconv -o -name '*.a' -o -path ./usr/lib/gcc -o -path '*/udev' \
    -o -path './usr/lib/linux-image-*' -o -path './usr/bin/*-linux-gnu-*' \) -prune -o -print0 |
    cpio --quiet --null --create --format=newc --owner=0:0) >"$folder/root.cpio"
echo "$wanted" >"$folder/contents"
