#!/bin/bash
# Installs rgmon in each way, outside the checkout, and profiles the examples with it.
set -euo pipefail
shopt -s inherit_errexit
checkout=$PWD
tarball=$(realpath "${1:?usage: check.sh TARBALL PROFILE}") profile=${2:?}
target=$(realpath "${CARGO_TARGET_DIR:-target}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# shellcheck source=scripts/checks.sh
. scripts/checks.sh
# shellcheck source=scripts/conda.sh
. scripts/conda.sh
unset LD_LIBRARY_PATH LD_PRELOAD

use_prefix() { export PATH=$1/bin:$PATH PKG_CONFIG_PATH=$1/lib/pkgconfig; }
make_in_checkout() { make -s -C "$checkout" PROFILE="$profile" "$@" >/dev/null; }
files_under() { find "$1" ! -type d -printf '%P\n' | sort; }

enter_example() {
    cp -r "$checkout/examples/$1" "$(mktemp -dp "$scratch")/example"
    cd "$_"
}

make_example() {
    enter_example make
    make -s PROFILING=1 "$@"
    ./wordcount >/dev/null
    expect "Make: gprof's calls of table_add" "$(gprof_calls table_add wordcount)" 1000000
    expect "Make: rgmon's calls of table_add" "$(rgmon_calls table_add rgmon.pb)" 1000000
}

cmake_example() {
    enter_example cmake
    { cmake -B build -DPROFILING=ON && cmake --build build; } >/dev/null
    build/mandelbrot >/dev/null
    local function=fractal::escape_time
    expect "CMake: calls in the shared library" "$(rgmon_calls $function rgmon.pb)" 3120
    expect "CMake: calls in the region" "$(rgmon_calls $function bottom.rgmon.pb)" 1560
}

daemon_example() {
    enter_example daemon
    make -s
    ./primed
    wait_for "primed to start" test -s primed.pid
    pid=$(<primed.pid)
    trap 'kill "$pid"' EXIT
    printf '%s\n' 100 1000000 50000000 >questions
    wait_for "the last answer" grep -qs '^50000000 3001134$' answers
    kill -USR1 "$pid"
    wait_for "the regions' files" test -e "query.gmon.out.$pid" -a -e "sieve.gmon.out.$pid"
    queries_in() { gprof_calls count_primes primed "$1.gmon.out.$pid"; }
    expect "daemon: queries in their region" "$(queries_in query)" 3
    expect "daemon: queries in the other" "$(queries_in sieve)" 0
    rgmon dump "$pid" -o now.pb >/dev/null 2>&1
    expect "daemon: queries in rgmon dump" "$(rgmon_calls count_primes now.pb)" 3
}

# A -pg build that knows nothing of rgmon.
run_example() {
    enter_example make
    cc -O2 -pg ./*.c -o wordcount
    rgmon run ./wordcount >/dev/null 2>summary || die "rgmon run failed: $(<summary)"
    expect "rgmon run: calls of table_add" "$(rgmon_calls table_add rgmon.pb)" 1000000
}

flags_example() {
    enter_example make
    eval "${CC:-cc} -O2 ./*.c -o wordcount $(rgmon flags "$@")"
    ./wordcount >/dev/null
    expect "rgmon flags $*: calls of table_add" "$(rgmon_calls table_add rgmon.pb)" 1000000
}

# A musl program, for which `rgmon run` must pick the other library.
musl_run_example() {
    enter_example make
    musl-gcc -O2 ./*.c -o wordcount
    rgmon run --lib-calls=strcmp ./wordcount >/dev/null 2>summary || die "rgmon run failed: $(<summary)"
    expect "musl: rgmon run counts strcmp" "$(rgmon_calls strcmp rgmon.pb | jq '. > 1000000')" true
}

library_calls_example() {
    enter_example library-calls
    cc -O2 shout.c -o shout
    rgmon run --lib-calls ./shout >/dev/null 2>summary || die "rgmon run failed: $(<summary)"
    expect "library calls: calls of strlen" "$(rgmon_calls strlen rgmon.pb)" 200001
}

waiting_example() {
    enter_example waiting
    cc -O2 -g -pg -pthread shop.c -o shop
    rgmon run --wall ./shop >/dev/null 2>summary || die "rgmon run failed: $(<summary)"
    expect "--wall: the longest kind of wait" "$(rgmon report --json |
        jq -r '.waits | group_by(.kind) | max_by(map(.seconds) | add)[0].kind')" lock
    rgmon export --wall -o page.html
    expect "page: the function that waits" "$(page_text page.html 'id="details"')" book_order
}

ranks_example() {
    enter_example make
    cc -O2 -pg ./*.c -o wordcount
    for rank in 0 1; do
        PMI_RANK=$rank rgmon run -o 'job.%r.pb' ./wordcount >/dev/null 2>summary ||
            die "rgmon run failed: $(<summary)"
    done
    rgmon export -o job.pb job.0.pb job.1.pb
    expect "ranks: those in --processes" \
        "$(rgmon report --processes --json job.pb | jq -c '[.process_list[].rank]')" "[0,1]"
    expect "ranks: calls in the sum" "$(rgmon_calls table_add job.pb)" 2000000
    rgmon export -o page.html job.pb
    expect "page: the rank in its address" "$(page_text 'page.html#rank=1' 'id="origin"')" "rank 1"
}

merge_example() {
    cd "$(mktemp -dp "$scratch")"
    cat >family.c <<'END'
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
void serve(void) {}
int main(void) {
    for (int i = 0; i < 5; i++)
        if (fork() == 0) serve(), exit(0);
    while (wait(NULL) > 0) continue;
}
END
    eval "cc family.c -o family $(rgmon flags)"
    RGMON_MERGE=1 ./family
    expect "RGMON_MERGE: files" "$(echo gmon.out* rgmon*)" "gmon.out rgmon.pb"
    expect "RGMON_MERGE: the workers' calls" "$(rgmon_calls serve rgmon.pb)" 5
}

# page_text FILE ATTRIBUTE: the first text in that element, once the page's script has run.
page_text() {
    local options=(--headless --disable-gpu --disable-background-networking --disable-component-update)
    # Chromium refuses to start its sandbox as root.
    [ "$(id -u)" -ne 0 ] || options+=(--no-sandbox)
    "${CHROMIUM:-chromium}" "${options[@]}" --no-first-run --host-resolver-rules='MAP * ~NOTFOUND' \
        --user-data-dir="$scratch/browser" --dump-dom "file://$PWD/$1" 2>/dev/null |
        grep -oP "$2[^>]*>(<[^>]*>)*\K[^<]+"
}

# old_glibc_example VERSION COMMAND: runs the command on that glibc, through its loader. Without HOME
# it asks NSS for the home folder, where debuginfod's cache may have a stripped program's names.
old_glibc_example() {
    local compilers root gcc on_old_glibc
    compilers=$("$checkout/hosts/scripts/prepare-platform.sh" "glibc-$1")
    root=$(glibc_root "$1")
    gcc=$(portable_gcc)
    on_old_glibc=(env -u HOME XDG_CACHE_HOME="$scratch/cache" "$root/lib64/ld-linux-x86-64.so.2"
        --library-path "$root/lib64:$gcc/lib" "$2")
    enter_example make
    "$compilers/gcc" -O2 -pg -s ./*.c -o wordcount
    "${on_old_glibc[@]}" run ./wordcount >/dev/null 2>summary || die "rgmon run failed: $(<summary)"
    expect "glibc $1: a stripped function has the calls of table_add" \
        "$("${on_old_glibc[@]}" report --json |
            jq 'any(.functions[]; (.name | startswith("wordcount+0x")) and .calls == 1000000)')" true
}

# The command's messages of panics name the source of its crates, which checks the list from outside.
check_notices() {
    local notices=$1/share/doc/rgmon/NOTICES crates
    crates=$(grep -aoP '/\K[a-z][\w-]+(?=-\d+\.\d+\.\d+[\w.+-]*/src/)' "$1/bin/rgmon" | sort -u)
    expect "notices: more than 30 crates are seen" "$(($(wc -l <<<"$crates") > 30))" 1
    expect "notices: crates that are not listed" \
        "$(comm -23 - <(grep -oP '^\S+(?= v\d)' "$notices" | sort -u) <<<"$crates")" ""
    expect "notices: inferno's licence" "$(grep -ci -m 1 'common development and distribution' "$notices")" 1
}

