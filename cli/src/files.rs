//! Writing files so that a reader never sees half of one.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};

/// The folder that holds `path`, which is `.` for a bare name.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Replaces the file at `path`. A device or pipe, such as `/dev/stdout`, is written in place.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let is_special = path.starts_with("/dev/stdout")
        || path.starts_with("/dev/fd")
        || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file());
    let written = if is_special { fs::write(path, bytes) } else { replace(path, bytes) };
    written.with_context(|| format!("cannot write {}", path.display()))
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::Builder::new().prefix(".rgmon-").make_in(folder_of(path), |path| {
        fs::File::options().write(true).create_new(true).open(path)
    })?;
    file.as_file_mut().write_all(bytes)?;
    if let Ok(old) = fs::symlink_metadata(path).map(|old| old.permissions())
        && !path.is_symlink()
    {
        file.as_file().set_permissions(Permissions::from_mode(old.mode() & 0o777))?;
    }
    file.persist(path).map(drop).map_err(|error| error.error)
}
