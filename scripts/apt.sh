# shellcheck shell=bash
# Sourced by the scripts that download Debian's packages without installing them.
# They need no root: apt runs on private state, with the machine's own mirror and keys.

# shellcheck source=scripts/cache.sh
. "$(dirname "${BASH_SOURCE[0]}")/cache.sh"

# apt_in STATE PROGRAM ARGUMENT...: runs apt-get or apt-cache on the indexes in the folder STATE.
apt_in() {
    "$2" -q -o "Dir::Etc::SourceList=$1/sources.list" -o "Dir::Etc::SourceParts=/dev/null" \
        -o "Dir::State::Lists=$1/lists" -o "Dir::State::Status=/dev/null" -o "Dir::Cache=$1/cache" \
        -o "APT::Sandbox::User=$(id -un)" -o Acquire::Retries=3 -o Acquire::Languages=none "${@:3}"
}

# fetch_index deb|deb-src SUITE: fills the current folder with the state that apt_in needs.
fetch_index() {
    local mirror
    command -v apt-get || die "apt-get is missing: this needs Debian"
    # shellcheck disable=SC2016 # apt expands the field.
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sort -u | head -n 1)
    [ -n "$mirror" ] || die "apt knows no mirror of Debian; run apt-get update"
    mkdir -p lists/partial cache
    echo "$1 [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $2 main" >sources.list
    apt_in "$PWD" apt-get update --error-on=any
}

# download deb|deb-src SUITE PACKAGE...: downloads the packages into the current folder.
download() (
    local state=$cache/apt-$2-$1 verb=(download)
    [ "$1" = deb ] || verb=(source --download-only --only-source)
    make_once "$state" fetch_index "$1" "$2"
    exec 8>"$state.lock"
    flock 8
    # A mirror drops old versions, so kept indexes can go stale.
    apt_in "$state" apt-get "${verb[@]}" "${@:3}" ||
        { apt_in "$state" apt-get update && apt_in "$state" apt-get "${verb[@]}" "${@:3}"; }
)