# What needs nothing but the command, however that was installed.
command_examples() {
    (run_example)
    (musl_run_example)
    (library_calls_example)
    (waiting_example)
    (ranks_example)
    (merge_example)
}

try_destdir() {
    local root="$scratch/a root" where=(PREFIX=/usr LIBDIR=/usr/lib64)
    make_in_checkout install DESTDIR="$root" "${where[@]}"
    expect "DESTDIR: files" "$(files_under "$root/usr")" \
        "$(sed s,^lib/,lib64/, "$checkout/packaging/files" | sort)"
    expect "DESTDIR: mentions of it" "$(grep -rlF "$root" "$root")" ""
    expect "DESTDIR: run paths into /usr" "$(grep -c rpath "$root/usr/lib64/pkgconfig/rgmon.pc")" 0
    make_in_checkout uninstall DESTDIR="$root" "${where[@]}"
    expect "uninstall: files left" "$(files_under "$root")" ""
}

try_install() {
    local prefix=$scratch/prefix library=$scratch/prefix/lib/librgmon.so
    make_in_checkout install PREFIX="$prefix"
    use_prefix "$prefix"
    expect "soname" "$(objdump -p "$library" | awk '$1 == "SONAME" { print $2 }')" librgmon.so.0
    expect "version" "rgmon $(pkg-config --modversion rgmon)" "$(rgmon --version)"
    expect "man page" \
        "$(man -M "$prefix/share/man" rgmon | awk 'NR == 1 { print tolower($1) }')" "rgmon(1)"
    expect "completion" "$(bash -c '. "$1" && complete -p rgmon | grep -c _rgmon' - \
        "$prefix/share/bash-completion/completions/rgmon")" 1
    (make_example)
    (make_example LDFLAGS=-static PKG_CONFIG="pkg-config --static")
    (cmake_example)
    (daemon_example)
    (flags_example)
    (CC=musl-gcc flags_example --musl)
}

