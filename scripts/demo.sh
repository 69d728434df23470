#!/bin/bash
# Profiles examples/make in one of two ways: linked to rgmon and read by gprof, which needs only the
# libraries; or unchanged under `rgmon run`, in the folder that the first way has set up.
set -euo pipefail
way=${1:?usage: demo.sh gprof|rgmon STAGE FOLDER} stage=$(realpath "${2:?}") folder=${3:?}
scripts=$(realpath "$(dirname "$0")")
# shellcheck source=scripts/checks.sh
. "$scripts/checks.sh"

if [ "$way" = gprof ]; then
    rm -rf "$folder"
    cp -r "$scripts/../examples/make" "$folder"
    cd "$folder"
    cp "$stage/lib/librgmon.a" .
    show cc -O2 -g -pg main.c table.c librgmon.a -o wordcount
    show ./wordcount
    show gprof -b -p wordcount gmon.out
    [ "$(gprof_calls table_add wordcount)" = 1000000 ] || die "gprof's count of table_add is wrong"
    printf '\nNext comes the rgmon command, which takes a few minutes to build the first time.\n\n'
    exit
fi

cd "$folder"
PATH=$stage/bin:$PATH
show cc -O2 -g -pg main.c table.c -o wordcount
show rgmon run ./wordcount

echo
echo "gprof sees no time in libc, where rgmon finds strcmp. The files are in $folder, and the"
echo "command is $stage/bin/rgmon. To install it, see docs/install.md."
