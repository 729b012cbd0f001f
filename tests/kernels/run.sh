#!/usr/bin/env bash
# Runs the static dlwatch in emulated x86-64 guests of Linux 5.10 and 6.1. `make test-kernels` runs it.
# Usage: DLWATCH=FILE run.sh [PART]...    PART is suite, kernel, scope_1, scope_2 or scope_3.
set -euo pipefail
cd "$(dirname "$0")/../.."
export PYTHONDONTWRITEBYTECODE=1
guests=build/kernels

# This much runs inside a guest.
if [[ ${1:-} == --inside ]]; then
    part=$2
    for module in "${@:3}"; do
        insmod "$module"
    done
    if [[ $part == suite ]]; then
        exec ./run_tests.sh
    fi
    scope=${part#scope_}
    echo "${scope/kernel/0}" >/proc/sys/kernel/yama/ptrace_scope
    ulimit -Hc unlimited
    exec python3 tests/e2e/run.py -j 2 --folder tests/kernels "$part"
fi

(($#)) || set -- suite kernel scope_1 scope_2 scope_3
SUITE=bookworm tests/guest/make-root.sh x86_64 $guests/bookworm linux-image-cloud-amd64 python3 \
    bash coreutils grep sed make util-linux
SUITE=bullseye tests/guest/make-root.sh x86_64 $guests/bullseye linux-image-cloud-amd64 libc6-dev
make --silent -C tests
built=$(PYTHONPATH=tests/e2e python3 tests/kernels/prebuilt.py)
mapfile -t programs <<<"$built"

log=$(mktemp)
trap 'rm -f "$log"' EXIT
status=0
for root in "$guests"/{bullseye,bookworm}/root; do
    kernels=("$root"/boot/vmlinuz-*)
    mapfile -t modules < <(find "$root" -name overlay.ko -o -name unix_diag.ko)
    for part in "$@"; do
        echo "Linux ${kernels[0]##*vmlinuz-}: $part"
        GUEST_KERNEL=${kernels[0]} tests/guest/boot.sh x86_64 $guests/bookworm "$DLWATCH" tests \
            run_tests.sh "${modules[@]}" "${programs[@]}" -- DLWATCH="$DLWATCH" \
            bash tests/kernels/run.sh --inside "$part" "${modules[@]}" | tee -a "$log" || status=1
    done
done
awk '/^[0-9]+ passed, [0-9]+ failed$/ { passed += $1; failed += $3 }
    END { printf "\nIn all guests:\n%d passed, %d failed\n", passed, failed }' "$log"
exit "$status"
