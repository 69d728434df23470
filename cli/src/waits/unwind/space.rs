//! Where one process has its code, kept up to date across `dlopen`, `dlclose` and `exec`.

use std::hash::BuildHasher;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use rgmon_common::format::mark;

use super::walk::Walk;
use super::{Frame, ModuleId, Modules, StackCopy};
use crate::live::modules;
use crate::live::process::Process;
use crate::raw::Mapping;
use crate::waits::kernel::{self, Blocked, Task};

/// An incomplete stack may mean a new library, so the mappings are read again. For any one stack,
/// that is done at most this often.
const RETRY_AFTER_NANOS: u64 = 1_000_000_000;
/// How long a check that a module is still mapped stays valid. So one check serves all the threads
/// that are looked at in the same round.
const CHECK_HOLDS_NANOS: u64 = 400_000;
/// `retried` and `intact` are emptied when they reach this size.
const MOST_REMEMBERED: usize = 1 << 16;

/// Executable pages that come from a file.
pub struct Region {
    pub addresses: Range<u64>,
    pub module: ModuleId,
    /// What to subtract from an address here to get the link-time one.
    pub bias: u64,
    /// When the module was last found to be still there.
    checked: u64,
}

pub struct AddressSpace {
    pid: i32,
    /// Sorted by address.
    regions: Vec<Region>,
    executable: Option<ModuleId>,
    /// By hash: when each incomplete stack last had the mappings read again.
    retried: HashMap<u64, u64>,
    /// The hashes of stacks that have come from an intact copy.
    intact: HashSet<u64>,
}

impl AddressSpace {
    /// The mappings are read when the first stack needs them.
    pub fn new(pid: i32) -> Self {
        Self {
            pid,
            regions: Vec::new(),
            executable: None,
            retried: HashMap::default(),
            intact: HashSet::default(),
        }
    }

    pub fn executable(&self) -> Option<ModuleId> {
        self.executable
    }

    /// The frames of a blocked thread, innermost first.
    pub fn unwind(
        &mut self,
        blocked: &Blocked,
        stack: &mut StackCopy,
        modules: &mut Modules,
    ) -> Vec<Frame> {
        let frames = Walk::new(&self.regions, modules, stack).frames(blocked);
        let is_incomplete = frames.last() == Some(&Frame::Mark(mark::TRUNCATED));
        if is_incomplete && self.may_retry(&frames) || self.is_stale(stack.task, &frames, modules) {
            self.read_mappings(stack.task, modules);
            return Walk::new(&self.regions, modules, stack).frames(blocked);
        }
        frames
    }

    /// Whether `frames` can be believed: they come from an intact copy, now or earlier. A copy is
    /// *intact* if the thread did not run while it was taken.
    pub fn can_believe(&mut self, frames: &[Frame], is_intact: bool) -> bool {
        if self.intact.len() >= MOST_REMEMBERED {
            self.intact.clear();
        }
        let hash = FixedState::default().hash_one(frames);
        self.intact.extend(is_intact.then_some(hash));
        self.intact.contains(&hash)
    }

    fn may_retry(&mut self, frames: &[Frame]) -> bool {
        if self.retried.len() >= MOST_REMEMBERED {
            self.retried.clear();
        }
        let now = kernel::now();
        let last = self.retried.entry(FixedState::default().hash_one(frames)).or_insert(0);
        let is_due = now - *last >= RETRY_AFTER_NANOS;
        *last = if is_due { now } else { *last };
        is_due
    }

    /// Whether a module of these frames has since been replaced by another at the same address.
    fn is_stale(&mut self, task: Task, frames: &[Frame], modules: &Modules) -> bool {
        let now = kernel::now();
        let is_due = |region: &&mut Region| {
            let is_in_it =
                |frame: &Frame| matches!(frame, Frame::InModule(id, _) if *id == region.module);
            now - region.checked > CHECK_HOLDS_NANOS && frames.iter().any(is_in_it)
        };
        self.regions.iter_mut().filter(is_due).any(|region| {
            region.checked = now;
            !region.is_in_memory(task, modules)
        })
    }

    fn read_mappings(&mut self, task: Task, modules: &mut Modules) {
        let Ok(process) = Process::open(self.pid) else { return };
        let Ok(Some(mapped)) = modules::list(&process) else { return };
        let executable = std::fs::metadata(process.task_path("exe")).map(|file| file.ino()).ok();
        self.regions.clear();
        for code in mapped {
            let Some(module) = code.open(&process).and_then(|file| modules.add(file, &code.path))
            else {
                continue;
            };
            let (start, limit) = code.addresses;
            let mapping = Mapping { start, limit, offset: code.offset, ..Mapping::default() };
            let bias = modules.all()[module].elf.load_bias(&mapping);
            let region = Region { addresses: start..limit, module, bias, checked: kernel::now() };
            // The file at a module's path need not be the one that was loaded.
            if region.is_in_memory(task, modules) {
                self.regions.push(region);
                if executable == Some(code.inode) {
                    self.executable = Some(module);
                }
            }
        }
    }
}

impl Region {
    /// Whether the process has this module's bytes at this address, judged by the module's
    /// fingerprint.
    fn is_in_memory(&self, task: Task, modules: &Modules) -> bool {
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
