//! The paths of source files.

use std::path::{Component, Path, PathBuf};

use foldhash::HashMap;

use crate::raw::Text;

/// Keeps one copy of each path.
#[derive(Default)]
pub struct SourcePaths(HashMap<String, Text>);

impl SourcePaths {
    /// Resolves `.` and `..`, so that a header has one path however it was included.
    pub fn tidy(&mut self, path: &str) -> Text {
        match self.0.get(path) {
            Some(known) => known.clone(),
            None => self.0.entry(path.into()).or_insert(resolve(path)).clone(),
        }
    }
}

fn resolve(path: &str) -> Text {
    let mut tidied = PathBuf::new();
    for part in Path::new(path).components() {
        match part {
            Component::ParentDir if tidied.file_name().is_some() => drop(tidied.pop()),
            Component::CurDir => {}
            _ => tidied.push(part),
        }
    }
    // Where `..` follows a symbolic link, only the file system knows what is meant.
    let real = || Path::new(path).canonicalize().ok();
    let moved = (path.contains("..") && !tidied.exists()).then(real).flatten();
    moved.unwrap_or(tidied).to_string_lossy().into()
}
