//! The programs and libraries that a run's processes have sent, which give names even if their paths
//! lead nowhere by the end, or never did outside the process.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use rustix::fs::{MemfdFlags, memfd_create};

use crate::binary::Locator;
use crate::binary::elf::Elf;
use crate::raw::Mapping;

/// What is installed here outlasts a run.
const SYSTEM_FOLDERS: [&str; 5] = ["/usr", "/lib", "/lib64", "/bin", "/sbin"];
/// Files are copied, since an open one can be overwritten, and keeps its file system from being
/// unmounted. Beyond this much, they are held open all the same.
const MOST_BYTES_COPIED: u64 = 256 << 20;

/// A file's device, inode and time of change.
type Version = (u64, u64, i64, i64);

#[derive(Default)]
pub struct ModuleFiles {
    seen: HashSet<Version>,
    kept: Vec<Kept>,
    bytes_copied: u64,
}

struct Kept {
    /// As the process knew it.
    path: PathBuf,
    build_id: String,
    version: Version,
    contents: File,
}

fn version_of(file: &Metadata) -> Version {
    (file.dev(), file.ino(), file.mtime(), file.mtime_nsec())
}

fn is_at(path: &Path, version: Version) -> bool {
    fs::metadata(path).is_ok_and(|file| version_of(&file) == version)
}

fn link_to(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

impl ModuleFiles {
    /// `handle` was opened with `O_PATH`. If it cannot be read, the module is sought by its path.
    pub fn add(&mut self, handle: &File) -> Option<()> {
        let metadata = handle.metadata().ok().filter(Metadata::is_file)?;
        let version = Some(version_of(&metadata)).filter(|version| self.seen.insert(*version))?;
        let path = link_to(handle).read_link().ok()?;
        let path = path
            .to_str()
            .and_then(|it| it.strip_suffix(" (deleted)"))
            .map_or(path.clone(), PathBuf::from);
        if SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder)) && is_at(&path, version) {
            return None;
        }
        let mut contents = File::open(link_to(handle)).ok()?;
        if self.bytes_copied + metadata.len() <= MOST_BYTES_COPIED
            && let Ok(copy) = copy_of(&mut contents, &metadata)
        {
            self.bytes_copied += metadata.len();
            contents = copy;
        }
        let build_id = Elf::open(&link_to(&contents)).ok()?.build_id;
        self.kept.push(Kept { path, build_id, version, contents });
        Some(())
    }

    /// The file of a mapping, if it can be had.
    pub fn open(&self, mapping: &Mapping) -> Option<Elf> {
        let mut files = self.module(mapping).into_iter().filter_map(|path| Elf::open(&path).ok());
        files.find(|file| file.build_id == mapping.build_id)
    }
}

/// It keeps the time of change, by which a file with no build id is judged.
fn copy_of(file: &mut File, metadata: &Metadata) -> io::Result<File> {
    let mut copy = File::from(memfd_create("module", MemfdFlags::CLOEXEC)?);
    io::copy(file, &mut copy)?;
    copy.set_modified(metadata.modified()?)?;
    Ok(copy)
}

impl Locator for ModuleFiles {
    fn module(&self, mapping: &Mapping) -> Vec<PathBuf> {
        let is_match = |kept: &&Kept| {
            kept.build_id == mapping.build_id
                && (!kept.build_id.is_empty() || kept.path == mapping.path)
        };
        // The file itself is better than its copy, as a debug file may lie beside it.
        let sent =
            self.kept.iter().rfind(is_match).filter(|kept| !is_at(&mapping.path, kept.version));
        sent.map(|kept| link_to(&kept.contents)).into_iter().chain([mapping.path.clone()]).collect()
    }
}
