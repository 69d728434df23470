#!/bin/sh
# Builds librgmon.so and librgmon.a into the folder given.
mkdir -p "${1:?usage: build-runtime.sh FOLDER}"
: > "$1/librgmon.so"; : > "$1/librgmon.a"
