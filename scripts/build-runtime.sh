#!/bin/bash
# Builds the libraries into the folder given, laid out as they are installed under lib/.
#
# All of them are linked here from cargo's one archive. Cargo's own libraries work too, but only on
# a glibc as new as this system's, and its archive also defines names such as fmod, which a program
# should get from libc.
set -euo pipefail
umask 022

mkdir -p "${1:?usage: build-runtime.sh FOLDER}"
output=$(cd "$1" && pwd)
root=$(cd "$(dirname "$0")/.." && pwd)
target=$(realpath -m "${CARGO_TARGET_DIR:-$root/target}")
libc=$root/src/os/libc
compiled=$target/runtime/librgmon.a
soname=librgmon.so.0

# Flags meant for the user's own code, such as -pg, must not reach the runtime. Stable Rust has no
# option for CET, so LLVM is asked directly for endbr64, and for no jump tables, which would lack it.
env -u CFLAGS -u CPPFLAGS -u RUSTC_WORKSPACE_WRAPPER -u CARGO_BUILD_TARGET \
    "${CARGO:-cargo}" rustc --quiet --manifest-path "$root/Cargo.toml" --target-dir "$target" \
    --package rgmon-runtime --profile runtime --crate-type staticlib -- \
    -C llvm-args=-x86-indirect-branch-tracking -C llvm-args=-min-jump-table-entries=1000000

work=$(mktemp -d "$output/.link.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"

required_names() {
    nm --undefined-only "$1" | awk '$1 == "U" && $2 !~ /^_GLOBAL_/ { print $2 }'
}

# The names that references.c requires. Only a static link with glibc may keep them.
ar p "$compiled" "$(ar t "$compiled" | grep 'references\.o$')" >references.o
glibc_names=$(required_names references.o)

# merge shared|archive|musl-archive: writes rgmon.o, which exports asm/exports.txt and nothing else.
merge() {
    local kind=$1 name binding definition required="" link=() symbols=()
    while read -r name binding definition; do
        case "$kind $name $binding" in *'  ' | *' #'* | *archive*' absent') continue ;; esac
        [ "$kind" != musl-archive ] || ! grep -qx "$name" "$libc/musl/unwrapped.txt" || continue
        [ "$kind" != shared ] || definition=${definition/archive/shared} binding=strong
        link+=("--undefined=${definition:-$name}" ${definition:+"--defsym=$name=\"$definition\""})
        symbols+=("--keep-global-symbol=$name")
        [ "$binding" != weak ] || symbols+=("--weaken-symbol=$name")
    done <"$root/asm/exports.txt"

    case $kind in
    archive) required=$glibc_names ;;
    musl-archive)
        # This object makes the weak references among its names strong.
        "${CC:-cc}" -c -Wa,--noexecstack "$libc/musl/needed.s" -o needed.o
        required=$(required_names needed.o)
        link+=(needed.o)
        symbols+=(--redefine-sym=__pthread_create_2_1=__pthread_create)
        ;;
    esac
    for name in $required; do link+=("--undefined=$name"); done
    for name in $(grep -vxF "$required" <<<"$glibc_names" || true); do
        # The shared library wraps some of them.
        [[ " ${symbols[*]} " != *" --keep-global-symbol=$name "* ]] || continue
        symbols+=("--strip-unneeded-symbol=$name" "--weaken-symbol=$name")
    done

    # The program may have replaced libc's byte functions; asm/bytes.S has ours.
    ld -r --gc-sections --strip-debug -z ibt -z shstk --script "$root/asm/merge.ld" "${link[@]}" \
        --wrap={memcpy,memmove,memset,memcmp,bcmp,strlen} --undefined=__wrap_memcpy \
        "$compiled" -o rgmon.o
    objcopy "${symbols[@]}" rgmon.o
}

# link_shared FOLDER LIBC_NAME [OPTION...]: links rgmon.o against a stand-in for libc that has only
# the symbols of imports.map.
link_shared() {
    sed -En 's/^ *(\w+);$/void \1(void) {}/p; s,^ *(\w+); /\* variable \*/$,void *\1;,p' "$libc/imports.map" |
        "${CC:-cc}" -x c -w -fno-builtin -fPIC -shared -nostdlib -Wl,-soname,"$2" "${@:3}" - -o libc.so
    # The library's handlers and destructors must outlive any dlclose.
    "${CC:-cc}" -shared -nostdlib rgmon.o libc.so -o "$1/$soname" \
        -Wl,-soname,$soname,--discard-locals,--build-id,--eh-frame-hdr,-Bsymbolic-functions \
        -Wl,-z,now,-z,relro,-z,nodelete,-z,defs,-z,noexecstack ||
        { echo "${0##*/}: for an undefined reference, see src/os/libc/imports.map" >&2 && exit 1; }
    ln -s $soname "$1/librgmon.so"
}

musl=lib/rgmon/musl
mkdir -p $musl
merge shared
link_shared lib libc.so.6 -Wl,--version-script="$libc/imports.map"
link_shared $musl libc.so
merge archive
ar rcsD lib/librgmon.a rgmon.o
merge musl-archive
ar rcsD $musl/librgmon.a rgmon.o
cp -r "$libc/musl/include" $musl
cp "$libc/musl/gcrt1.o.ld" $musl/gcrt1.o

# An unchanged file keeps its date, and one in use is never seen half written.
cd lib
find . -type d -exec mkdir -p "$output/{}" \;
for file in $(find . -type f && find . -type l); do
    if [ -L "$file" ] || [ -L "$output/$file" ] || ! cmp -s "$file" "$output/$file"; then
        mv -fT "$file" "$output/$file"
    fi
done
