//! One *look* at one thread: reads from `/proc` whether it is blocked and, if the wait is new,
//! copies and unwinds its stack. The thread's `Ledger` turns the looks into time.

use std::io;
use std::sync::Arc;

use procfs::process::Stat;

use super::births::Birth;
use super::clocks::{ClockReader, Clocks};
use super::descriptors::Descriptors;
use super::kernel::{self, Blocked, ProcFile, Task};
use super::ledger::{Ledger, Totals};
use super::reason::{self, Holder, Neighbours, Reason};
use super::unwind::{AddressSpace, Frame, Modules, StackCopy};

/// A thread that has not run for this long is *quiet*, and is looked at less often.
const QUIET_AFTER_NANOS: u64 = 250_000_000;
/// How much of a stack is copied at first. Later copies take what the thread has needed so far.
const FIRST_COPY_BYTES: usize = 2048;

/// A place where threads wait.
#[derive(PartialEq, Eq, Hash)]
pub struct Site {
    /// Innermost first.
    pub frames: Vec<Frame>,
    pub reason: Reason,
    /// See [`reason::is_wrapped`].
    pub is_wrapped: bool,
}

/// What a look at a thread needs to know of its process.
pub struct Surroundings<'a> {
    pub space: &'a mut AddressSpace,
    pub modules: &'a mut Modules,
    pub descriptors: &'a mut Descriptors,
    pub neighbours: &'a mut Neighbours,
}

/// The wait that a thread was last seen in.
struct Waiting {
    site: Arc<Site>,
    holder: Option<Holder>,
    /// The thread's clocks when the wait was first seen. While they stay the same, it has not run.
    clocks: Clocks,
    since: u64,
}

pub struct Thread {
    pub task: Task,
    pub name: String,
    /// How many looks have found it waiting, since this was last taken.
    pub samples: u64,
    /// When it was last known to exist, in a round that did not look at it.
    pub listed_at: u64,
    clocks: ClockReader,
    syscall: ProcFile,
    /// `None` until a look has succeeded.
    ledger: Option<Ledger<Arc<Site>>>,
    /// Known if it was born while we watched, until the first look has used that.
    birth: Option<Birth>,
    /// When a look last found it waiting for its first turn on a CPU, or 0.
    seen_unstarted: u64,
    /// Its user and system time in ticks: when these were last taken, and when last read.
    ticks: [[u64; 2]; 2],
    /// How often it had blocked when the ledger began.
    earlier_blocks: u64,
    /// Where the program's stack starts, which an `exec` changes. It is read only for the main thread
    /// of a process that has had other threads.
    stack_start: Option<u64>,
    waiting: Option<Waiting>,
    copy_bytes: usize,
    /// How many looks have found it running, or in a new wait.
    changes: u64,
}

impl Thread {
    pub fn new(task: Task, birth: Option<Birth>) -> Self {
        Self {
            task,
            name: String::new(),
            samples: 0,
            listed_at: 0,
            clocks: ClockReader::new(task),
            syscall: ProcFile::new(task.path("syscall")),
            ledger: None,
            birth,
            seen_unstarted: 0,
            ticks: [[0; 2]; 2],
            earlier_blocks: 0,
            stack_start: None,
            waiting: None,
            copy_bytes: FIRST_COPY_BYTES,
            changes: 0,
        }
    }

    pub fn is_quiet(&self, now: u64) -> bool {
        self.waiting.as_ref().is_some_and(|wait| now > wait.since + QUIET_AFTER_NANOS)
    }

    /// Whether a look has succeeded, and the thread has not ended since.
    pub fn is_watched(&self) -> bool {
        self.ledger.is_some()
    }

    /// Tells a main thread that its process has other threads. If one of those calls `exec`, it takes
    /// over the main thread's id.
    pub fn note_company(&mut self) {
        self.stack_start = self.stack_start.or_else(|| self.read_stack_start());
    }

    fn read_stack_start(&self) -> Option<u64> {
        self.task.read::<Stat>("stat").map(|stat| stat.startstack)
    }

    /// Whether these are the clocks of another thread, which has called `exec`. A thread's own can
    /// jump too, as they lag, so a jump is only the reason to check.
    fn was_replaced(&self, now: u64, clocks: Clocks) -> bool {
        self.stack_start.is_some()
            && self.ledger.as_ref().is_some_and(|ledger| ledger.is_jump(now, clocks))
            && self.read_stack_start() != self.stack_start
    }

    /// Fails if the thread has ended, or may not be watched.
    pub fn look(&mut self, around: &mut Surroundings) -> io::Result<()> {
        let (now, clocks) = (kernel::now(), self.clocks.read()?);
        if self.was_replaced(now, clocks) {
            return Err(io::Error::from_raw_os_error(libc::ESRCH));
        }
        let is_unchanged = self.waiting.as_ref().is_some_and(|wait| wait.clocks == clocks);
        if is_unchanged && self.is_quiet(now) {
            self.go_on_waiting(now, around);
            return Ok(());
        }
        match self.syscall.parse(kernel::parse_activity)? {
            // Its time on the run queue shows only once it has had a CPU.
            None if self.birth.is_some() && clocks == Clocks::AT_BIRTH => self.seen_unstarted = now,
            None => self.record(now, clocks, None),
            // Only a thread that has ended has no stack.
            Some(Blocked { stack_pointer: 0, .. }) => return Err(io::ErrorKind::NotFound.into()),
            Some(_) if is_unchanged => self.go_on_waiting(now, around),
            Some(blocked) => self.sample(&blocked, clocks, around)?,
        }
        Ok(())
    }

