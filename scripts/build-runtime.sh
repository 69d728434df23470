#!/bin/bash
# Builds librgmon.so and librgmon.a into the folder given.
#
# The shared library is cargo's. Cargo's archive also defines names such as fmod, which a program
# should get from libc. So it is merged here into one object that exports asm/exports.txt alone.
set -euo pipefail

mkdir -p "${1:?usage: build-runtime.sh FOLDER}"
output=$(cd "$1" && pwd)
root=$(cd "$(dirname "$0")/.." && pwd)
target=$(realpath -m "${CARGO_TARGET_DIR:-$root/target}")
soname=librgmon.so.0

# Flags meant for the user's own code, such as -pg, must not reach the runtime.
env -u CFLAGS -u CPPFLAGS -u RUSTC_WORKSPACE_WRAPPER -u CARGO_BUILD_TARGET \
    "${CARGO:-cargo}" build --quiet --manifest-path "$root/Cargo.toml" --target-dir "$target" \
    --package rgmon-runtime --profile runtime

work=$(mktemp -d "$output/.link.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"

cp "$target/runtime/librgmon.so" .

link=() symbols=()
while read -r name binding definition; do
    case "$name $binding" in ' ' | '#'* | *' absent') continue ;; esac
    link+=("--undefined=${definition:-$name}" ${definition:+"--defsym=$name=$definition"})
    symbols+=("--keep-global-symbol=$name")
    [ "$binding" != weak ] || symbols+=("--weaken-symbol=$name")
done <"$root/asm/exports.txt"
# glue.c names parts of libc.a that nothing calls, which --gc-sections would drop.
for name in $(ar p "$target/runtime/librgmon.a" "$(ar t "$target/runtime/librgmon.a" | grep 'glue\.o$')" >glue.o &&
    nm --undefined-only glue.o | awk '$1 == "U" && $2 !~ /^(rgmon_|_GLOBAL_)/ { print $2 }'); do
    link+=("--undefined=$name")
done
ld -r --gc-sections --strip-debug --script "$root/asm/merge.ld" "${link[@]}" \
    --wrap={memcpy,memmove,memset,memcmp,bcmp,strlen} --undefined=__wrap_memcpy \
    "$target/runtime/librgmon.a" -o rgmon.o
objcopy "${symbols[@]}" rgmon.o
ar rcsD librgmon.a rgmon.o

# An unchanged library keeps its date, and one in use is never seen half written.
mv librgmon.so $soname
chmod 755 $soname
chmod 644 librgmon.a
for library in $soname librgmon.a; do
    cmp -s $library "$output/$library" && [ ! -L "$output/$library" ] || mv -f $library "$output/$library"
done
ln -s $soname librgmon.so
mv -fT librgmon.so "$output/librgmon.so"
