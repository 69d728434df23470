#!/bin/bash
# Fetches a libc or a compiler into the cache, once, and prints a folder of compilers for it.
#
# The folder has gcc, g++, gfortran, clang and clang++, or those of them that the platform has. A
# program that they link names that libc's loader and libraries, so it runs here as it is.
set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=scripts/apt.sh
. "$(dirname "$0")/../../scripts/apt.sh"
# shellcheck source=scripts/conda.sh
. "$scripts/conda.sh"

unpack_newest_glibc() {
    download deb sid libc6 libc6-dev linux-libc-dev
    for package in *.deb; do dpkg-deb -x "$package" .; done
    rm ./*.deb
    ln -s usr/lib usr/lib64 .
}

# compiler NAME COMMAND...: writes the script NAME, which adds the caller's arguments to COMMAND.
# The options in $link are added when it links, and those in $dynamic unless that is statically.
compiler() {
    cat >"$1.$$" <<END
#!/bin/bash
case " \$* " in
*" -c "* | *" -S "* | *" -E "*) exec $(printf '%q ' "${@:2}") "\$@" ;;
*" -static"[\ -]*) exec $(printf '%q ' "${@:2}" "${link[@]}") "\${@/#-static-pie/$static_pie}" ;;
*) exec $(printf '%q ' "${@:2}" "${link[@]}" "${dynamic[@]}") "\${@/#-pie/$pie}" ;;
esac
END
    chmod +x "$1.$$"
    mv "$1.$$" "$1"
}

# run_on FOLDER...: programs get the loader in the first folder, and the libraries in all.
run_on() {
    local IFS=:
    dynamic=("-Wl,--dynamic-linker=$1/ld-linux-x86-64.so.2,--disable-new-dtags,-rpath,$*")
}

# gnu_compilers PREFIX OPTION...
gnu_compilers() {
    for tool in gcc g++ gfortran; do compiler "$tool" "$1$tool" "${@:2}"; done
}

# clang_compilers PREFIX OPTION...
clang_compilers() {
    for tool in clang clang++; do compiler "$tool" "$1$tool" "${@:2}"; done
}

# The system's libgcc and libstdc++ need the system's glibc, while conda-forge's need only 2.17.
old_glibc() {
    local root gcc
    root=$(glibc_root "$1")
    gcc=$(portable_gcc)
    if [ "$1" = 2.17 ]; then
        # Its start-up code for -pg is not position-independent.
        link+=(-no-pie) pie=-no-pie static_pie=-static
    fi
    run_on "$root/lib64" "$gcc/lib"
    gnu_compilers "$gcc/bin/$triplet-" --sysroot="$root" -B"$root/usr/lib64"
    clang_compilers "" --sysroot="$root" --target=$triplet --gcc-toolchain="$gcc"
}

newest_glibc() {
    local root=$platforms/glibc-newest
    make_once "$root" unpack_newest_glibc
    local libraries=$root/usr/lib/x86_64-linux-gnu
    run_on "$libraries"
    # libgcc_s and libstdc++ are still this system's.
    local system=/usr/lib/x86_64-linux-gnu
    link+=(-L"$libraries" -L"$system" "-Wl,-rpath-link,$libraries:$system")
    gnu_compilers "" --sysroot="$root" -B"$libraries"
    clang_compilers "" --sysroot="$root" -B"$libraries" --gcc-toolchain=/usr
}

# With the system's glibc, as on a distribution that has this compiler.
gcc_16() {
    local gcc
    gcc=$(conda gcc-16 {gcc,gxx,gfortran}_impl_linux-64=16)
    gnu_compilers "$gcc/bin/$triplet-" --sysroot=/ -B/usr/lib/x86_64-linux-gnu \
        -idirafter /usr/include/x86_64-linux-gnu
}

newest_clang() {
    local clang
    clang=$(conda clang-newest clang clangxx compiler-rt)
    clang_compilers "$clang/bin/" --no-default-config --target=x86_64-linux-gnu --sysroot=/ \
        --gcc-install-dir="$(dirname "$(gcc -print-libgcc-file-name)")"
}

musl() {
    "$scripts/need-tools.sh" hosts-musl
    # musl-gcc sees none of the kernel's headers, and cannot make a static PIE.
    mkdir -p include
    ln -sf /usr/include/{linux,asm-generic,x86_64-linux-gnu/asm} include
    static_pie=-static
    compiler gcc musl-gcc -idirafter "$PWD/include"
}

name=${1:-}
link=("-Wl,--build-id") dynamic=() pie=-pie static_pie=-static-pie
case $name in
glibc-2.17 | glibc-2.28 | glibc-2.34) prepare=(old_glibc "${name#*-}") ;;
glibc-newest | clang-newest) prepare=("newest_${name%-*}") ;;
gcc-16 | musl) prepare=("${name/-/_}") ;;
*) die "usage: prepare-platform.sh glibc-{2.17,2.28,2.34,newest}|musl|gcc-16|clang-newest" ;;
esac
mkdir -p "$platforms/compilers/$name"
cd "$platforms/compilers/$name"
"${prepare[@]}"
pwd
