//! Where one process has its code, kept up to date across `dlopen`, `dlclose` and `exec`.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use rgmon_common::format::mark;

use super::Frame;
use super::layout::{Layout, Region};
use super::module::{ModuleId, Modules};
use super::process::Watched;
use super::stack::StackCopy;
use super::walk::Walk;
use crate::live::process::Process;
use crate::waits::kernel::{self, Blocked, Task};

/// Unknown code or an incomplete stack may mean a new library, so the mappings are read again. For
/// any one stack, that is done at most this often.
const RETRY_AFTER_NANOS: u64 = 1_000_000_000;
/// How long a check that a module is still mapped stays valid. So one check serves all the threads
/// that are looked at in the same round.
const CHECK_HOLDS_NANOS: u64 = 400_000;
/// `retried` and `intact` are emptied when they reach this size.
const MOST_REMEMBERED: usize = 1 << 16;

pub struct AddressSpace {
    pid: i32,
    layout: Layout,
    /// By hash: when each incomplete stack last had the mappings read again.
    retried: HashMap<u64, u64>,
    /// The hashes of stacks that have come from an intact copy.
    intact: HashSet<u64>,
}

impl AddressSpace {
    /// The mappings are read when the first stack needs them.
    pub fn new(pid: i32) -> Self {
        let (layout, retried, intact) = Default::default();
        Self { pid, layout, retried, intact }
    }

    /// A child starts with its parent's mappings, which spares a short one the reading of its own.
    /// They are checked before use, as it may have gone on to another program.
    pub fn for_child(&self, pid: i32) -> Self {
        let mut layout = self.layout.clone();
        layout.regions.iter_mut().for_each(|region| region.checked = 0);
        Self { layout, ..Self::new(pid) }
    }

    pub fn executable(&self) -> Option<ModuleId> {
        self.layout.executable
    }

    /// The frames of a blocked thread, innermost first.
    pub fn unwind(
        &mut self,
        blocked: &Blocked,
        stack: &mut StackCopy,
        modules: &mut Modules,
    ) -> Vec<Frame> {
        let frames = Walk::new(Watched { layout: &self.layout, modules, stack }).frames(blocked);
        let is_incomplete = frames.last() == Some(&Frame::Mark(mark::TRUNCATED));
        let first_unknown = frames.iter().position(|frame| matches!(frame, Frame::Generated(_)));
        let may_be_outdated = match first_unknown {
            Some(index) => self.may_retry(&frames[..=index]),
            None => is_incomplete && self.may_retry(&frames),
        };
        if (may_be_outdated || self.is_stale(stack.task, &frames, modules))
            && let Ok(process) = Process::open(self.pid)
            && let Some(layout) = Layout::read(&process, stack.task, modules)
        {
            self.layout = layout;
            return Walk::new(Watched { layout: &self.layout, modules, stack }).frames(blocked);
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
        self.layout.regions.iter_mut().filter(is_due).any(|region| {
            region.checked = now;
            !region.is_in_memory(task, modules)
        })
    }
}
