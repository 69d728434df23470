#!/bin/bash
# Builds librgmon.so and librgmon.a into the folder given.
#
# Rust's own cdylib would hide the assembly hooks, and its archive defines symbols such as fmod that
# break C links. So both libraries are linked here, from an object that exports asm/exports.txt alone.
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

# merge KIND [LD_FLAG...] writes KIND.o.
merge() {
    local kind=$1 name binding definition link=() symbols=()
    shift
    while read -r name binding definition; do
        case "$name" in '' | '#'*) continue ;; esac
        [ "$kind $binding" != "archive absent" ] || continue
        definition=${definition:-rgmon_export_$name}
        definition=${definition/KIND/$kind}
        link+=("--undefined=$definition" "--defsym=rgmon_as_$name=$definition")
        symbols+=("--redefine-sym=rgmon_as_$name=$name" "--keep-global-symbol=$name")
        [ "$kind $binding" != "archive weak" ] || symbols+=("--weaken-symbol=$name")
    done <"$root/asm/exports.txt"
    ld -r --gc-sections --strip-debug --script "$root/asm/merge.ld" "${link[@]}" "$@" \
        --wrap={memcpy,memmove,memset,memcmp,bcmp,strlen} --undefined=__wrap_memcpy \
        "$target/runtime/librgmon.a" -o "$kind.o"
    objcopy "${symbols[@]}" "$kind.o"
}

merge shared
"${CC:-cc}" -shared -nostartfiles shared.o -o librgmon.so \
    -Wl,-soname,$soname,--build-id,-z,now,-z,nodelete,-z,defs,-z,noexecstack,--as-needed

# In a static link, the first two bring in the parts of libc.a that the wrappers go on to. GCC's
# libraries take pthread_key_create for a sign that the rest are there too, and call them unchecked.
merge archive --undefined={thrd_create,posix_spawnp} \
    --undefined=pthread_{self,once,join,detach,equal,key_delete,getspecific} \
    --undefined=pthread_{mutex,cond,rwlock}_{init,destroy} --undefined=pthread_mutex_{lock,trylock,unlock} \
    --undefined=pthread_cond_{wait,signal,broadcast} --undefined=pthread_rwlock_{rdlock,wrlock,tryrdlock,trywrlock,unlock}
mv archive.o rgmon.o
ar rcsD librgmon.a rgmon.o

# An unchanged library keeps its date, and one in use is never seen half written.
for library in librgmon.so librgmon.a; do
    cmp -s $library "$output/$library" || mv -f $library "$output/$library"
done
ln -s librgmon.so $soname
mv -fT $soname "$output/$soname"
