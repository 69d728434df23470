#!/bin/bash
# Profiles examples/make twice: linked to rgmon for gprof, then unchanged under `rgmon run`.
set -euo pipefail
stage=$(realpath "${1:?usage: demo.sh STAGE FOLDER}") folder=${2:?}
scripts=$(realpath "$(dirname "$0")")
# shellcheck source=scripts/checks.sh
. "$scripts/checks.sh"

rm -rf "$folder"
cp -r "$scripts/../examples/make" "$folder"
cd "$folder"
cp "$stage/lib/librgmon.a" .
PATH=$stage/bin:$PATH

show cc -O2 -g -pg main.c table.c librgmon.a -o wordcount
show ./wordcount
show gprof -b -p wordcount gmon.out
[ "$(gprof_calls table_add wordcount)" = 1000000 ] || die "gprof's count of table_add is wrong"

show cc -O2 -g -pg main.c table.c -o wordcount
show rgmon run ./wordcount

echo
echo "gprof sees no time in libc, where rgmon finds strcmp. The files are in $folder, and the"
echo "command is $stage/bin/rgmon. To install it, see docs/install.md."
