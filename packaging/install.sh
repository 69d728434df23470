#!/bin/bash
# Copies the staged files into place, or removes them again.
#
#   install.sh install DESTDIR PREFIX LIBDIR STAGE
#   install.sh uninstall DESTDIR PREFIX LIBDIR
set -euo pipefail
umask 022
action=$1 destdir=$2 stage=${5:-}

# rgmon.pc needs absolute paths, and only some shells expand the tilde in PREFIX=~/.local.
absolute() { realpath --canonicalize-missing --no-symlinks "${1/#\~\//$HOME/}"; }
prefix=$(absolute "${3:-/}")
libdir=$(absolute "$4")

# The staged rgmon.pc finds its prefix from where it lies. The installed one states it.
pkg_config_file() {
    printf 'prefix=%s\nlibdir=%s\n' "${prefix// /\\ }" "${libdir// /\\ }"
    local edits=(-e '/^prefix=/d' -e '/^libdir=/d')
    # The loader searches /usr anyway, and distributions forbid a run path to it.
    [ "$prefix" != /usr ] || edits+=(-e 's/ -Wl,-rpath,[^ ]*//')
    sed "${edits[@]}" "$1"
}

# `install` replaces a file and never writes into it, so programs that use it run on.
place() {
    local from=$1 to=$2
    if [ -L "$from" ]; then
        ln -sfn "$(readlink "$from")" "$to"
    elif [[ $from == *.pc ]]; then
        install -D -m 644 <(pkg_config_file "$from") "$to"
    else
        install -D -m "$(stat -c %a "$from")" "$from" "$to"
    fi
}

while read -r file; do
    case $file in
    lib/*) path=$destdir$libdir/${file#lib/} ;;
    *) path=$destdir$prefix/$file ;;
    esac
    if [ "$action" = install ]; then
        place "$stage/$file" "$path"
        echo "installed $path"
    else
        rm -fv "$path"
    fi
done <"$(dirname "$0")/files"

if [ "$action" = uninstall ]; then
    for folder in "$destdir$prefix/share/doc/rgmon" "$destdir$libdir/rgmon"; do
        [ ! -d "$folder" ] || find "$folder" -depth -type d -empty -delete
    done
fi
# The loader finds libraries in /usr/local/lib only through its cache.
if [ -z "$destdir" ] && [ "$(id -u)" -eq 0 ] && [[ $libdir == /usr/* ]]; then
    PATH=$PATH:/sbin ldconfig
fi
