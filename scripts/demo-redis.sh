#!/bin/bash
# Dumps a daemonised Redis with `kill -USR1`, and checks the counts against the commands sent.
set -euo pipefail
stage=$(realpath "${1:?usage: demo-redis.sh STAGE FOLDER}") folder=${2:?}
scripts=$(realpath "$(dirname "$0")")
# shellcheck source=scripts/checks.sh
. "$scripts/checks.sh"

server=$("$scripts/build-program.sh" redis -O2 -pg)
rm -rf "$folder"
mkdir -p "$folder/clients"
cd "$folder"
PATH=$stage/bin:${server%/*}:$PATH

# The clients were built with -pg too, so they run where their gmon.out does no harm.
client() { (cd clients && "redis-$1" -s ../socket "${@:2}"); }
is_serving() { [ "$(client cli ping 2>/dev/null)" = PONG ]; }

# dump_after COMMANDS TOTAL
dump_after() {
    printf '\n$ redis-benchmark -t incr -n %s\n' "$1"
    client benchmark -t incr -n "$1" -P 10 --csv
    rm -f "gmon.out.$pid" "rgmon.$pid.pb"
    show kill -USR1 "$pid"
    wait_for "the profile" test -e "gmon.out.$pid" -a -e "rgmon.$pid.pb"
    expect "Redis still serves, and counted $2" "$(client cli get counter:__rand_int__)" "$2"
    expect "gprof shows $2 calls of incrCommand" \
        "$(gprof_calls incrCommand "$server" "gmon.out.$pid")" "$2"
}

show env LD_PRELOAD="$stage/lib/librgmon.so" redis-server --daemonize yes --port 0 \
    --unixsocket socket --pidfile pid --logfile log
wait_for "Redis to start; see $folder/log" test -s pid
pid=$(<pid)
trap 'kill -KILL "$pid"' EXIT
wait_for "Redis to answer" is_serving

dump_after 500000 500000
dump_after 250000 750000

gprof -b -p "$server" "gmon.out.$pid" >table
printf '\n$ gprof -b -p redis-server gmon.out.%s\n' "$pid"
sed -n '1,15p; 16,${/ incrCommand$/p}' table
expect "the profile has time" \
    "$(awk '$1 ~ /^[0-9.]+$/ { sum += $3 } END { print (sum > 0) }' table)" 1
show rgmon report --limit 10 "rgmon.$pid.pb"
