//! Where a process has the code of each module.
//!
//! The kernel's list of mappings does not always say. A program may copy its code to huge pages,
//! which belong to no file, or to one that is no module. So a module is placed by any of its
//! segments that is still mapped, and the executable by its entry point.

use std::fs;
use std::ops::Range;
use std::path::Path;

use procfs::process::{MMPermissions, MemoryMap};

use super::module::{ModuleId, Modules};
use crate::live::modules::{self, Module as MappedFile};
use crate::live::process::Process;
use crate::waits::kernel::{self, Task};

/// The code of one module.
#[derive(Clone)]
pub struct Region {
    addresses: Range<u64>,
    pub module: ModuleId,
    /// What to subtract from an address here to get the link-time one.
    pub bias: u64,
    /// When the module was last found to be still there.
    pub checked: u64,
}

#[derive(Clone, Default)]
pub struct Layout {
    /// Sorted by address.
    pub regions: Vec<Region>,
    pub executable: Option<ModuleId>,
    pub entry_point: u64,
}

impl Layout {
    /// `None` if the process has ended, or we may not look.
    pub fn read(process: &Process, task: Task, modules: &mut Modules) -> Option<Self> {
        let maps = process.maps().ok()??.0;
        let mut layout = Self { entry_point: entry_point(task).unwrap_or(0), ..Self::default() };
        layout.executable = add_executable(process, modules);
        if let Some(module) = layout.executable {
            let bias = layout.entry_point.wrapping_sub(modules.all()[module].entry_point);
            let region = Region::new(module, bias, modules);
            layout.regions.extend(region.is_in_memory(task, modules).then_some(region));
        }

        // A loader maps each segment privately.
        let private = maps.iter().filter(|map| map.perms.contains(MMPermissions::PRIVATE));
        let files: Vec<MappedFile> = private.filter_map(MappedFile::of).collect();
        for code in maps.iter().filter(|map| map.perms.contains(MMPermissions::EXECUTE)) {
            if layout.regions.iter().any(|region| region.overlaps(code)) {
                continue;
            }
            // The code's own file, if it has one, and those on either side.
            let own_or_next = files.partition_point(|file| file.addresses.1 <= code.address.0);
            let nearest = [own_or_next, own_or_next.wrapping_sub(1), own_or_next + 1];
            let mut nearest = nearest.into_iter().filter_map(|index| files.get(index));
            layout.regions.extend(nearest.find_map(|file| {
                let module = modules.add(file.open(process)?, &file.path)?;
                let biases = modules.all()[module].biases(file.addresses.0, file.offset);
                let mut regions = biases.into_iter().map(|bias| Region::new(module, bias, modules));
                regions.find(|region| region.overlaps(code) && region.is_in_memory(task, modules))
            }));
        }
        layout.regions.sort_by_key(|region| region.addresses.start);
        Some(layout)
    }

    pub fn region_at(&self, address: u64) -> Option<&Region> {
        let index = self.regions.partition_point(|region| region.addresses.end <= address);
        self.regions.get(index).filter(|region| region.addresses.contains(&address))
    }
}

fn add_executable(process: &Process, modules: &mut Modules) -> Option<ModuleId> {
    let link = fs::read_link(process.task_path("exe")).ok()?;
    let path: &Path = modules::former_path(&link).unwrap_or(&link);
    modules.add(process.executable().ok()?, path)
}

fn entry_point(task: Task) -> Option<u64> {
    let vector = fs::read(task.path("auxv")).ok()?;
    let words: Vec<u64> = vector.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect();
    words.as_chunks().0.iter().find_map(|&[key, value]| (key == libc::AT_ENTRY).then_some(value))
}

impl Region {
    fn new(module: ModuleId, bias: u64, modules: &Modules) -> Self {
        let linked = &modules.all()[module].mapping;
        let addresses = linked.start.wrapping_add(bias)..linked.limit.wrapping_add(bias);
        Self { addresses, module, bias, checked: kernel::now() }
    }

    fn overlaps(&self, map: &MemoryMap) -> bool {
        let (start, end) = map.address;
        start < self.addresses.end && self.addresses.start < end
    }

    /// Whether the process has this module's bytes at this address, judged by the module's
    /// fingerprint. The file at a module's path need not be the one that was loaded.
    pub fn is_in_memory(&self, task: Task, modules: &Modules) -> bool {
        let Some((address, expected)) = modules.all()[self.module].fingerprint() else {
            return true;
        };
        let mut found = vec![0; expected.len()];
        match task.read_memory(address.wrapping_add(self.bias), &mut found) {
            Ok(_) => found == expected,
            // Any other error means that the thread has ended, which says nothing of the module.
            Err(error) => error.raw_os_error() != Some(libc::EFAULT),
        }
    }
}
