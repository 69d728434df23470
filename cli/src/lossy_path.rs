//! Finds a file again after its path was stored as text.
//!
//! A profile's strings must be UTF-8, so a source path such as Latin-1's `M\xfcller/a.c` has U+FFFD
//! in place of some bytes.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

/// `path`, with each such part replaced by the one name in its folder that reads the same.
pub fn restore(path: &Path) -> PathBuf {
    let mut restored = PathBuf::new();
    for part in path {
        let found = has_lost_bytes(part).then(|| only_match(&restored, part)).flatten();
        restored.push(found.as_deref().unwrap_or(part));
    }
    restored
}

fn has_lost_bytes(part: &OsStr) -> bool {
    part.to_str().is_some_and(|part| part.contains(char::REPLACEMENT_CHARACTER))
}

fn only_match(folder: &Path, part: &OsStr) -> Option<std::ffi::OsString> {
    let names = fs::read_dir(Path::new(".").join(folder)).ok()?.flatten().map(|it| it.file_name());
    let mut matches = names.filter(|name| *name.to_string_lossy() == *part);
    matches.next().filter(|_| matches.next().is_none())
}
