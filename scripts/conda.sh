# shellcheck shell=bash
# Sourced by the scripts that fetch an old glibc or a compiler from conda-forge into the cache.

# shellcheck source=scripts/cache.sh
. "$(dirname "${BASH_SOURCE[0]}")/cache.sh"

platforms=$cache/platforms
triplet=x86_64-conda-linux-gnu

# conda NAME PACKAGE...: prints a folder that holds these packages of conda-forge.
conda() {
    local folder=$platforms/$1
    [ -d "$folder" ] || command -v micromamba >/dev/null ||
        die "micromamba is missing, which fetches $2 from conda-forge"
    make_once "$folder" install_conda_packages "$folder" "${@:2}"
    echo "$folder/files"
}

# The files record where they are, so they are told of the folder that they will be moved to.
install_conda_packages() {
    micromamba create --quiet --yes --no-rc --override-channels --channel conda-forge \
        --prefix "$PWD/files" --relocate-prefix "$1/files" "${@:2}"
    # Its gcc adds a run path even to a static PIE, which glibc's start-up code does not survive.
    find files -name specs -exec sed -i 's/%{!static:-rpath [^}]*}/%{!static-pie:&}/' {} +
}

# glibc_root VERSION: prints a folder that is laid out like the root of a system with that glibc.
glibc_root() {
    local files
    files=$(conda "glibc-$1" "sysroot_linux-64=$1")
    echo "$files/$triplet/sysroot"
}

# Prints the prefix of a gcc whose libgcc and libstdc++ need only glibc 2.17.
portable_gcc() { conda gcc-12 {gcc,gxx,gfortran}_impl_linux-64=12 sysroot_linux-64=2.17; }
