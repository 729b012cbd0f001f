#!/usr/bin/env bash
# From a fresh Debian or Ubuntu machine: installs what is missing, builds dlwatch, and then
# shows a deadlock report (demo) or runs every test (test).
set -euo pipefail
cd "$(dirname "$0")/.."

case $* in
demo)
    scripts/install-packages.sh build
    make --silent -j "$(nproc)"
    make --silent -C tests test_07
    printf '$ build/dlwatch -- tests/test_07\n'
    status=0
    build/dlwatch -- tests/test_07 || status=$?
    ((status == 66)) # the deadlock is the expected result
    ;;
test)
    scripts/install-packages.sh build test
    make --silent -j "$(nproc)" test
    ;;
*)
    echo "Usage: scripts/setup.sh demo|test" >&2
    exit 2
    ;;
esac
