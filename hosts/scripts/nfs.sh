#!/bin/bash
# nfs.sh LIBRARY_FOLDER: checks that RGMON_MERGE keeps all of 16 ranks on four NFS clients. It boots
# Debian's kernel in an emulated machine, which needs no privileges and works inside another.
set -euo pipefail
hosts=$(cd "$(dirname "$0")/.." && pwd)
# shellcheck source=scripts/apt.sh
. "$hosts/../scripts/apt.sh"

jobs=5
archive=$(realpath "${1:?usage: nfs.sh LIBRARY_FOLDER}")/librgmon.a
PATH=$PATH:/usr/sbin

# Leaves the kernel, and in `root` busybox and the modules, numbered in the order of loading.
# shellcheck disable=SC2317 # make_once calls it.
prepare_machine() {
    local release package number=10 module
    # shellcheck source=/dev/null
    release=$(. /etc/os-release && echo "$VERSION_CODENAME")
    download deb "$release" linux-image-amd64 busybox-static
    package=$(dpkg-deb -f linux-image-amd64_*.deb Depends | cut -d ' ' -f 1)
    download deb "$release" "$package"
    for file in ./*.deb; do dpkg-deb -x "$file" tree; done
    [ -d tree/lib ] || ln -s usr/lib tree/lib
    depmod -b tree "${package#linux-image-}"
    mkdir -p root/bin root/modules
    modprobe -d "$PWD/tree" -S "${package#linux-image-}" --show-depends -a veth nfsd nfsv4 |
        awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
        while read -r module; do cp "$module" "root/modules/$((number++))-${module##*/}"; done
    find tree -name busybox -type f -path '*/bin/*' -exec cp {} root/bin \;
    cp tree/boot/vmlinuz-* kernel
    rm -r tree ./*.deb
}

cannot_run() { die "the NFS case cannot run here: $1"; }

"$scripts/need-tools.sh" hosts-nfs || cannot_run "it needs those tools"
machine=$cache/hosts/nfs-machine
(make_once "$machine" prepare_machine) || cannot_run "it needs Debian's kernel"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp -r "$machine/root" .
cp "$hosts/scripts/nfs-guest.sh" root/init
cc -O1 -pg -static -I "$hosts/../include" "$hosts/programs/rank.c" "$archive" -o root/rank
(cd root && find . | cpio --quiet -o -H newc) >initrd
timeout --foreground 600 qemu-system-x86_64 -accel tcg -m 768 -smp 2 -nodefaults -display none -no-reboot \
    -kernel "$machine/kernel" -initrd initrd -append "console=ttyS0 quiet panic=-1 JOBS=$jobs" \
    -serial file:console -serial file:export.tar.gz 2>messages || true
mkdir export
tar -xzf export.tar.gz -C export 2>/dev/null || {
    tail -n 20 messages console >&2
    cannot_run "the virtual machine gave no result"
}

status=0
for job in $(seq "$jobs"); do
    files=$(cd "export/$job" && find . -mindepth 1 -printf '%f\n' | sort | xargs)
    ranks=$(zcat <"export/$job/rgmon.pb" | grep -ao 'process=[0-9]*,[0-9]*,[0-9]*,node' | wc -l)
    calls=$(gprof -b -p root/rank "export/$job/gmon.out" | awk '$NF == "work" { print $4 }')
    echo "nfs, job $job: $ranks of 16 ranks, $calls of 16000 calls, in $files"
    [ "$ranks $calls $files" = "16 16000 gmon.out rgmon.pb" ] || status=1
done
[ $status = 0 ] || tail -n 20 console >&2
exit $status
