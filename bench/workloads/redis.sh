#!/bin/sh
# Usage: redis.sh SERVER FOLDER_OF_CLIENTS
# Starts Redis in the working folder, sends it a fixed number of commands, and stops it.
set -eu
"$1" --port 0 --unixsocket socket --save '' >/dev/null &
server=$!
trap 'kill "$server"; wait "$server"' EXIT
until [ -S socket ]; do
    kill -0 "$server"
    sleep 0.05
done
LD_PRELOAD='' "$2/redis-benchmark" -s socket -q -r 10000 -n 25000 -t set,get,lpush,hset >/dev/null
