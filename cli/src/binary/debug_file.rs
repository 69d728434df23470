//! Finds separate debug files: where gdb looks, in debuginfod's cache, and on its servers.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use gimli::Reader;
use indexmap::IndexSet;
use object::{Object, ObjectSection};

use super::dwarf::SplitPlaces;
use super::elf::{Elf, hex};
use crate::debuginfod::{Artifact, Debuginfod};
use crate::files;

const SYSTEM_FOLDER: &str = "/usr/lib/debug";

pub struct Search<'a> {
    folders: Vec<PathBuf>,
    root: Option<PathBuf>,
    debuginfod: &'a Debuginfod,
}

fn inside(folder: &Path, path: &Path) -> PathBuf {
    folder.join(path.strip_prefix("/").unwrap_or(path))
}

impl<'a> Search<'a> {
    /// `root` is the folder that is `/` to the profiled process.
    pub fn new(own_folders: &[PathBuf], root: Option<PathBuf>, debuginfod: &'a Debuginfod) -> Self {
        let mut folders = own_folders.to_vec();
        folders.extend(root.iter().map(|root| inside(root, Path::new(SYSTEM_FOLDER))));
        folders.push(SYSTEM_FOLDER.into());
        Self { folders, root, debuginfod }
    }

    /// A file that can stand in for a module that is gone: its debug file, or a copy of it.
    pub fn stand_in(&self, build_id: &str, path: &Path) -> Option<Elf> {
        let copy = Artifact::Executable;
        (self.in_cache(build_id, copy).or_else(|| self.by_build_id(build_id)))
            .or_else(|| self.download(build_id, Artifact::DebugInfo, path))
            .or_else(|| self.download(build_id, copy, path))
    }

    /// The debug file of `module`, which the process knew as `path`.
    pub fn for_module(&self, module: &Elf, path: &Path) -> Option<Elf> {
        (self.by_build_id(&module.build_id).or_else(|| self.by_debug_link(module, path)))
            .or_else(|| self.download(&module.build_id, Artifact::DebugInfo, path))
    }

    fn by_build_id(&self, build_id: &str) -> Option<Elf> {
        let is_hex = build_id.bytes().all(|byte| byte.is_ascii_hexdigit());
        let (head, tail) = build_id.split_at_checked(2).filter(|_| is_hex)?;
        let paths = self.folders.iter().map(|it| it.join(format!(".build-id/{head}/{tail}.debug")));
        first_with_id(paths, build_id).or_else(|| self.in_cache(build_id, Artifact::DebugInfo))
    }

    fn in_cache(&self, build_id: &str, artifact: Artifact) -> Option<Elf> {
        first_with_id(self.debuginfod.cached(build_id, artifact), build_id)
    }

    fn download(&self, build_id: &str, artifact: Artifact, module: &Path) -> Option<Elf> {
        let check = |path: &Path| {
            ensure!(has_id(&Elf::open(path)?, build_id), "it has another build id");
            Ok(())
        };
        let name = module.file_name().unwrap_or_default().to_string_lossy();
        Elf::open(&self.debuginfod.download(build_id, artifact, &name, &check)?).ok()
    }

    fn by_debug_link(&self, module: &Elf, path: &Path) -> Option<Elf> {
        let (name, checksum) = module.parsed().gnu_debuglink().ok()??;
        let real_path = module.path.canonicalize().ok()?;
        let mut homes = vec![files::folder_of(path).into(), files::folder_of(&real_path).into()];
        homes.extend(self.root.iter().map(|root| inside(root, files::folder_of(path))));
        let beside = homes.iter().flat_map(|home: &PathBuf| [home.clone(), home.join(".debug")]);
        let central = (self.folders.iter())
            .flat_map(|folder| [folder.clone(), inside(folder, files::folder_of(path))]);
        let belongs = |file: &Elf| {
            if !module.build_id.is_empty() {
                return file.build_id == module.build_id && file.has_symbol_table();
            }
            let mut sum = flate2::Crc::new();
            sum.update(file.bytes());
            sum.sum() == checksum
        };
        (beside.chain(central))
            .filter_map(|folder| Elf::open(&folder.join(OsStr::from_bytes(name))).ok())
            .find(belongs)
    }

