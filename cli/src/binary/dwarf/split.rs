//! Finds the parts of a module's debug information that `-gsplit-dwarf` left outside it: a `.dwo`
//! file for each source file, or one `.dwp` package of them all.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::{LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{Dwarf, DwarfPackage};

use super::load::{self, Slice};

/// Where to look.
pub struct SplitPlaces {
    pub packages: Vec<PathBuf>,
    /// A `.dwo` file's recorded path, and each tail of that, is tried in these.
    pub folders: Vec<PathBuf>,
}

pub struct SplitFiles {
    packages: Vec<DwarfPackage<Slice>>,
    folders: Vec<PathBuf>,
    /// The recorded paths of those that were needed and not found.
    pub missing: RefCell<Vec<PathBuf>>,
}

impl SplitFiles {
    pub fn new(places: SplitPlaces) -> Self {
        let packages = places.packages.iter().filter_map(|path| load::package(path)).collect();
        Self { packages, folders: places.folders, missing: RefCell::default() }
    }

    /// Completes a lookup, by giving it the units that it asks for.
    pub fn finish<L: LookupContinuation<Buf = Slice>>(
        &self,
        mut lookup: LookupResult<L>,
    ) -> L::Output {
        loop {
            lookup = match lookup {
                LookupResult::Output(output) => return output,
                LookupResult::Load { load, continuation } => {
                    continuation.resume(self.find(&load).map(Arc::new))
                }
            }
        }
    }

    /// A unit is known by its id, so a wrong or recompiled file is passed over.
    fn find(&self, wanted: &SplitDwarfLoad<Slice>) -> Option<Dwarf<Slice>> {
        let mut packages = self.packages.iter();
        let packaged = packages.find_map(|it| it.find_cu(wanted.dwo_id, &wanted.parent).ok()?);
        if packaged.is_some() {
            return packaged;
        }
        let parts = wanted.comp_dir.into_iter().chain([wanted.path?]);
        let recorded: PathBuf = parts.map(|part| OsStr::from_bytes(part.slice())).collect();
        let found = self.candidates(&recorded).find_map(|path| load::split_unit(&path, wanted));
        if found.is_none() {
            self.missing.borrow_mut().push(recorded);
        }
        found
    }

    fn candidates(&self, recorded: &Path) -> impl Iterator<Item = PathBuf> {
        let parts: Vec<_> = recorded.strip_prefix("/").unwrap_or(recorded).iter().collect();
        let tails = (0..parts.len()).map(move |skip| parts[skip..].iter().collect::<PathBuf>());
        let moved = tails.flat_map(|tail| self.folders.iter().map(move |it| it.join(&tail)));
        [recorded.to_owned()].into_iter().chain(moved)
    }
}
