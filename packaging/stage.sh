#!/bin/bash
# Makes everything that packaging/files lists, in a folder that can be moved anywhere.
set -euo pipefail
umask 022
target=${1:?usage: stage.sh TARGET_FOLDER PROFILE_FOLDER VERSION} version=${3:?}
command=$target/$2/rgmon stage=$target/stage

rm -rf "$stage"
while read -r file; do mkdir -p "$stage/${file%/*}"; done <packaging/files

# cli/build.rs has already compiled the runtime in this folder.
CARGO_TARGET_DIR=$target/embedded scripts/build-runtime.sh "$stage/lib"
install -m 644 include/rgmon.h "$stage/include"
sed "s/@VERSION@/$version/" packaging/rgmon.pc.in >"$stage/lib/pkgconfig/rgmon.pc"

install -m 755 "$command" "$stage/bin/rgmon"
"$command" man >"$stage/share/man/man1/rgmon.1"
"$command" completions bash >"$stage/share/bash-completion/completions/rgmon"
"$command" completions fish >"$stage/share/fish/vendor_completions.d/rgmon.fish"
"$command" completions zsh >"$stage/share/zsh/site-functions/_rgmon"
install -m 644 README.md CHANGELOG.md LICENSE-APACHE LICENSE-MIT "$stage/share/doc/rgmon"
packaging/notices.sh >"$stage/share/doc/rgmon/NOTICES"
