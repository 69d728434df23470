//! Why a process was not asked, or did not answer.

use std::{fmt, io};

/// Each reads as the rest of a sentence that starts with the process.
#[derive(Debug)]
pub enum Refusal {
    Missing,
    Ended,
    Forbidden,
    NoRuntime,
    NoHandlers,
    GlibcRuntime,
    OtherProtocol,
    Dormant,
    Finished,
    SetUid,
    Stopped,
    Traced,
    SignalTaken,
    SignalBlocked,
    OtherNetwork,
    Uninterruptible,
    Unfinished,
    Silent {
        runtime_seen: bool,
    },
    /// The runtime answered with an error.
    Failed(io::Error),
    BadReply(String),
    System(io::Error),
}

impl Refusal {
    /// Whether there is simply no profile to be had, as opposed to one that we failed to get.
    pub fn has_no_profile(&self) -> bool {
        use Refusal::*;
        matches!(self, Missing | Ended | NoRuntime | NoHandlers | GlibcRuntime | Dormant | Finished)
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        match error.raw_os_error() {
            Some(libc::ESRCH | libc::ENOENT) => Self::Ended,
            Some(libc::EPERM | libc::EACCES) => Self::Forbidden,
            _ => Self::System(error),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        const RESTART: &str =
            "start it with LD_PRELOAD=librgmon.so or `rgmon run`, or link it with -lrgmon";
        match self {
            Self::Missing => write!(out, "does not exist"),
            Self::Ended => write!(out, "has ended"),
            Self::Forbidden => write!(
                out,
                "may not be signalled by you (permission denied); ask as its user or as root"
            ),
            Self::NoRuntime => write!(out, "was not started with rgmon; {RESTART}"),
            Self::NoHandlers => {
                write!(out, "was not started with rgmon, or has run no -pg code; {RESTART}")
            }
            Self::GlibcRuntime => {
                write!(out, "was not started with rgmon, and runs on glibc's gmon; {RESTART}")
            }
            Self::OtherProtocol => write!(
                out,
                "runs another version of rgmon, which takes other requests; ask with that version's command, or restart it with this one"
            ),
            Self::Dormant => write!(
                out,
                "has rgmon loaded but dormant, as it has run no -pg code; build it with -pg or start it with RGMON_ALWAYS=1"
            ),
            Self::Finished => write!(out, "has finished profiling and written its files"),
            Self::SetUid => {
                write!(out, "is set-uid, set-gid or has file capabilities, and so ignores requests")
            }
            Self::Stopped => write!(out, "is stopped; continue it with `kill -CONT`"),
            Self::Traced => write!(out, "is stopped by a debugger"),
            Self::SignalTaken => write!(out, "cannot answer, as it no longer catches SIGPROF"),
            Self::SignalBlocked => {
                write!(out, "cannot answer, as all its threads block the signals of a request")
            }
            Self::OtherNetwork => write!(
                out,
                "is in another network namespace, which you may not enter; run rgmon in there, or as root"
            ),
            Self::Uninterruptible => {
                write!(out, "did not answer in time: it is frozen, or in an uninterruptible wait")
            }
            Self::Silent { runtime_seen: true } => write!(
                out,
                "did not answer in time; it may be frozen, out of descriptors, or in a sandbox that refuses Unix sockets"
            ),
            Self::Silent { runtime_seen: false } => write!(
                out,
                "did not answer in time; its memory maps are unreadable, and it may not have been started with rgmon"
            ),
            Self::Unfinished => {
                write!(out, "did not finish its answer in time; try a longer --timeout")
            }
            Self::Failed(error) => write!(out, "could not do it: {error}"),
            Self::BadReply(fault) => write!(out, "sent a bad reply: {fault}"),
            Self::System(error) => write!(out, "could not be asked: {error}"),
        }
    }
}
