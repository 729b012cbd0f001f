#!/usr/bin/env bash
# Builds FOLDER/dlwatch_VERSION_ARCH.deb with the distribution's hardening flags. `make deb` runs it.
# The maintainer is git's user, or else the last commit's author; MAINTAINER overrides both.
set -euo pipefail
umask 022

fail() {
    echo "build-deb.sh: $*" >&2
    exit 2
}

find_maintainer() {
    local name email
    if name=$(git config user.name) && email=$(git config user.email); then
        echo "$name <$email>"
    else
        git log -1 --format='%an <%ae>'
    fi
}

stage_files() {
    local flags=() name
    for name in CFLAGS CPPFLAGS LDFLAGS; do
        flags+=("$name=$(DEB_BUILD_MAINT_OPTIONS=hardening=+all dpkg-buildflags --get "$name")")
    done
    make --silent BUILD="$work/objects" DESTDIR="$stage" PREFIX=/usr "${flags[@]}" \
        LDLIBS="-Wl,-Map=$work/link.map" \
        ZSH_COMPLETION_DIR=/usr/share/zsh/vendor-completions install
    strip --remove-section=.comment --remove-section=.note "$stage/usr/bin/dlwatch"
    gzip -9n "$stage/usr/share/man/man1/dlwatch.1"
}

stage_documents() {
    local folder=$stage/usr/share/doc/dlwatch
    install -D -m 644 LICENSE "$folder/copyright"
    scripts/collect-licences.sh "$work/link.map" "$folder/licences"
    gzip -9n <CHANGELOG.md >"$folder/NEWS.gz"
    printf 'dlwatch (%s) unstable; urgency=medium\n\n  * See NEWS.gz.\n\n -- %s  %s\n' \
        "$version" "$maintainer" "$(date -Ru -d "@$SOURCE_DATE_EPOCH")" |
        gzip -9n >"$folder/changelog.gz"
}

# dpkg-shlibdeps insists on a source package around the binary.
library_dependencies() (
    cd "$work"
    printf 'Source: dlwatch\n\nPackage: dlwatch\nArchitecture: any\n' >debian/control
    dpkg-shlibdeps -O debian/dlwatch/usr/bin/dlwatch | sed -n 's/^shlibs:Depends=//p'
)

stage_control() {
    local depends
    mkdir "$stage/DEBIAN"
    depends=$(library_dependencies)
    (cd "$stage" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
    cat >"$stage/DEBIAN/control" <<END
Package: dlwatch
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: $maintainer
Installed-Size: $(du -sk --apparent-size "$stage/usr" | cut -f 1)
Depends: $depends
Section: devel
Priority: optional
Description: deadlock and hang diagnoser for unmodified programs
 dlwatch runs a command, attaches to a process or reads a core file, and
 explains which threads wait for which locks. It also reports lock orders
 that could deadlock on another run. The program needs no rebuild.
END
}

(($# == 1)) || fail "usage: scripts/build-deb.sh FOLDER"
cd "$(dirname "$0")/.."
command -v dpkg-shlibdeps >/dev/null || fail "dpkg-dev is missing; run scripts/install-packages.sh deb"
maintainer=${MAINTAINER:-$(find_maintainer 2>/dev/null)} ||
    fail "no maintainer; set git's user.name and user.email, or MAINTAINER='Name <address>'"
version=$(sed -n 's/^#define DLWATCH_VERSION "\(.*\)"$/\1/p' base/version.h)
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH
work=$1/deb
stage=$work/debian/dlwatch

rm -rf "$stage" "$work/objects/dlwatch" # linking it again writes the map
stage_files
stage_documents
stage_control
dpkg-deb --root-owner-group --build "$stage" "$1"
