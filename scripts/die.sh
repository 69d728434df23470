# shellcheck shell=bash

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}
