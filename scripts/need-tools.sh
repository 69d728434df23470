#!/bin/bash
# Makes sure that the tools for some jobs are there: need-tools.sh build test
# As root on Debian it installs the missing ones. Otherwise it names them and fails.
set -euo pipefail

# Jobs, Debian package, and a command that succeeds when the tool is there.
tools='
build,test,lint,bench      gcc                      command -v cc
build,test,lint,bench      libc6-dev                has_library libc.a
build,test,lint,bench      binutils                 command -v gprof
test,lint,bench            g++                      command -v g++
test,bench,source          dpkg-dev                 command -v dpkg-source
test,bench                 tcl                      command -v tclsh
bench                      make                     command -v make
bench                      perl                     command -v perl
bench                      bison                    command -v bison
bench                      flex                     command -v flex
test                       clang                    command -v clang
test                       libclang-rt-dev          has_clang_sanitizers
test                       libomp-dev               has_clang_openmp
test                       gfortran                 command -v gfortran
test,lint                  openmpi-bin              command -v mpirun.openmpi
test,lint                  libopenmpi-dev           has_library libmpi_mpifh.so
test                       mpich                    command -v mpirun.mpich
test                       libmpich-dev             has_library libmpichfort.so
test                       lld                      command -v ld.lld
test                       mold                     command -v mold
test                       gdb                      command -v gdb
test                       strace                   command -v strace
test,peers                 ltrace                   command -v ltrace
test                       sqlite3                  test -x /usr/bin/sqlite3
test                       golang-go                has_pprof
test                       qemu-user                command -v qemu-x86_64
test                       gnat                     command -v gnatmake
test                       dwz                      command -v dwz
test                       debuginfod               command -v debuginfod
test                       llvm                     command -v llvm-symbolizer
test                       xz-utils                 command -v xz
test                       graphviz                 command -v dot
test                       libxml2-utils            command -v xmllint
test,bench                 chromium                 command -v chromium
test                       firefox-esr              command -v firefox-esr || command -v firefox
test                       fonts-dejavu-core        compgen -G "/usr/share/fonts/*/[Dd]eja*"
distcheck                  jq                       command -v jq
distcheck                  cmake                    command -v cmake
distcheck                  pkg-config               command -v pkg-config
distcheck                  man-db                   command -v man
test,bench                 valgrind                 command -v callgrind_annotate
test,lint,bench            nodejs                   command -v node
test,lint,bench            npm                      command -v npm
lint                       shellcheck               command -v shellcheck
hosts-posix,hosts-boehm    dpkg-dev                 command -v dpkg-source
hosts-boehm                cmake                    command -v cmake
hosts-go                   golang-go                command -v go
test,distcheck,hosts-musl  musl-tools               command -v musl-gcc
hosts-python               libpython3.11-testsuite  /usr/bin/python3 -c "import test.test_signal"
test,hosts-python          python3                  test -x /usr/bin/python3
lint,hosts-fibers          libboost-fiber-dev       has_library libboost_fiber.so
hosts-fibers               g++                      command -v g++
peers                      valgrind                 command -v valgrind
peers                      uftrace                  command -v uftrace
peers                      linux-perf               command -v perf
test,peers                 libgoogle-perftools-dev  has_library libprofiler.so
'

# shellcheck source=scripts/die.sh
. "$(dirname "${BASH_SOURCE[0]}")/die.sh"

has_library() { [ -f "$(cc -print-file-name="$1")" ]; }

has_clang_sanitizers() {
    local folder
    folder=$(clang -print-runtime-dir) && compgen -G "$folder/libclang_rt.asan*"
}

has_clang_openmp() { echo '#include <omp.h>' | clang -fopenmp -E -; }

has_pprof() {
    [ -n "${PPROF:-}" ] || command -v pprof || compgen -G '/usr/lib/go*/pkg/tool/linux_amd64/pprof'
}

missing_packages() {
    local jobs package probe job
    while read -r jobs package probe; do
        for job in "$@"; do
            [[ ,$jobs, == *,$job,* ]] || continue
            eval "$probe" >/dev/null 2>&1 </dev/null || echo "$package"
        done
    done <<<"$tools" | sort -u
}

[ $# -gt 0 ] || die "usage: need-tools.sh build|test|lint|bench|peers|source|distcheck|hosts-SUITE..."
command -v cargo >/dev/null || die "cargo is missing: install Rust, for example from https://rustup.rs"
mapfile -t packages < <(missing_packages "$@")
[ ${#packages[@]} -gt 0 ] || exit 0

if [ "$(id -u)" -ne 0 ] || ! command -v apt-get >/dev/null; then
    die "some tools are missing. On Debian, install them with:
    sudo apt-get install --no-install-recommends ${packages[*]}"
fi
echo "Installing ${packages[*]}" >&2
export DEBIAN_FRONTEND=noninteractive
apt=(apt-get -qq -o Acquire::Retries=3 -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0)
# One broken repository need not stop us: the install says so if it lacks something.
"${apt[@]}" update || true
"${apt[@]}" install -y --no-install-recommends "${packages[@]}" >/dev/null
mapfile -t packages < <(missing_packages "$@")
[ ${#packages[@]} -eq 0 ] || die "installed, but still not working: ${packages[*]}"