    /// The file into which `dwz` moved what several debug files share.
    pub fn supplement(&self, file: &Elf) -> Option<Elf> {
        let (name, id) = supplement_link(file)?;
        let beside = files::folder_of(&file.path.canonicalize().ok()?).join(name);
        // A package that was unpacked elsewhere still names the place where it would be installed.
        let tails = [name.strip_prefix(SYSTEM_FOLDER).ok(), name.file_name().map(Path::new)];
        let moved = (self.folders.iter())
            .flat_map(|folder| tails.into_iter().flatten().map(|tail| folder.join(tail)));
        (first_with_id([beside].into_iter().chain(moved), &id).or_else(|| self.by_build_id(&id)))
            .or_else(|| self.download(&id, Artifact::DebugInfo, name))
    }

    /// Where split DWARF may be, for a module that goes by these `paths`: its own, and its debug
    /// file's. gdb looks in the working folder, beside the module and in the debug folders. The
    /// folders above the module are added, since a relative build folder is often one of those.
    pub fn split_places(&self, paths: [&Path; 3]) -> SplitPlaces {
        let real_paths = paths.iter().filter_map(|path| path.canonicalize().ok());
        let paths: IndexSet<PathBuf> = real_paths.chain(paths.map(Path::to_owned)).collect();
        let above = paths.iter().flat_map(|path| path.ancestors().skip(1).map(Path::to_owned));
        let others = self.folders.iter().chain(&self.root).cloned();
        let folders: IndexSet<PathBuf> =
            [".".into()].into_iter().chain(above).chain(others).collect();

        let mut packages = IndexSet::new();
        for beside in paths.iter().map(|path| path.with_added_extension("dwp")) {
            let name = beside.file_name().unwrap_or_default();
            packages.extend(self.folders.iter().map(|folder| folder.join(name)));
            packages.insert(beside);
        }
        SplitPlaces { packages: Vec::from_iter(packages), folders: Vec::from_iter(folders) }
    }
}

/// The path and id of the supplement that `file` needs, if it needs one.
pub fn supplement_link(file: &Elf) -> Option<(&Path, String)> {
    let link = file.parsed().gnu_debugaltlink().ok().flatten();
    let (name, id) = link.or_else(|| debug_sup(file).filter(|(name, _)| !name.is_empty()))?;
    Some((Path::new(OsStr::from_bytes(name)), hex(id)))
}

fn first_with_id(paths: impl IntoIterator<Item = PathBuf>, id: &str) -> Option<Elf> {
    paths.into_iter().filter_map(|path| Elf::open(&path).ok()).find(|file| has_id(file, id))
}

/// A supplement of DWARF 5 has a checksum in place of a build id.
fn has_id(file: &Elf, id: &str) -> bool {
    file.build_id == id
        || debug_sup(file).is_some_and(|(name, sum)| name.is_empty() && hex(sum) == id)
}

/// The name and checksum of the supplement, from DWARF 5's section `.debug_sup`. In the supplement
/// itself the name is empty.
fn debug_sup(file: &Elf) -> Option<(&[u8], &[u8])> {
    let section = file.parsed().section_by_name(".debug_sup")?.data().ok()?;
    let mut fields = gimli::EndianSlice::new(section, gimli::LittleEndian);
    let (_version, _is_supplement) = (fields.read_u16().ok()?, fields.read_u8().ok()?);
    let name = fields.read_null_terminated_slice().ok()?;
    let length = fields.read_uleb128().ok()?.try_into().ok()?;
    Some((name.slice(), fields.split(length).ok()?.slice()))
}
