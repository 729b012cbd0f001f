#!/usr/bin/env bash
# Cross-builds dlwatch and its test programs in FOLDER, and runs them in emulated aarch64 guests.
# Usage: [GUEST=debian-13] [GUESTS=2] test-aarch64.sh FOLDER [quick | suite | PATTERN...]
#   With only FOLDER   the 30 programs in two modes, and the black-box tests of aarch64-tests.txt
#   quick              the few of those that it marks
#   suite              the 30 programs alone
#   PATTERN...         the black-box tests that match, in the modules that it names
# GUEST=debian-13 has 16 KiB pages, and pointer authentication and BTI in libc and the programs.
# The guest's clock counts instructions, as boot.sh describes. GUEST_TICK= gives it two processors
# and the real clock, which needs an idle machine.
set -euo pipefail
cd "$(dirname "$0")/../.."

build=${1:?name a folder to build in} folder=$(realpath -m "$1") guest=${GUEST:-debian-12}
shift
sysroot=$folder/debian-12/root tree=$folder/$guest/tree
tools=(python3 bash dash coreutils grep sed make gdb-minimal strace util-linux libstdc++6 libgomp1 libasan8)
unit_test=$build/tests/unit/aarch64/code_test
boot=$PWD/tests/guest/boot.sh guests=${GUESTS:-2}
program_flags=
export PKG_CONFIG_SYSROOT_DIR=$sysroot
export PKG_CONFIG_LIBDIR=$sysroot/usr/lib/aarch64-linux-gnu/pkgconfig:$sysroot/usr/share/pkgconfig
export GUEST_TICK=${GUEST_TICK-2}

prepare_roots() {
    local libraries
    mapfile -t libraries < <(awk '$1 == "build" && $2 ~ /-dev$/ { print $2 }' scripts/packages.txt)
    scripts/install-packages.sh aarch64
    SUITE=bookworm tests/guest/make-root.sh aarch64 "$folder/debian-12" linux-image-cloud-arm64 \
        "${libraries[@]}" "${tools[@]}" musl-dev libabsl-dev check
    case $guest in
    debian-12) ;;
    debian-13)
        SUITE=trixie tests/guest/make-root.sh aarch64 "$folder/$guest" linux-image-arm64-16k \
            libglib2.0-0t64 libjansson4 libdw1t64 libunwind8 libzstd1 libsubunit0 musl \
            "${tools[@]}"
        export GUEST_CPU=${GUEST_CPU:-max,pauth-impdef=on,sve=off}
        program_flags=-mbranch-protection=standard
        ;;
    *) echo "GUEST is debian-12 or debian-13" >&2 && exit 2 ;;
    esac
}

build_dlwatch() {
    make --silent --no-print-directory -j "$(nproc)" BUILD="$build" ARCH=aarch64 \
        CC="${CCACHE:-} aarch64-linux-gnu-gcc --sysroot=$sysroot" LD=aarch64-linux-gnu-ld \
        OBJCOPY=aarch64-linux-gnu-objcopy AR=aarch64-linux-gnu-ar all "$unit_test"
}

add_compiler() {
    printf '#!/bin/sh\nexec %s "$@"\n' "$2 $program_flags" >"$folder/$guest/bin/$1"
    chmod +x "$folder/$guest/bin/$1"
}

# A program is known by the flags that built it, so the guest must get the answers given here.
add_pkg_config() {
    mkdir -p "$tree/bin"
    cat >"$tree/bin/pkg-config" <<END
#!/bin/sh
answer="$tree/bin/answer \$*"
if [ ! -f "\$answer" ]; then
    flags=\$($(command -v pkg-config) "\$@") || exit
    echo "--sysroot=$sysroot \$flags" >"\$answer.\$\$" && mv "\$answer.\$\$" "\$answer"
fi
cat "\$answer"
END
    chmod +x "$tree/bin/pkg-config"
}

# The tests run from a copy, so that their programs are kept apart from this machine's. In the guest
# they find every program built already.
prepare_tree() {
    local musl=$sysroot/usr/lib/aarch64-linux-musl specs=$folder/$guest/musl.specs
    mkdir -p "$tree/tests" "$folder/$guest/bin"
    rm -rf "$tree"/tests/{cases,e2e,guest}
    cp -pr tests/{Makefile,*.[ch],cases,e2e,guest} "$tree/tests"
    cp -p run_tests.sh "$tree"
    aarch64-linux-gnu-strip --strip-debug -o "$tree/dlwatch" "$folder/dlwatch"
    aarch64-linux-gnu-strip -o "$tree/code_test" "$unit_test"
    sed -E "s#/usr/(lib|include)/aarch64-linux-musl#$sysroot&#g" "$musl/musl-gcc.specs" >"$specs"
    add_compiler gcc aarch64-linux-gnu-gcc
    add_compiler g++ aarch64-linux-gnu-g++
    add_compiler musl-gcc "aarch64-linux-gnu-gcc -specs $specs -mno-outline-atomics \
        -L$sysroot/lib/aarch64-linux-musl"
    add_pkg_config
    PATH=$folder/$guest/bin:$tree/bin:$PATH python3 "$tree/tests/guest/aarch64_tests.py" build "$@"
}

# The tests read all of /proc again and again, which is quicker without the kernel's threads. qemu
# translates code anew at each new address, so programs are loaded at the same ones.
run_share() {
    "$boot" aarch64 "$folder/$guest" . -- DLWATCH="$tree/dlwatch" \
        PATH="$tree/bin:/usr/bin:/bin:/usr/sbin:/sbin:/busybox" \
        DLWATCH_TEST_PATIENCE="${DLWATCH_TEST_PATIENCE:-60}" \
        /usr/bin/unshare --pid --fork --mount-proc --propagation unchanged \
        setarch --addr-no-randomize python3 tests/guest/aarch64_tests.py run "$1" "$guests" ||
        echo "Share $1: 0 passed, 1 failed"
}

prepare_roots
build_dlwatch
prepare_tree "$@"
cd "$tree"
for ((share = 0; share < guests; share++)); do
    run_share "$share" &
done | {
    passed=0 failed=0
    while IFS= read -r line; do
        [[ $line =~ ^Share\ [0-9]+:\ ([0-9]+)\ passed,\ ([0-9]+)\ failed$ ]] &&
            passed=$((passed + BASH_REMATCH[1])) failed=$((failed + BASH_REMATCH[2]))
        printf '%s\n' "$line"
    done
    echo "$passed passed, $failed failed"
    ((passed > 0 && failed == 0))
}
