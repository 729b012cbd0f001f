#!/usr/bin/env bash
# Runs a command as root in an emulated guest with no network, and gives its output and status.
# FOLDER is from make-root.sh. Each PATH is copied to the same absolute path in the guest, where the
# command starts in the current directory.
# Usage: boot.sh x86_64|aarch64 FOLDER [PATH]... -- COMMAND [ARGUMENT]...
# GUEST_KERNEL, GUEST_CPU and GUEST_SECONDS replace the kernel, qemu's -cpu and the time limit.
# With GUEST_TICK=N, the guest has one processor, whose clock counts 2^N ns for each instruction and
# skips idle time. Neither the speed nor the load of this machine then changes what happens in it.
set -euo pipefail

fail() {
    echo "boot.sh: $*" >&2
    exit 2
}

(($# >= 4)) || fail "usage: boot.sh x86_64|aarch64 FOLDER [PATH]... -- COMMAND [ARGUMENT]..."
processor=$1 folder=$2 paths=()
shift 2
while (($#)) && [[ $1 != -- ]]; do
    paths+=("$(realpath --no-symlinks "$1")")
    shift
done
(($# > 1)) || fail "no command follows --"
shift

case $processor in
x86_64) machine=(-M pc -cpu "${GUEST_CPU:-max}") console=ttyS0 ;;
aarch64) machine=(-M virt -cpu "${GUEST_CPU:-neoverse-n1}") console=ttyAMA0 ;;
*) fail "unknown processor '$processor'" ;;
esac
clock=(-smp 2)
[[ -z ${GUEST_TICK:-} ]] || clock=(-smp 1 -icount "shift=$GUEST_TICK,sleep=off")
kernels=("$folder"/root/boot/vmlinuz-*)
kernel=${GUEST_KERNEL:-${kernels[0]}}
[[ -f $kernel ]] || fail "there is no kernel $kernel; give make-root.sh a linux-image package"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch/top/"{dev,modules,proc,sys,tmp,root,busybox} "$scratch/top$PWD"
chmod 755 "$scratch/top"
chmod 1777 "$scratch/top/tmp"
# dlwatch asks these where sockets lead. In the order of their names, each has what it needs.
for module in "$folder"/root/lib/modules/*/kernel/net/*/{inet,tcp,udp,unix}_diag.ko*; do
    [[ ! -f $module || -n ${GUEST_KERNEL:-} ]] || cp "$module" "$scratch/top/modules"
done
readonly ending='The command in the guest ended with status'
cat >"$scratch/top/init" <<END
#!/bin/busybox sh
export PATH=/usr/bin:/bin:/usr/sbin:/sbin:/busybox HOME=/root
/bin/busybox --install -s /busybox
busybox mount -t devtmpfs dev /dev
exec </dev/null >/dev/console 2>&1
stty -F /dev/console -onlcr
mkdir /dev/pts /dev/shm
ln -s /proc/self/fd /dev/fd
[ -e /bin/sh ] || ln -s /bin/busybox /bin/sh
busybox mount -t proc proc /proc
busybox mount -t sysfs sys /sys
busybox mount -t devpts pts /dev/pts
busybox mount -t tmpfs shm /dev/shm
ip link set lo up
for module in /modules/*; do [ ! -f "\$module" ] || insmod "\$module"; done
cd ${PWD@Q} && (exec env ${*@Q})
echo "$ending \$?"
reboot -f
END
chmod +x "$scratch/top/init"

# Lists the folders above a path, and then all that is in it.
list() {
    local above=$1
    while above=${above%/*} && [[ -n $above ]]; do printf '.%s\0' "$above"; done | tac -s ''
    find ".$1" -print0
}
pack() {
    cpio --quiet --null --create --format=newc --owner=0:0
}
{
    cat "$folder/root.cpio"
    for path in "${paths[@]}"; do (cd / && list "$path" | pack); done
    (cd "$scratch/top" && find . -print0 | pack)
} >"$scratch/initrd"

timeout --foreground "${GUEST_SECONDS:-3600}" "qemu-system-$processor" "${machine[@]}" "${clock[@]}" -m 3G \
    -nic none -display none -monitor none -serial stdio -no-reboot -kernel "$kernel" \
    -initrd "$scratch/initrd" </dev/null \
    -append "console=$console loglevel=1 panic=-1 mitigations=off cryptomgr.notests init_on_alloc=0" | {
    status=
    while IFS= read -r line; do
        line=${line%$'\r'}
        if [[ $line == *"$ending "* ]]; then
            status=${line##* } line=${line%"$ending "*}
            printf '%s' "$line"
        elif [[ -z $status ]]; then
            printf '%s\n' "$line"
        fi
    done
    [[ -n $status ]] || fail "the guest stopped before its command ended"
    exit "$status"
}
