//! Reading files with care, and writing them so that a reader never sees half of one.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::iter;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::{Result, anyhow};
use memmap2::Mmap;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tempfile::NamedTempFile;

/// As many as the kernel follows.
const MOST_LINKS: usize = 40;

/// The folder that holds `path`, which is `.` for a bare name.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The `/proc/PID/fd/N` that `path` leads to, as `/dev/stderr` does, by any number of links.
fn descriptor_behind(path: &Path) -> Option<PathBuf> {
    let follow = |link: &PathBuf| Some(folder_of(link).join(link.read_link().ok()?));
    iter::successors(Some(path.to_owned()), follow).take(MOST_LINKS).find_map(|step| {
        let folder = folder_of(&step).canonicalize().ok()?;
        (folder.starts_with("/proc") && folder.ends_with("fd"))
            .then_some(folder.join(step.file_name()?))
    })
}

/// Whether it is a device, a pipe or a link to a descriptor, none of which may be replaced.
pub fn is_special(path: &Path) -> bool {
    descriptor_behind(path).is_some() || fs::metadata(path).is_ok_and(|it| !it.is_file())
}

/// Replaces the file at `path`, or writes through it if it [is special](is_special).
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let written = match is_special(path) {
        true => open_special(path).and_then(|mut file| file.write_all(bytes)),
        false => successor_of(path, bytes).and_then(|file| Ok(file.persist(path).map(drop)?)),
    };
    written.map_err(|error| cannot_write(path, &error))
}

/// A descriptor of our own is copied. Opening it again would lose its position in a file, and
/// fails for a socket.
fn open_special(path: &Path) -> io::Result<File> {
    let own = descriptor_behind(path).filter(|link| {
        Path::new("/proc/self").canonicalize().is_ok_and(|us| link.starts_with(us))
            && link.is_symlink()
    });
    match own.and_then(|link| link.file_name()?.to_str()?.parse().ok()) {
        // SAFETY: its link shows that it is open, and it is borrowed only to be copied.
        Some(number) => Ok(unsafe { BorrowedFd::borrow_raw(number) }.try_clone_to_owned()?.into()),
        None => File::options().append(true).open(path),
    }
}

/// Writes a file at `path`, and returns those that were in its way, under temporary names. Of
/// writers that meet there, on any hosts, each gets the file of the one before, so none is lost.
pub fn displace(path: &Path, bytes: &[u8]) -> Result<Vec<PathBuf>> {
    let write = || {
        let (mut file, mut displaced) = (successor_of(path, bytes)?, Vec::new());
        loop {
            file = match file.persist_noclobber(path) {
                Ok(_) => return Ok(displaced),
                Err(taken) if taken.error.kind() == io::ErrorKind::AlreadyExists => taken.file,
                Err(failure) => return Err(failure.error),
            };
            let aside = temporary_beside(path, &[])?.into_temp_path();
            match fs::rename(path, &aside) {
                Ok(()) => displaced.push(aside.keep()?),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
    };
    write().map_err(|error| cannot_write(path, &error))
}

/// Writes a file under the first of `name(0)`, `name(1)` and so on that is free. They are all in one
/// folder. Taking a name is atomic, so writers on several hosts each get their own.
pub fn write_new(bytes: &[u8], name: impl Fn(u32) -> PathBuf) -> Result<PathBuf> {
    let written = write_first_free(bytes, (0..u32::MAX).map(&name))?;
    written.ok_or_else(|| cannot_write(&name(0), &io::ErrorKind::AlreadyExists.into()))
}

/// Returns false, and writes nothing, if there is a file at `path`.
pub fn write_if_free(path: &Path, bytes: &[u8]) -> Result<bool> {
    Ok(write_first_free(bytes, [path.to_owned()].into_iter())?.is_some())
}

fn write_first_free(bytes: &[u8], paths: impl Iterator<Item = PathBuf>) -> Result<Option<PathBuf>> {
    let mut written = None;
    for path in paths.filter(|path| fs::symlink_metadata(path).is_err()) {
        let file = written.take().map_or_else(|| temporary_beside(&path, bytes), Ok);
        match file.map_err(|error| cannot_write(&path, &error))?.persist_noclobber(&path) {
            Ok(_) => return Ok(Some(path)),
            Err(taken) if taken.error.kind() == io::ErrorKind::AlreadyExists => {
                written = Some(taken.file)
            }
            Err(failure) => return Err(cannot_write(&path, &failure.error)),
        }
    }
    Ok(None)
}

fn cannot_write(path: &Path, error: &io::Error) -> anyhow::Error {
    anyhow!("cannot write {}: {}", path.display(), cause(error))
}

/// Its name is random, and is created exclusively. A PID would not do, as hosts share folders.
fn temporary_beside(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let mut file = tempfile::Builder::new()
        .prefix(".rgmon-")
        .make_in(folder_of(path), |path| File::options().write(true).create_new(true).open(path))?;
    file.as_file_mut().write_all(bytes)?;
    Ok(file)
}

/// A temporary file with the permissions of the one that it will replace.
fn successor_of(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let file = temporary_beside(path, bytes)?;
    if let Ok(old) = fs::symlink_metadata(path).map(|old| old.permissions())
        && !path.is_symlink()
    {
        file.as_file().set_permissions(Permissions::from_mode(old.mode() & 0o777))?;
    }
    Ok(file)
}

/// Maps a file that a profile names. Anything but a plain file is refused, since reading a pipe or
/// a device could block for ever.
pub fn map(path: &Path) -> io::Result<Mmap> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    // SAFETY: the mapping is only read. Linkers replace their output instead of rewriting it, so
    // the bytes do not change under us.
    unsafe { Mmap::map(&File::open(path)?) }
}

/// When the file was last changed, in nanoseconds since the Unix epoch.
pub fn modified_nanos(path: &Path) -> Option<u64> {
    let modified = fs::metadata(path).and_then(|metadata| metadata.modified()).ok()?;
    modified.duration_since(UNIX_EPOCH).ok()?.as_nanos().try_into().ok()
}

/// An I/O error's cause, without the number that Rust appends.
pub fn cause(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or_default().into()
}

/// Reads a file that the user named. It may be a pipe, but not an endless device.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let is_device = |kind: fs::FileType| kind.is_char_device() || kind.is_block_device();
    let read = match fs::metadata(path) {
        Ok(metadata) if is_device(metadata.file_type()) => Err(io::Error::other("it is a device")),
        _ => fs::read(path),
    };
    read.map_err(|error| anyhow!("{}: {}", path.display(), cause(&error)))
}

/// Raises our limit on open files as far as we may.
pub fn allow_many_descriptors() {
    let limit = getrlimit(Resource::Nofile);
    // If that fails, the old limit still serves most uses.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}
