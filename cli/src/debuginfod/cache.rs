//! The layout of debuginfod's cache: `FOLDER/BUILD_ID/debuginfo`, and likewise the other files.

use std::path::PathBuf;
use std::{env, fs};

use super::Artifact;

/// The longest name of a file, less some room for a checksum.
const LONGEST_NAME: usize = 240;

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

/// Where a download goes.
pub fn place_for(build_id: &str, artifact: Artifact) -> PathBuf {
    let folder = folders().into_iter().next().unwrap_or_else(|| ".debuginfod_client_cache".into());
    folder.join(build_id).join(file_name(artifact))
}

fn file_name(artifact: Artifact) -> String {
    let path = match artifact {
        Artifact::DebugInfo => return "debuginfo".into(),
        Artifact::Executable => return "executable".into(),
        Artifact::Source(path) => path,
    };
    let name = format!("source{}", path.replace('#', "#_").replace('/', "##"));
    if name.len() <= LONGEST_NAME {
        return name;
    }
    let mut checksum = flate2::Crc::new();
    checksum.update(name.as_bytes());
    format!("{}-{:08x}", &name[..name.floor_char_boundary(LONGEST_NAME)], checksum.sum())
}

/// Newer clients call a source file `source-HASH-#usr#src#a.c`.
fn is_hashed_name(name: &str, path: &str) -> bool {
    let escaped =
        |byte: u8| if byte.is_ascii_alphanumeric() || b".-_".contains(&byte) { byte } else { b'#' };
    let rest = name.strip_prefix("source-").and_then(|rest| rest.split_once('-'));
    rest.is_some_and(|(_hash, rest)| rest.bytes().eq(path.bytes().map(escaped)))
}
