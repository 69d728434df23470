#!/bin/bash
# Prints the options that make cargo's tests skip those that need root; as root, nothing.
# The test harness cannot choose by the reason in #[ignore], so this reads the sources.
set -euo pipefail
cd "$(dirname "$0")/.."

[ "$(id -u)" -ne 0 ] || exit 0
echo "The tests that need root are left out." >&2
awk -F '[ (]' '
    FNR == 1 { module = FILENAME; gsub(".*/|[.]rs$", "", module) }
    /^#\[ignore = "needs.* root/ { needs_root = 1 }
    needs_root && /^fn / { print "--skip=" module "::" $2; needs_root = 0 }' \
    {cli,tests}/tests/*/*.rs
