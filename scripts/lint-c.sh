#!/bin/bash
# Checks that every C and C++ source of ours compiles without a warning.
set -euo pipefail
cd "$(dirname "$0")/.."

# check COMPILER PATTERN OPTION...: optimises, since some warnings need that.
check() {
    git ls-files -z --cached --others --exclude-standard "$2" |
        xargs -0 -r -n 1 -P "$(nproc)" "$1" -Wall -Wextra -Werror -O1 -fopenmp \
            "${@:3}" -Iinclude -Ic-tests -S -o /dev/null
}

# Open MPI's compiler is gcc, with the path to the header that the MPI example includes.
OMPI_CC=gcc check mpicc.openmpi '*.c'
check g++ '*.cpp' -fcoroutines
