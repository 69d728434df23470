//! What a process knows of the processes around it.

use core::sync::atomic::{AtomicI32, AtomicU32, Ordering::Relaxed};

use once_cell::race::OnceRef;

use crate::arch::PAGE;
use crate::os::procfs::{self, Status};
use crate::os::{Path, Result, clock, file, memory};
use crate::store::{keep, keep_bytes, mix};
use crate::{settings, state};

/// One page that a process shares with all that are forked from it. A child may run as another
/// user, so the page holds only hints: no value in it can do more than shift a sample's
/// weight, choose which of the family's files a profile is in, or cause a warning.
pub struct Shared {
    /// Set to 1 by each child. It tells a parent of a fork that ran none of its handlers.
    pub has_children: AtomicU32,
    /// How many children have left files of their own.
    pairs_left: AtomicU32,
    /// The numbers below this, in the name of a rest, are other families'.
    pub rest_number: AtomicU32,
    /// For each kind of short process: the nanoseconds that they used, less those that their
    /// samples weigh.
    pub unsampled: [AtomicI32; 509],
    /// The first PIDs given to [`note_missing`], and then zeros.
    missing: [AtomicU32; 32],
}

/// Under `RGMON_MERGE`: the outermost process that was started with that variable, and all that
/// descend from it. So a script or a launcher that is given the variable makes one sum.
/// Otherwise: the family.
#[derive(Clone, Copy, Default)]
pub struct Job {
    pub id: u64,
    /// It had begun by this time, in nanoseconds since 1970.
    pub began: u64,
}

/// Ends the walk up the process tree, should `/proc` show a circle.
const MOST_ANCESTORS: usize = 64;

/// So many children leave files of their own, however briefly they lived.
const FREE_PAIRS: u32 = 100;
/// Later ones must have lived this long. That doubles each time that [`PAIRS_PER_DOUBLING`] have, so
/// a server with long requests does not fill the disk either.
const LONG_LIFE: u64 = clock::SECOND;
const PAIRS_PER_DOUBLING: u32 = 20;

static SHARED: OnceRef<Shared> = OnceRef::new();
static JOB: OnceRef<Job> = OnceRef::new();
static FOLDER: OnceRef<&[u8]> = OnceRef::new();
/// The process in which profiling started.
static FIRST: AtomicU32 = AtomicU32::new(0);
/// The process that made the first fork.
static FOUNDER: AtomicU32 = AtomicU32::new(0);

/// Call when profiling starts.
pub fn start() {
    FIRST.store(state::pid(), Relaxed);
    let _ = JOB.get_or_try_init(|| keep(find_job()).map(|kept| &*kept));
    const { assert!(size_of::<Shared>() <= PAGE) };
    if let Ok(page) = memory::map(0, PAGE, libc::MAP_SHARED) {
        // SAFETY: any bytes are valid atomics, and the page is never unmapped.
        let _ = SHARED.set(unsafe { &*(page as *const Shared) });
    }
}

pub fn shared() -> Option<&'static Shared> {
    SHARED.get()
}

/// Whether this process was forked from one that was being profiled.
pub fn is_child() -> bool {
    FIRST.load(Relaxed) != state::pid()
}

/// Whether this process, after a life of so many nanoseconds, gets files of its own. If so, they are
/// counted.
pub fn grants_own_files(life: u64) -> bool {
    let Some(shared) = shared().filter(|_| is_child()) else { return true };
    let is_granted = |pairs: u32| match pairs.checked_sub(FREE_PAIRS) {
        None => true,
        Some(extra) => life.unbounded_shr(extra / PAIRS_PER_DOUBLING) >= LONG_LIFE,
    };
    shared.pairs_left.fetch_update(Relaxed, Relaxed, |it| is_granted(it).then(|| it + 1)).is_ok()
}

/// Has the rest of the family say in their profiles that this process's is missing. It may have no
/// standard error on which to say so itself.
pub fn note_missing() {
    let claim = |slot: &AtomicU32| match slot.compare_exchange(0, state::pid(), Relaxed, Relaxed) {
        Ok(_) => true,
        Err(holder) => holder == state::pid(),
    };
    shared().into_iter().flat_map(|shared| &shared.missing).any(claim);
}

/// The other processes that have called [`note_missing`].
pub fn missing() -> impl Iterator<Item = u32> {
    let pids = shared().into_iter().flat_map(|shared| &shared.missing).map(|it| it.load(Relaxed));
    pids.take_while(|pid| *pid != 0).filter(|pid| *pid != state::pid())
}

/// Whether the runtime is at work in the parent process, to judge by the signals that it catches.
pub fn parent_is_profiled() -> bool {
    Status::of(state::parent())
        .is_ok_and(|parent| parent.catches(libc::SIGPROF) && parent.catches(libc::SIGSTKFLT))
}

pub fn job() -> Job {
    JOB.get().copied().unwrap_or_default()
}

/// `RGMON_MERGE=1 make test` runs linked programs one after another, and `make` has no runtime to
/// mark them with. Only their ancestors' environments tell them from those of an earlier run.
fn find_job() -> Job {
    let now = clock::read(libc::CLOCK_REALTIME).unwrap_or(0);
    let family = Job { id: mix(mix(now) ^ u64::from(state::pid())), began: now };
    if !settings::get().merge {
        return family;
    }
    let has_variable = |pid| {
        let value = procfs::variable(pid, b"RGMON_MERGE=");
        value.is_some_and(|value| settings::switch(value.bytes().trim_ascii()) == Some(true))
    };
    let line = lineage().take_while(|(pid, _)| *pid == state::pid() || has_variable(*pid));
    let Some((pid, outermost)) = line.last() else { return family };
    Job { id: job_id(pid, &outermost), began: outermost.started_by().unwrap_or(now).min(now) }
}

/// Whether the job with this id is that of an ancestor. A program that was started as another user
/// cannot read their environments, and so takes itself for a new job.
pub fn descends_from_job(id: u64) -> bool {
    lineage().any(|(pid, status)| job_id(pid, &status) == id)
}

/// This process, its parent and so on.
fn lineage() -> impl Iterator<Item = (u32, Status)> {
    let with_status = |pid| Some((pid, Status::of(pid).ok()?));
    let line =
        core::iter::successors(with_status(state::pid()), move |(_, it)| with_status(it.parent));
    line.take(MOST_ANCESTORS)
}

fn job_id(outermost: u32, status: &Status) -> u64 {
    let host = crc32fast::hash(settings::get().host);
    mix(mix(u64::from(host) << 32 | u64::from(outermost)) ^ status.start_ticks)
}

/// Under `RGMON_MERGE`, call before the first fork. It makes the current folder the family's, so
/// that workers that move elsewhere still add to one sum.
pub fn note_first_fork() {
    #[inline(never)]
    fn current_folder() -> Result<&'static &'static [u8]> {
        let mut path = Path::new();
        file::current_folder(&mut path)?;
        keep(keep_bytes(path.bytes())?).map(|kept| &*kept)
    }
    let _ = FOLDER.get_or_try_init(current_folder);
    FOUNDER.store(state::pid(), Relaxed);
}

pub fn is_founder() -> bool {
    FOUNDER.load(Relaxed) == state::pid()
}

/// `None` for `/`, where a daemon goes to be out of the way.
pub fn folder() -> Option<&'static [u8]> {
    FOLDER.get().copied().filter(|folder| *folder != b"/")
}