    fn go_on_waiting(&mut self, now: u64, around: &mut Surroundings) {
        let (Some(wait), Some(ledger)) = (&mut self.waiting, &mut self.ledger) else { return };
        // A lock can change hands while this thread sleeps on.
        if let Some(target) = wait.holder.and_then(|it| it.read(self.task, around.neighbours))
            && target != wait.site.reason.target
        {
            let reason = Reason { target, ..wait.site.reason };
            wait.site = Arc::new(Site { frames: wait.site.frames.clone(), reason, ..*wait.site });
        }
        ledger.still_waiting(now, &wait.site);
        self.samples += 1;
    }

    /// Takes the stack and the reason of a wait that is new since the last look.
    fn sample(
        &mut self,
        blocked: &Blocked,
        before: Clocks,
        around: &mut Surroundings,
    ) -> io::Result<()> {
        // The copy comes first, and the check right after it, as the wait may end at any moment.
        let mut stack = StackCopy::take(self.task, blocked.stack_pointer, self.copy_bytes)?;
        let (now, clocks) = (kernel::now(), self.clocks.read()?);
        let (reason, holder) =
            reason::of(self.task, blocked, around.descriptors, around.neighbours);
        let frames = around.space.unwind(blocked, &mut stack, around.modules);
        self.copy_bytes = self.copy_bytes.max(stack.bytes_needed());
        let is_intact = clocks.turns == before.turns
            && (!stack.was_extended() || self.clocks.read()? == clocks);

        // If the thread ran meanwhile, the copy may be torn. Dropping all such samples would be
        // unfair to short waits, so one is kept if an intact copy has given the same stack.
        let is_trusted = around.space.can_believe(&frames, is_intact);
        let is_wrapped = reason::is_wrapped(blocked);
        let site = is_trusted.then(|| Arc::new(Site { frames, reason, is_wrapped }));
        self.record(now, clocks, site.clone());
        self.waiting =
            site.filter(|_| is_intact).map(|site| Waiting { site, holder, clocks, since: now });
        Ok(())
    }

    fn record(&mut self, now: u64, clocks: Clocks, site: Option<Arc<Site>>) {
        self.samples += u64::from(site.is_some());
        self.waiting = None;
        match (&mut self.ledger, self.birth.take()) {
            (Some(ledger), _) => ledger.changed(now, clocks, site),
            (None, Some(birth)) => {
                // Its first stay on the run queue lasted from its birth until it was last seen there.
                let queued = clocks.queued_nanos.unwrap_or(u64::MAX);
                let earliest = birth.earliest.max(self.seen_unstarted.saturating_sub(queued));
                let birth = Birth { earliest, ..birth };
                self.ledger = Some(Ledger::since_birth(birth, now, clocks, site));
            }
            (None, None) => {
                self.ledger = Some(Ledger::new(now, clocks, site));
                self.earlier_blocks = self.task.switches().map_or(0, |(blocks, _)| blocks);
                self.read_details();
                self.take_system_share();
            }
        }
        // A thread mostly gets its name early on, so that is read again at ever longer intervals.
        self.changes += 1;
        if self.changes.is_power_of_two() {
            self.read_details();
        }
    }

    /// Reads its name, its user and system time, and how often it has blocked.
    pub fn read_details(&mut self) {
        if let Some(stat) = self.task.read::<Stat>("stat") {
            (self.name, self.ticks[1]) = (stat.comm, [stat.utime, stat.stime]);
        }
        if let Some((ledger, (blocks, _))) = self.ledger.as_mut().zip(self.task.switches()) {
            ledger.note_blocks(blocks.saturating_sub(self.earlier_blocks));
        }
    }

    /// The share of its CPU time since the last call that was in the kernel, as far as was read.
    pub fn take_system_share(&mut self) -> f64 {
        let [earlier, later] = self.ticks;
        self.ticks[0] = later;
        let [user, system] = [0, 1].map(|kind| later[kind].saturating_sub(earlier[kind]) as f64);
        system / (user + system).max(1.0)
    }

    /// The time that has not been taken yet.
    pub fn take(&mut self) -> Option<Totals<Arc<Site>>> {
        self.ledger.as_mut().map(Ledger::take)
    }

    /// The same, after a look has failed. A later look that succeeds starts afresh.
    pub fn close(&mut self) -> Option<Totals<Arc<Site>>> {
        self.stack_start = None;
        let mut ledger = self.ledger.take()?;
        if let Some(wait) = self.waiting.take().filter(|_| self.listed_at > ledger.last_look()) {
            ledger.still_waiting(self.listed_at, &wait.site);
        }
        Some(ledger.close(kernel::now()))
    }
}
