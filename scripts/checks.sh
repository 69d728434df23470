# shellcheck shell=bash
# Sourced by the scripts that check a profile.

# shellcheck source=scripts/die.sh
. "$(dirname "${BASH_SOURCE[0]}")/die.sh"

# expect WHAT FOUND WANTED
expect() {
    [ "$2" = "$3" ] || die "$1: found '$2', expected '$3'"
    echo "ok: $1"
}

# wait_for WHAT COMMAND...: until the command succeeds, for up to 30 seconds.
wait_for() {
    local deadline=$((SECONDS + 30))
    until "${@:2}"; do
        [ "$SECONDS" -lt "$deadline" ] || die "gave up waiting for $1"
        sleep 0.05
    done
}

# gprof_calls FUNCTION PROGRAM [FILE]: prints nothing if gprof fails.
gprof_calls() {
    local table
    table=$(gprof -b -p "${@:2}") &&
        awk -v name="$1" '$7 == name { calls += $4 } END { print calls + 0 }' <<<"$table"
}

# rgmon_calls FUNCTION FILE
rgmon_calls() {
    rgmon report --json "$2" | jq --arg name "$1" '.functions[] | select(.name == $name) | .calls'
}

# show COMMAND...: runs it as if typed.
show() {
    printf '\n$ %s\n' "$*"
    "$@"
}
