//! The files whose code a process has mapped, and the ways to reach them from outside.

use std::cell::LazyCell;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use procfs::process::{MMPermissions, MMapPath, MemoryMap};

use super::process::Process;
use super::refusal::Refusal;
use crate::binary::Locator;
use crate::raw::Mapping;

pub struct Module {
    /// As the kernel shows it, which may be a name that now leads elsewhere or nowhere.
    pub path: PathBuf,
    pub addresses: (u64, u64),
    /// The file offset of the first address.
    pub offset: u64,
    pub inode: u64,
    deleted: bool,
}

/// `None` if we may not read the maps.
pub fn list(process: &Process) -> Result<Option<Vec<Module>>, Refusal> {
    let Some(maps) = process.maps()? else { return Ok(None) };
    let code = maps.iter().filter(|map| map.perms.contains(MMPermissions::EXECUTE));
    Ok(Some(code.filter_map(Module::of).collect()))
}

/// The path that a file had, if the kernel shows it as deleted.
pub fn former_path(path: &Path) -> Option<&Path> {
    path.to_str()?.strip_suffix(" (deleted)").map(Path::new)
}

/// Where a file that the process knows by `path` may be: in its root, or in ours.
fn places_by_name(process: &Process, path: &Path) -> Vec<PathBuf> {
    let in_its_root = path.strip_prefix("/").map(|path| process.task_path("root").join(path));
    in_its_root.into_iter().chain([path.into()]).collect()
}

impl Module {
    /// `None` if no file is mapped there.
    pub fn of(map: &MemoryMap) -> Option<Self> {
        let MMapPath::Path(path) = &map.pathname else { return None };
        let former = former_path(path);
        let (deleted, path) = (former.is_some(), former.unwrap_or(path).into());
        Some(Self { path, addresses: map.address, offset: map.offset, inode: map.inode, deleted })
    }

    /// Links that lead to the mapped file itself, whatever became of its name. Only root may follow
    /// the first.
    fn links(&self, process: &Process) -> Vec<PathBuf> {
        let (start, end) = self.addresses;
        let mut links = vec![process.proc_path(format!("map_files/{start:x}-{end:x}"))];
        let executable = process.task_path("exe");
        if executable.metadata().is_ok_and(|file| file.ino() == self.inode) {
            links.push(executable);
        }
        links
    }

    pub fn open(&self, process: &Process) -> Option<File> {
        let mut places = self.links(process);
        if !self.deleted {
            places.extend(places_by_name(process, &self.path));
        }
        // Opening a mapped device could disturb it.
        places.retain(|place| place.is_file());
        places.iter().find_map(|place| process.open_entry(place).ok())
    }
}

/// Finds the files of one process for the symbolizer, which checks each against the build id.
pub struct FilesOf<'a> {
    process: &'a Process,
    mappings: Vec<Mapping>,
    modules: LazyCell<Vec<Module>, Box<dyn FnOnce() -> Vec<Module> + 'a>>,
}

impl<'a> FilesOf<'a> {
    pub fn new(process: &'a Process, mappings: &[Mapping]) -> Self {
        let read = move || list(process).ok().flatten().unwrap_or_default();
        Self { process, mappings: mappings.to_vec(), modules: LazyCell::new(Box::new(read)) }
    }

    /// The file that the process now has at `mapping`'s addresses. `None` if the profile has
    /// several modules there and no build id tells them apart.
    fn mapped_at(&self, mapping: &Mapping) -> Option<&Module> {
        let overlaps = |(start, end)| start < mapping.limit && mapping.start < end;
        let sharers = self.mappings.iter().filter(|other| overlaps((other.start, other.limit)));
        let certain = !mapping.build_id.is_empty() || sharers.count() == 1;
        self.modules.iter().find(|module| certain && overlaps(module.addresses))
    }
}

impl Locator for FilesOf<'_> {
    fn module(&self, mapping: &Mapping) -> Vec<PathBuf> {
        let module = self.mapped_at(mapping);
        let mut places = module.map(|it| it.links(self.process)).unwrap_or_default();
        // Without a build id, the new file at a replaced one's path would give wrong names.
        if !(mapping.build_id.is_empty() && module.is_some_and(|it| it.deleted)) {
            places.extend(places_by_name(self.process, &mapping.path));
            // The kernel's path is right for us where the process has since called `chroot`.
            places.extend(module.map(|it| it.path.clone()).filter(|path| *path != mapping.path));
        }
        // The process chose these paths, and opening a FIFO would never return.
        places.retain(|place| place.is_file() || *place == mapping.path && !place.exists());
        places
    }

    fn root(&self) -> Option<PathBuf> {
        Some(self.process.task_path("root"))
    }
}
