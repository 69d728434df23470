#!/bin/bash
# Runs a command with nothing on PATH but what `make test` may use. It needs Debian.
# So a test that uses another tool, and is not marked for that, fails.
set -euo pipefail

base_system=(bash dash coreutils diffutils findutils grep sed gzip tar make)
compilers=(gcc g++ binutils)
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
chmod 755 "$folder"

{
    dpkg --listfiles "${base_system[@]}" "${compilers[@]}" | grep -E '^(/usr)?/bin/.'
    command -v sh awk cc c++ cargo rustc rustdoc
} | xargs -d '\n' ln -sf -t "$folder"
PATH=$folder "$@"
