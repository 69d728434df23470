//! Tells a process's own work from the time in which it waits for others.
//!
//! MPI mostly waits by spinning, so the CPU time of a fast rank equals that of a slow one. OpenMP's
//! threads spin too, and `openmp` marks that as idle.

use super::{Function, Profile, State, WaitKind};

/// How the file names of MPI libraries start, and those of the transports beneath them.
const MPI_MODULES: [&str; 10] = [
    "libmpi",
    "libpmpi",
    "libopen-pal",
    "libopen-rte",
    "libpmix",
    "mca_",
    "libucp",
    "libuct",
    "libucs",
    "libfabric",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Occupation {
    /// Running, or held up by a device, a lock or its own sleep.
    #[default]
    Work,
    /// Inside a call to MPI, or on a thread of that library's.
    Mpi,
    /// Waiting for a request, a child or other threads.
    Idle,
}

impl Profile {
    pub fn is_mpi(&self, function: &Function) -> bool {
        let module = &self.modules[function.module].name;
        // A program that is linked statically has only the names to go by: C's, and Fortran's.
        let name = function.name.strip_prefix(['P', 'p']).unwrap_or(&function.name);
        function.module != 0 && MPI_MODULES.iter().any(|start| module.starts_with(start))
            || name.starts_with("MPI_")
            || name.starts_with("mpi_") && name.ends_with('_')
    }

    /// For each function: whether some stack has it as a call to MPI, or outside any.
    pub fn functions_outside_mpi(&self) -> Vec<bool> {
        let in_mpi: Vec<bool> = self.functions.iter().map(|it| self.is_mpi(it)).collect();
        let mut is_outside = vec![false; self.functions.len()];
        for stack in &self.stacks {
            for frame in stack.frames.iter().rev() {
                if in_mpi[frame.function] {
                    // The library's own threads enter it by other functions.
                    let name = self.functions[frame.function].name.to_ascii_lowercase();
                    is_outside[frame.function] |= name.trim_start_matches('p').starts_with("mpi_");
                    break;
                }
                is_outside[frame.function] = true;
            }
        }
        is_outside
    }

    /// Runs before any filter hides the frames that it goes by.
    pub(super) fn find_occupations(&mut self) {
        let in_mpi: Vec<bool> = self.functions.iter().map(|it| self.is_mpi(it)).collect();
        for stack in &mut self.stacks {
            use WaitKind::*;
            let is_idle = matches!(&stack.state, State::Waiting(wait)
                if !matches!(wait.kind, Lock | Sleep | Write | Disk | Fault));
            if stack.frames.iter().any(|frame| in_mpi[frame.function]) {
                stack.occupation = Occupation::Mpi;
            } else if is_idle {
                stack.occupation = Occupation::Idle;
            }
        }
    }
}
