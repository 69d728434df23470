#!/bin/bash
# Fetches and builds one suite of `make hosts` in the cache, once, and prints its folder.
set -euo pipefail
hosts=$(cd "$(dirname "$0")/.." && pwd)
# shellcheck source=scripts/apt.sh
. "$hosts/../scripts/apt.sh"

# unpack_source PACKAGE: leaves the source that this Debian release has in ./tree.
unpack_source() {
    # shellcheck source=/dev/null
    download deb-src "$(. /etc/os-release && echo "$VERSION_CODENAME")" "$1"
    dpkg-source --no-copy -x ./*.dsc tree
    find . -maxdepth 1 -type f -delete
}

# There are over a thousand tests, so each is compiled when it is first run.
prepare_posix() {
    unpack_source posixtestsuite
    # As they are, the aio tests decline to run on any later edition of POSIX than that of 2001.
    sed -i 's/_POSIX_ASYNCHRONOUS_IO != 200112L/_POSIX_ASYNCHRONOUS_IO < 200112L/' \
        tree/conformance/interfaces/{aio,lio}_*/*.c
    # This one would keep 200 processes or 10,000 threads spinning for minutes.
    sed -i -E 's/^(#define MAX_(PROCESS|THREAD)_CHILDREN) .*/\1 8/' \
        tree/conformance/interfaces/pthread_cond_broadcast/1-2.c
    mkdir built
    cc -w -Itree/include tree/conformance/interfaces/sigaltstack/9-buildonly.c -o built/exec-helper
}

prepare_boehm() {
    unpack_source libgc
    cmake -S tree -B build -DCMAKE_C_FLAGS='-O2 -pg' -DCMAKE_EXE_LINKER_FLAGS=-pg \
        -DBUILD_SHARED_LIBS=OFF -Dbuild_tests=ON -Denable_docs=OFF
    cmake --build build --parallel "$(nproc)"
    mkdir built
    find build -maxdepth 1 -type f -executable -exec mv -t built {} +
    rm -r tree build
}

# cgo and the system's linker make it a dynamic program, which a library can be preloaded into.
prepare_go() {
    GOCACHE=$PWD/go-cache GOFLAGS='' CGO_ENABLED=1 \
        go test -c -vet=off -ldflags=-linkmode=external -o signal.test os/signal
    rm -r go-cache
}

prepare_fibers() {
    g++ -O2 -pg -pthread "$hosts/programs/fibers.cpp" -lboost_fiber -lboost_context -o fibers
}

prepare_baseline() {
    cc -O2 -shared -fPIC "$hosts/programs/no_profiler.c" -o no_profiler.so
}

name=${1:-}
case $name in
posix | boehm | go) folder=$name ;;
fibers) folder=$name-$(cksum <"$hosts/programs/fibers.cpp" | cut -d ' ' -f 1) ;;
baseline) folder=$name-$(cksum <"$hosts/programs/no_profiler.c" | cut -d ' ' -f 1) ;;
*) die "usage: prepare-suite.sh posix|boehm|go|fibers|baseline" ;;
esac
folder=$cache/hosts/$folder
[ -d "$folder" ] || echo "preparing $name" >&2
make_once "$folder" "prepare_$name"
echo "$folder"
