//! Tells the OpenMP runtime's frames from the program's, and finds where a stack enters a region.

use crate::binary::names::{self, openmp};
use crate::model::{Frame, Function, Module, Profile};

/// What the runtime calls for its own needs, and what starts its threads.
const SYSTEM_MODULES: [&str; 8] =
    ["libc.so", "libc-", "libpthread", "libdl", "ld-", "libgcc_s", "librgmon", "libhwloc"];
/// The same where libc, an allocator or the profiler is part of the program. Leading underscores
/// do not count.
const SYSTEM_PREFIXES: [&str; 7] =
    ["pthread_", "sched_", "libc_", "GI_", "memset", "memcpy", "memmove"];
const SYSTEM_FUNCTIONS: [&str; 14] = [
    "start_thread",
    "clone",
    "clone3",
    "syscall",
    "malloc",
    "calloc",
    "realloc",
    "free",
    "aligned_alloc",
    "posix_memalign",
    "memalign",
    "sigaction",
    "tls_get_addr",
    "restore_rt",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Program,
    Body,
    /// A body that only continues the one that calls it.
    InnerBody,
    /// The runtime's function that starts a team of threads.
    Fork,
    /// Another of those that compiled code calls.
    RuntimeEntry,
    Runtime,
    /// libc, a stub or a mark.
    System,
}

impl Role {
    fn of(function: &Function, module: &Module) -> Self {
        let name = &*function.full_name;
        if openmp::is_body(name) {
            if openmp::is_inner_body(name) { Self::InnerBody } else { Self::Body }
        } else if name.starts_with("GOMP_parallel") || name.starts_with("__kmpc_fork") {
            Self::Fork
        } else if openmp::is_runtime_entry(name) {
            Self::RuntimeEntry
        } else if openmp::is_runtime_library(&module.name) || openmp::is_runtime_function(name) {
            Self::Runtime
        } else if is_system(function, module) {
            Self::System
        } else {
            Self::Program
        }
    }

    pub fn is_runtime(self) -> bool {
        matches!(self, Self::Fork | Self::RuntimeEntry | Self::Runtime)
    }

    pub fn is_body(self) -> bool {
        matches!(self, Self::Body | Self::InnerBody)
    }
}

fn is_system(function: &Function, module: &Module) -> bool {
    let name = function.name.trim_start_matches('_');
    !module.path.has_root() && function.module != 0
        || names::is_stub(&function.name)
        || SYSTEM_MODULES.iter().any(|start| module.name.starts_with(start))
        || SYSTEM_FUNCTIONS.contains(&name)
        || SYSTEM_PREFIXES.iter().any(|start| name.starts_with(start))
}

/// The role of each function. Those added later are the program's.
pub struct Roles(Vec<Role>);

impl Roles {
    /// `None` if the profile shows no use of OpenMP.
    pub fn new(profile: &Profile) -> Option<Self> {
        let is_openmps = |Function { full_name, .. }: &Function| {
            openmp::is_body(full_name) || openmp::is_runtime_function(full_name)
        };
        let role = |function: &Function| Role::of(function, &profile.modules[function.module]);
        let is_used = profile.modules.iter().any(|module| openmp::is_runtime_library(&module.name))
            || profile.functions.iter().any(is_openmps);
        is_used.then(|| Self(profile.functions.iter().map(role).collect()))
    }

    pub fn of(&self, frame: &Frame) -> Role {
        self.0.get(frame.function).copied().unwrap_or(Role::Program)
    }

    /// Whether the stack is of a thread that the runtime made. That of a `gmon.out` starts at the
    /// body, as calls from libraries are not in the file.
    pub fn is_workers(&self, frames: &[Frame]) -> bool {
        let mut roles = frames.iter().rev().map(|frame| self.of(frame));
        matches!(roles.find(|&role| role != Role::System), Some(Role::Runtime | Role::Body))
    }

    /// Whether `frame` is the outermost of a region's own. That is the body, unless the body has
    /// jumped on or has no symbol: then it is whatever of the program's the runtime seems to call.
    pub fn enters_region(&self, caller: Option<&Frame>, frame: Frame) -> bool {
        let caller = caller.map(|caller| self.of(caller));
        match self.of(&frame) {
            Role::Body if !frame.inlined => true,
            Role::Body | Role::InnerBody => !caller.is_some_and(Role::is_body),
            Role::Program => caller.is_some_and(Role::is_runtime),
            _ => false,
        }
    }
}
