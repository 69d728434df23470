# shellcheck shell=bash
# Sourced by the scripts that keep fetched sources and built programs.
# RGMON_CACHE names the folder, so that several checkouts can share one.

scripts=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=scripts/die.sh
. "$scripts/die.sh"
cache=${RGMON_CACHE:-$(dirname "$scripts")/target/cache}
mkdir -p "$cache"
cache=$(cd "$cache" && pwd)

# make_once FOLDER COMMAND...: unless FOLDER exists, runs COMMAND in a scratch folder, which then
# becomes FOLDER. Concurrent callers wait for the first, and a failure leaves nothing half made.
make_once() (
    local folder=$1 status=0
    shift
    [ -d "$folder" ] && exit
    mkdir -p "$(dirname "$folder")"
    exec 9>"$folder.lock"
    flock 9
    [ -d "$folder" ] && exit
    rm -rf "$folder.partial"
    mkdir "$folder.partial"
    # In the background, since a condition would switch `set -e` off inside COMMAND.
    (cd "$folder.partial" && "$@") >"$folder.log" 2>&1 9>&- &
    wait $! || status=$?
    if [ "$status" -ne 0 ]; then
        tail -n 20 "$folder.log" >&2
        die "cannot make $folder; the whole log is $folder.log"
    fi
    mv "$folder.partial" "$folder"
)
