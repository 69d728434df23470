//! What a process knows of the processes around it.

use core::sync::atomic::{AtomicI32, AtomicU32, Ordering::Relaxed};

use once_cell::race::OnceRef;

use crate::arch::PAGE;
use crate::os::procfs::{self, Status};
use crate::os::{Path, Result, clock, file, memory};
use crate::store::{keep, keep_bytes, mix};
use crate::{settings, state};

/// One page that a process shares with all that are forked from it. A child may run as another
/// user, so the page holds only hints: no value in it can do more than shift a sample's weight.
pub struct Shared {
    /// Set to 1 by each child. It tells a parent of a fork that ran none of its handlers.
    pub has_children: AtomicU32,
    /// For each kind of short process: the nanoseconds that they used, less those that their
    /// samples weigh.
    pub unsampled: [AtomicI32; 509],
}

/// Under `RGMON_MERGE`: the outermost process that was started with that variable, and all that
/// descend from it. So a script or a launcher that is given the variable makes one sum.
#[derive(Clone, Copy, Default)]
pub struct Job {
    pub id: u64,
    /// It had begun by this time, in nanoseconds since 1970.
    pub began: u64,
}

/// Ends the walk up the process tree, should `/proc` show a circle.
const MOST_ANCESTORS: usize = 64;

static SHARED: OnceRef<Shared> = OnceRef::new();
static JOB: OnceRef<Job> = OnceRef::new();
static FOLDER: OnceRef<&[u8]> = OnceRef::new();
/// The process that made the first fork.
static FOUNDER: AtomicU32 = AtomicU32::new(0);

/// Call when profiling starts.
pub fn start() {
    if settings::get().merge {
        let _ = JOB.get_or_try_init(|| keep(find_job()).map(|kept| &*kept));
    }
    const { assert!(size_of::<Shared>() <= PAGE) };
    if let Ok(page) = memory::map(0, PAGE, libc::MAP_SHARED) {
        // SAFETY: any bytes are valid atomics, and the page is never unmapped.
        let _ = SHARED.set(unsafe { &*(page as *const Shared) });
    }
}

pub fn shared() -> Option<&'static Shared> {
    SHARED.get()
}

/// Whether the runtime is at work in the parent process, to judge by the signals that it catches.
pub fn parent_is_profiled() -> bool {
    Status::of(state::parent())
        .is_ok_and(|parent| parent.catches(libc::SIGPROF) && parent.catches(libc::SIGSTKFLT))
}

pub fn job() -> Job {
    JOB.get().copied().unwrap_or_default()
}

fn find_job() -> Job {
    let now = clock::read(libc::CLOCK_REALTIME).unwrap_or(0);
    let with_status = |pid| Some((pid, Status::of(pid).ok()?));
    let line = core::iter::successors(with_status(state::pid()), |(_, status)| {
        procfs::has_variable(status.parent, b"RGMON_MERGE=").then(|| with_status(status.parent))?
    });
    let Some((pid, outermost)) = line.take(MOST_ANCESTORS).last() else {
        return Job { id: mix(now), began: now };
    };
    let host = crc32fast::hash(settings::get().host);
    Job {
        id: mix(mix(u64::from(host) << 32 | u64::from(pid)) ^ outermost.start_ticks),
        began: outermost.started_by().unwrap_or(now).min(now),
    }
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
