#!/bin/bash
# Prints the notices of every crate that is linked into the command or the runtime.
# It fails for a crate whose licence is not accepted here, or whose text cannot be found.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/die.sh
. scripts/die.sh
export LC_ALL=C

platform=x86_64-unknown-linux-gnu
# A crate must be under one of these. With AND in its licence, add the whole expression once it has
# been read.
accepted=(MIT Apache-2.0 Zlib CDDL-1.0)

# Lines of NAME vVERSION|LICENCE|REPOSITORY. Our own crates have their path after the version.
linked_crates() {
    cargo tree --locked --quiet --target $platform -p rgmon -p rgmon-runtime \
        --edges normal,no-proc-macro --no-dedupe --prefix none --format '{p}|{l}|{r}' |
        grep '^[^ ]* v[^ ]*|' | sort -u
}

# Lines of NAME vVERSION|FOLDER.
crate_folders() {
    # shellcheck disable=SC2016 # awk expands the fields.
    cargo metadata --locked --quiet --format-version 1 --filter-platform $platform |
        grep -o '"manifest_path":"[^"]*' | cut -d '"' -f 4 | xargs -d '\n' awk -F '"' '
            FNR == 1 { name = ""; folder = FILENAME; sub("/Cargo.toml$", "", folder) }
            /^name = / && !name { name = $2 }
            /^version = / && name { print name " v" $2 "|" folder; nextfile }'
}

is_accepted() {
    local choices="|${1//\// OR }|" licence
    [[ $1 == *" AND "* ]] || choices=${choices// OR /|}
    for licence in "${accepted[@]}"; do
        [[ $choices != *"|$licence|"* ]] || return 0
    done
    return 1
}

# A crate may keep the licence of its tables, or of borrowed code, beside those.
licence_files() {
    find "$1" -type f ! -name '*.rs' ! -path "$1/tests/*" \
        \( -iname '*licen[cs]e*' -o -iname 'copying*' -o -iname 'copyright*' -o -iname 'notice*' \) |
        sort
}

declare -A folders users texts
order=()

# add_text CRATE TEXT: most texts are those of many crates, and are printed once.
add_text() {
    local key
    key=$(tr -d '[:space:]' <<<"$2" | cksum)
    [ -n "${texts[$key]:-}" ] || { texts[$key]=$2 && order+=("$key"); }
    users[$key]+="${users[$key]:+, }$1"
}

listed=$(crate_folders)
while IFS='|' read -r crate folder; do folders[$crate]=$folder; done <<<"$listed"

cat <<'END'
rgmon includes Rust's standard library, which is copyright The Rust Project Contributors and is used
under the Apache License 2.0 (see LICENSE-APACHE), and the crates below. They are unchanged, and the
source of each is available at its address. Their notices follow the list.

END

listed=$(linked_crates)
while IFS='|' read -r crate licence repository; do
    is_accepted "$licence" || die "$crate is under '$licence', which is not an accepted licence"
    echo "$crate, $licence, $repository"
    folder=${folders[$crate]}
    mapfile -t files < <(licence_files "$folder")
    for file in "${files[@]}"; do add_text "$crate" "$(<"$file")"; done
    if [ ${#files[@]} -eq 0 ]; then
        # iced-x86 has only a line of copyright in its source.
        if [ "$licence" != MIT ] || ! line=$(grep -m 1 -o 'Copyright .*' "$folder/src/lib.rs"); then
            die "$crate has no text of its licence"
        fi
        add_text "$crate" "$line"$'\n\n'"$(sed -n '/^Permission/,$p' LICENSE-MIT)"
    fi
done <<<"$listed"

for key in "${order[@]}"; do
    printf '\n%s\n' "================================================================================"
    fold -s -w 80 <<<"Of ${users[$key]}:"
    printf '\n%s\n' "${texts[$key]}"
done
