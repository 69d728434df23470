//! Finds separate debug files, in the places where gdb looks.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::Object;

use super::elf::{Elf, hex};
use crate::files;

const SYSTEM_FOLDER: &str = "/usr/lib/debug";

pub struct Search {
    folders: Vec<PathBuf>,
    root: Option<PathBuf>,
}

fn inside(folder: &Path, path: &Path) -> PathBuf {
    folder.join(path.strip_prefix("/").unwrap_or(path))
}

impl Search {
    /// `root` is the folder that is `/` to the profiled process.
    pub fn new(own_folders: &[PathBuf], root: Option<PathBuf>) -> Self {
        let mut folders = own_folders.to_vec();
        folders.extend(root.iter().map(|root| inside(root, Path::new(SYSTEM_FOLDER))));
        folders.push(SYSTEM_FOLDER.into());
        Self { folders, root }
    }

    pub fn by_build_id(&self, build_id: &str) -> Option<Elf> {
        let is_hex = build_id.bytes().all(|byte| byte.is_ascii_hexdigit());
        let (head, tail) = build_id.split_at_checked(2).filter(|_| is_hex)?;
        let in_folders =
            self.folders.iter().map(|folder| folder.join(format!(".build-id/{head}/{tail}.debug")));
        let downloaded = env::home_dir()
            .map(|home| home.join(format!(".cache/debuginfod_client/{build_id}/debuginfo")));
        (in_folders.chain(downloaded))
            .filter_map(|path| Elf::open(&path).ok())
            .find(|file| file.build_id == build_id)
    }

    /// The debug file of `module`, which the process knew as `path`.
    pub fn for_module(&self, module: &Elf, path: &Path) -> Option<Elf> {
        self.by_build_id(&module.build_id).or_else(|| self.by_debug_link(module, path))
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
    pub fn supplement(&self, file: &Elf) -> Option<PathBuf> {
        let (name, build_id) = file.parsed().gnu_debugaltlink().ok()??;
        let build_id = hex(build_id);
        let real_path = file.path.canonicalize().ok()?;
        let named = Elf::open(&files::folder_of(&real_path).join(OsStr::from_bytes(name))).ok();
        let named = named.filter(|named| named.build_id == build_id);
        Some(named.or_else(|| self.by_build_id(&build_id))?.path)
    }
}