try_tarball() {
    tar -xzf "$tarball" -C "$scratch"
    local prefix=$scratch/moved
    mv "$scratch/$(basename "$tarball" .tar.gz)" "$prefix"
    use_prefix "$prefix"
    expect "tarball: files" "$(files_under "$prefix")" "$(sort "$checkout/packaging/files")"
    expect "tarball: run paths" "$(objdump -p "$prefix/bin/rgmon" | grep -E 'R(UN)?PATH')" ""
    check_notices "$prefix"
    (old_glibc_example 2.17 "$prefix/bin/rgmon")
    (old_glibc_example 2.28 "$prefix/bin/rgmon")
    command_examples
    (make_example)
    (flags_example --static)
    (CC=musl-gcc flags_example --musl)
}

try_cargo_install() {
    # A repository of the files as they are now, committed or not.
    mkdir "$scratch/repository"
    git ls-files -z | tar -c --null -T - | tar -x -C "$scratch/repository"
    cd "$scratch/repository"
    git init --quiet
    git add --force .
    git -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm test
    cd ..
    # The checkout's target folder spares building the dependencies again.
    cargo install --quiet --locked --git "file://$scratch/repository" --profile "$profile" \
        --target-dir "$target" --root "$scratch/cargo" rgmon
    use_prefix "$scratch/cargo"
    export XDG_CACHE_HOME=$scratch/cache XDG_DATA_HOME=$scratch/data
    command_examples
    (flags_example)
    (CC="musl-gcc -static" flags_example --musl --static)
}

# It spends most of its time in building the command, on one core.
(try_cargo_install) >"$scratch/cargo_install.log" 2>&1 &
installing=$!
trap 'wait; rm -rf "$scratch"' EXIT
for trial in destdir install tarball; do
    echo "== $trial"
    ("try_$trial")
done
echo "== cargo_install"
status=0
wait "$installing" || status=$?
cat "$scratch/cargo_install.log"
[ "$status" -eq 0 ]
