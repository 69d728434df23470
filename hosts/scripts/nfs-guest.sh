#!/bin/busybox sh
# shellcheck shell=dash
# The first process of the virtual machine of nfs.sh. The kernel serves a folder over NFS to four
# network namespaces, each a client with its own name and caches. In each job, every client runs four
# ranks under RGMON_MERGE. The folder then goes out through the second serial port.
set -eu

# client NUMBER: runs in namespaces of its own.
client() {
    hostname "node$1"
    until ip link set "client$1" up 2>/dev/null; do sleep 0.1; done
    ip address add "10.0.$1.2/24" dev "client$1"
    until [ -e /serving ]; do sleep 0.1; done
    mount -t nfs4 -o "vers=4.1,addr=10.0.$1.1,clientaddr=10.0.$1.2" "10.0.$1.1:/" /mnt
    for job in $(seq "$JOBS"); do
        touch "/ready/$job.$1"
        until [ "$(find /ready -name "$job.*" | wc -l)" = 4 ]; do sleep 0.01; done
        RGMON_MERGE=1 RGMON_DIR=/mnt/$job sh -c \
            "for rank in 0 1 2 3; do PMI_RANK=\$((4 * $1 + rank)) /rank & done; wait"
    done
    umount /mnt
}

# The kernel asks mountd who may use what, unless its caches have the answers already.
serve() {
    forever=2147483647
    mount -t nfsd none /proc/fs/nfsd
    for number in 0 1 2 3; do
        echo "nfsd 10.0.$number.2 $forever all" >/proc/net/rpc/auth.unix.ip/channel
    done
    # 9216 is NFSEXP_FSID with NFSEXP_NOSUBTREECHECK.
    echo "all /export $forever 9216 0 0 0" >/proc/net/rpc/nfsd.export/channel
    printf '%s\n' "all 1 \\x00000000 $forever /export" >/proc/net/rpc/nfsd.fh/channel
    echo "-3 +4" >/proc/fs/nfsd/versions
    echo "tcp 2049" >/proc/fs/nfsd/portlist
    echo 8 >/proc/fs/nfsd/threads
    echo Y >/proc/fs/nfsd/v4_end_grace
    touch /serving
}

if [ $$ != 1 ]; then
    client "$1"
    exit
fi

/bin/busybox --install -s /bin
trap 'poweroff -f' EXIT
mkdir -p /proc /dev /mnt /export /ready /var/lib/nfs/v4recovery
mount -t proc none /proc
mount -t devtmpfs none /dev
mount -t tmpfs none /export
for module in /modules/*; do insmod "$module" || true; done
ip link set lo up
for number in 0 1 2 3; do
    unshare -n -u -m /init $number &
    until [ "$(readlink /proc/$!/ns/net)" != "$(readlink /proc/1/ns/net)" ]; do sleep 0.1; done
    ip link add type veth
    ip link set veth0 name "server$number"
    ip link set veth1 name "client$number"
    ip link set "client$number" netns $!
    ip address add "10.0.$number.1/24" dev "server$number"
    ip link set "server$number" up
done
for job in $(seq "$JOBS"); do mkdir /export/"$job"; done
serve
wait
stty -F /dev/ttyS1 raw
tar -cz -C /export . >/dev/ttyS1
