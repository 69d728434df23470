#!/bin/bash
# Builds a real program from Debian's source with the flags given, once, and prints its path.
#
#   build-program.sh lua -O2 -pg
#
# The flags go to both compiler and linker; CC and CXX are honoured. The program is linked to libc's
# own gmon, so preload rgmon. For lua, sqlite, zstd and cppcheck, PROGRAM.a beside it holds all its
# objects, to link it in other ways: cc -pg PROGRAM.a -lrgmon -lm
set -euo pipefail
# shellcheck source=scripts/cache.sh
. "$(dirname "$0")/cache.sh"

name=${1:-}
case $name in
lua | zstd | nginx | cppcheck) program=$name ;;
sqlite) program=sqlite3 ;;
redis) program=redis-server ;;
postgresql) program=bin/postgres ;;
*) die "usage: build-program.sh lua|sqlite|zstd|redis|nginx|cppcheck|postgresql [FLAG...]" ;;
esac
shift
flags=("$@")
cc=${CC:-gcc}
cxx=${CXX:-g++}
jobs=$(nproc)

# compile COMPILER OPTION... < SOURCES: builds $program and $program.a from one source a line.
compile() {
    local compiler=$1
    shift
    mkdir objects
    (cd objects && xargs -d '\n' -n 1 -P "$jobs" "$compiler" "${flags[@]}" -w "$@" -c)
    ar rcs "$program.a" objects/*.o
    rm -r objects
    "$compiler" "${flags[@]}" "$program.a" -o "$program" -pthread -lm -ldl
}

build_lua() {
    # Debian generates this header while it packages Lua.
    echo '#define DEB_HOST_MULTIARCH "native"' >lua5.4-deb-multiarch.h
    printf '%s\n' "$source"/src/*.c | grep -v '/luac\.c$' | compile "$cc" -DLUA_USE_LINUX -I"$PWD"
}

amalgamate_sqlite() {
    command -v tclsh || die "SQLite's build needs tclsh (package tcl)"
    "$source/configure" --disable-tcl
    make sqlite3.c shell.c
}

build_sqlite() {
    local joined=$cache/source/sqlite-amalgamation
    make_once "$joined" amalgamate_sqlite
    printf '%s\n' "$joined/sqlite3.c" "$joined/shell.c" | compile "$cc" -DSQLITE_THREADSAFE=0
}

build_zstd() {
    printf '%s\n' "$source"/lib/{common,compress,decompress}/*.c "$source"/programs/*.c |
        grep -vE '/(bench|datagen|dibio|zstdcli_trace)[a-z]*\.c$' |
        compile "$cc" -pthread -DZSTD_MULTITHREAD -DZSTD_DISABLE_ASM -DZSTD_NOBENCH -DZSTD_NODICT \
            -DZSTD_NOTRACE
}

build_cppcheck() {
    printf '%s\n' "$source"/{lib,cli}/*.cpp "$source"/externals/*/*.cpp |
        compile "$cxx" -std=c++11 -DNDEBUG -I"$source/lib" -I"$source/externals" \
            -I"$source/externals/"{picojson,simplecpp,tinyxml2}
    cp -r "$source/cfg" .
}

# Also leaves redis-cli and redis-benchmark, built with the same flags.
build_redis() {
    cp -r "$source" tree
    make -C tree/src -j "$jobs" redis-server redis-cli redis-benchmark CC="$cc" MALLOC=libc \
        USE_SYSTEMD=no OPTIMIZATION= DEBUG= REDIS_CFLAGS="${flags[*]}" REDIS_LDFLAGS="${flags[*]}"
    mv tree/src/redis-{server,cli,benchmark} .
    rm -r tree
}

build_nginx() {
    cp -r "$source" tree
    (cd tree && CFLAGS=-w ./configure --with-cc="$cc" --with-cc-opt="${flags[*]}" \
        --with-ld-opt="${flags[*]}" --error-log-path=stderr --without-pcre \
        --without-http_{rewrite,gzip,proxy,fastcgi,uwsgi,scgi,grpc,memcached}_module &&
        make -j "$jobs" -f objs/Makefile binary)
    mv tree/objs/nginx .
    rm -r tree
}

# Installs the server with initdb and pgbench. They find their files relative to themselves.
build_postgresql() {
    local part
    # With the files' dates, or make would generate the parser again.
    cp -rp "$source" tree
    (cd tree && ./configure --prefix=/postgresql CC="$cc" CFLAGS="${flags[*]} -w" \
        --without-readline --without-zlib --without-icu --disable-rpath)
    # PostgreSQL generates its headers only in the outermost make.
    unset MAKELEVEL
    make -C tree/src/backend generated-headers
    for part in backend backend/snowball include interfaces/libpq timezone pl/plpgsql \
        bin/initdb bin/pgbench; do
        make -C "tree/src/$part" -j "$jobs" install DESTDIR="$PWD"
    done
    mv postgresql/* .
    rm -r tree postgresql include
}

source=$("$scripts/fetch-source.sh" "$name")
key=$(printf '%s\n' "$cc" "$cxx" "${flags[@]}" | cksum | cut -d ' ' -f 1)
folder=$cache/build/$name-$key
[ -d "$folder" ] || echo "building $name with ${flags[*]:-no flags}" >&2
make_once "$folder" "build_$name"
echo "$folder/$program"
