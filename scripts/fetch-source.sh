#!/bin/bash
# Fetches Debian's source of a program into the cache, and prints its folder.
# It needs no root: apt runs on private state, with the machine's own mirrors and keys.
# The folder is shared, so build in a copy (build-program.sh does).
set -euo pipefail
# shellcheck source=scripts/cache.sh
. "$(dirname "$0")/cache.sh"

name=${1:-}
case $name in
lua) package=lua5.4 ;;
sqlite) package=sqlite3 ;;
zstd) package=libzstd ;;
redis | nginx | cppcheck) package=$name ;;
# The package has the major version in its name, which differs between releases of Debian.
postgresql) package=$(apt-cache depends postgresql | grep -oE 'postgresql-[0-9]+$') ||
    die "apt knows no package postgresql" ;;
*) die "usage: fetch-source.sh lua|sqlite|zstd|redis|nginx|cppcheck|postgresql" ;;
esac

private_apt() {
    local state=$1 program=$2
    shift 2
    "$program" -q -o "Dir::Etc::SourceList=/dev/null" -o "Dir::Etc::SourceParts=$state/sources" \
        -o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state/cache" \
        -o "APT::Sandbox::User=$(id -un)" -o Acquire::Retries=3 "$@"
}

# Turns each of the machine's `deb` entries into a `deb-src` one, and fetches those indexes.
fetch_indexes() {
    local list="" parts="" file count=0
    eval "$(apt-config shell list Dir::Etc::SourceList/f parts Dir::Etc::SourceParts/d)"
    mkdir -p sources lists/partial cache
    for file in "$list" "$parts"/*.list "$parts"/*.sources; do
        [ -r "$file" ] || continue
        count=$((count + 1))
        case $file in
        *.sources) sed -E 's/^Types:.*/Types: deb-src/I' "$file" >"sources/$count.sources" ;;
        *) sed -nE 's/^[[:space:]]*deb[[:space:]]/deb-src /p' "$file" >"sources/$count.list" ;;
        esac
    done
    # Third-party repositories often have no sources. One that works is enough.
    private_apt "$PWD" apt-get update || compgen -G 'lists/*Sources*'
}

# Takes the newest version that the mirror really holds, as its index can run ahead of its files.
download() {
    local version
    for version in $(private_apt "$cache/apt" apt-cache madison "$package" |
        awk -F ' *[|] *' '/Sources$/ { print $2 }' | sort -rVu); do
        private_apt "$cache/apt" apt-get source --download-only --only-source "$package=$version" &&
            return
        rm -f ./*
    done
    return 1
}

unpack() {
    for tool in apt-get dpkg-source; do
        command -v "$tool" || die "$tool is missing: this needs Debian or a derivative, with dpkg-dev"
    done
    make_once "$cache/apt" fetch_indexes
    exec 8>"$cache/apt.lock"
    flock 8
    # A mirror drops old versions, so kept indexes can go stale.
    download || { private_apt "$cache/apt" apt-get update && download; } ||
        die "no mirror offers the source of $package"
    exec 8>&-
    dpkg-source --no-copy -x ./*.dsc tree
    find . -maxdepth 1 -type f -delete
}

make_once "$cache/source/$name" unpack
echo "$cache/source/$name/tree"
