#!/bin/bash
# Checks the JavaScript of the HTML page with eslint and tsc, which it installs in cli/node_modules.
# With --install it does only that.
set -euo pipefail
cd "$(dirname "$0")/../cli"

# npm writes this file last.
[ node_modules/.package-lock.json -nt package-lock.json ] || npm ci --ignore-scripts --no-audit --no-fund
[ "${1:-}" != --install ] || exit 0
node_modules/.bin/eslint --max-warnings 0 .
node_modules/.bin/tsc
