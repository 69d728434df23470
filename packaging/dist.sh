#!/bin/bash
# Packs the staged files into a tarball, with a command that runs on glibc 2.17 and later.
#
# The command is linked dynamically, against that glibc. A static glibc would still load the system's
# NSS modules, and can abort if they are of another version.
set -euo pipefail
shopt -s inherit_errexit
target=${1:?usage: dist.sh TARGET_FOLDER PROFILE NAME} profile=${2:?} name=${3:?}
# shellcheck source=scripts/conda.sh
. scripts/conda.sh

root=$(glibc_root 2.17)
# This system's libgcc_s needs a newer glibc. The command will use that of the system it runs on.
options=(--sysroot="$root" -B"$root/usr/lib64" -L"$root/usr/lib64" -L"$root/lib64"
    "-Wl,--allow-shlib-undefined")
cargo rustc --locked --profile "$profile" -p rgmon --bin rgmon -- "${options[@]/#/-Clink-arg=}"

rm -rf "${target:?}/$name"
cp -a "$target/stage" "$target/$name"
install -m 755 "$target/${profile/#dev/debug}/rgmon" "$target/$name/bin"
tar -czf "$target/$name.tar.gz" --sort=name --owner=0 --group=0 --numeric-owner \
    -C "$target" "$name"/{bin,include,lib,share}
rm -r "${target:?}/$name"
