#!/bin/bash
# Makes sure that the tools for some jobs are there: need-tools.sh build test
# As root on Debian it installs the missing ones. Otherwise, or with --no-install first, it names
# them and fails.
set -euo pipefail

# Jobs, Debian package, and a command that succeeds when the tool is there.
tools='
build,test,test-all,lint,bench      gcc                      command -v cc
build,test,test-all,lint,bench      libc6-dev                has_library libc.a
build,test,test-all,lint,bench      binutils                 command -v gprof
test,test-all,lint,bench,distcheck  g++                      command -v g++
test-all,bench,source               dpkg-dev                 command -v dpkg-source
test-all,bench                      tcl                      command -v tclsh
bench                               make                     command -v make
bench                               perl                     command -v perl
bench                               bison                    command -v bison
bench                               flex                     command -v flex
test-all                            clang                    command -v clang
test-all                            libclang-rt-dev          has_clang_sanitizers
test-all                            libomp-dev               has_clang_openmp
test-all                            gfortran                 command -v gfortran
test-all,lint                       openmpi-bin              command -v mpirun.openmpi
test-all,lint                       libopenmpi-dev           has_library libmpi_mpifh.so
test-all                            mpich                    command -v mpirun.mpich
test-all                            libmpich-dev             has_library libmpichfort.so
test-all                            lld                      command -v ld.lld
test-all                            mold                     command -v mold
test-all                            gdb                      command -v gdb
test-all                            strace                   command -v strace
test-all,peers                      ltrace                   command -v ltrace
test-all                            sqlite3                  test -x /usr/bin/sqlite3
test-all                            golang-go                has_pprof
test-all                            qemu-user                command -v qemu-x86_64
test-all                            gnat                     command -v gnatmake
test-all                            dwz                      command -v dwz
test-all                            debuginfod               command -v debuginfod
test-all                            llvm                     command -v llvm-symbolizer
test-all                            xz-utils                 command -v xz
test-all                            graphviz                 command -v dot
test-all                            libxml2-utils            command -v xmllint
test-all,bench,distcheck            chromium                 command -v chromium
test-all                            firefox-esr              command -v firefox-esr || command -v firefox
test-all                            fonts-dejavu-core        compgen -G "/usr/share/fonts/*/[Dd]eja*"
distcheck                           jq                       command -v jq
distcheck                           cmake                    command -v cmake
distcheck                           pkg-config               command -v pkg-config
test-all,distcheck                  man-db                   command -v man
test-all,bench                      valgrind                 command -v callgrind_annotate
test-all,lint,bench                 nodejs                   command -v node
test-all,lint,bench                 npm                      command -v npm
lint                                shellcheck               command -v shellcheck
hosts-posix,hosts-boehm             dpkg-dev                 command -v dpkg-source
hosts-boehm                         cmake                    command -v cmake
hosts-go                            golang-go                command -v go
test-all,distcheck,hosts-musl       musl-tools               command -v musl-gcc
hosts-python                        libpython3.11-testsuite  /usr/bin/python3 -c "import test.test_signal"
test-all,hosts-python               python3                  test -x /usr/bin/python3
lint,hosts-fibers                   libboost-fiber-dev       has_library libboost_fiber.so
hosts-fibers                        g++                      command -v g++
hosts-nfs                           qemu-system-x86          command -v qemu-system-x86_64
hosts-nfs                           cpio                     command -v cpio
hosts-nfs                           kmod                     command -v kmod
peers                               valgrind                 command -v valgrind
peers                               uftrace                  command -v uftrace
peers                               linux-perf               command -v perf
test-all,peers                      libgoogle-perftools-dev  has_library libprofiler.so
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

may_install=true
[ "${1:-}" != --no-install ] || { may_install=false && shift; }
[ $# -gt 0 ] || die "usage: need-tools.sh [--no-install] JOB...
jobs: build test test-all lint bench peers source distcheck hosts-SUITE"
command -v cargo >/dev/null || die "cargo is missing: install Rust, for example from https://rustup.rs"
mapfile -t packages < <(missing_packages "$@")
[ ${#packages[@]} -gt 0 ] || exit 0

if ! $may_install || [ "$(id -u)" -ne 0 ] || ! command -v apt-get >/dev/null; then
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
