//! Reads debuginfod's cache: `FOLDER/BUILD_ID/debuginfo`, and likewise the other files.
//!
//! `debuginfod-find` cannot do this for us, as it looks there only on its way to a server.

use std::path::PathBuf;
use std::{env, fs};

use super::Artifact;

/// Every place that elfutils' client may use, in the order in which it prefers them.
fn folders() -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let in_home = |path| env::home_dir().map(|home| home.join(path));
    let folders = [
        variable("DEBUGINFOD_CACHE_PATH"),
        in_home(".debuginfod_client_cache").filter(|old_place| old_place.is_dir()),
        variable("XDG_CACHE_HOME").map(|folder| folder.join("debuginfod_client")),
        in_home(".cache/debuginfod_client"),
    ];
    folders.into_iter().flatten().collect()
}

/// The files that exist. An empty one records that no server had the file.
pub fn find(build_id: &str, artifact: Artifact) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for folder in folders().iter().map(|folder| folder.join(build_id)) {
        paths.push(folder.join(file_name(artifact)));
        if let Artifact::Source(path) = artifact {
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            let newer =
                entries.filter(|it| is_hashed_name(&it.file_name().to_string_lossy(), path));
            paths.extend(newer.map(|entry| entry.path()));
        }
    }
    paths.retain(|path| fs::metadata(path).is_ok_and(|file| file.len() > 0));
    paths
}

fn file_name(artifact: Artifact) -> String {
    match artifact {
        Artifact::Source(path) => format!("source{}", path.replace('#', "#_").replace('/', "##")),
        _ => artifact.kind().into(),
    }
}

/// Newer clients call a source file `source-HASH-#usr#src#a.c`.
fn is_hashed_name(name: &str, path: &str) -> bool {
    let escaped =
        |byte: u8| if byte.is_ascii_alphanumeric() || b".-_".contains(&byte) { byte } else { b'#' };
    let rest = name.strip_prefix("source-").and_then(|rest| rest.split_once('-'));
    rest.is_some_and(|(_hash, rest)| rest.bytes().eq(path.bytes().map(escaped)))
}
