//! The wrapper of `mlockall`. The kernel refuses that call if the whole address space, ours
//! included, is larger than `RLIMIT_MEMLOCK`. It takes no lock, so it may run anywhere.

use core::ffi::c_int;

use crate::os::libc::next::MLOCKALL;
use crate::os::procfs::Status;
use crate::os::{self, Errno, Result, memory, process, to_c};
use crate::{control, state};

/// About what the runtime takes besides `memory::bytes_mapped`: its library and variables, and a work stack.
const FIXED_BYTES: usize = 704 << 10;

#[unsafe(no_mangle)]
extern "C" fn mlockall(flags: c_int) -> c_int {
    let mut result = lock_all(flags);
    if result == Err(Errno::NO_MEMORY) && is_crowded_by_us() {
        memory::reserve::give_up();
        result = lock_all(flags);
        if result.is_err() {
            control::enter(|_| {
                let ours = own_bytes() >> 10;
                warn_once!("mlockall failed, as the profiler takes {ours} KiB; raise `ulimit -l`");
            });
        }
    }
    if result.is_ok() && flags & libc::MCL_FUTURE != 0 {
        memory::leave_room(true);
        if memory::check_room(0).is_err() {
            memory::reserve::give_up();
        }
    }
    to_c(result)
}

fn lock_all(flags: c_int) -> Result<c_int> {
    match MLOCKALL.get() {
        Some(next) => os::from_c(next(flags)),
        // SAFETY: the program's own call.
        None => unsafe { syscall!(SYS_mlockall, flags) }.map(|_| 0),
    }
}

fn own_bytes() -> u64 {
    (memory::bytes_mapped() + FIXED_BYTES) as u64
}

/// Whether the program would fit under its limit without us.
fn is_crowded_by_us() -> bool {
    let fits = |status: Status| {
        status.address_space.saturating_sub(own_bytes()) <= process::limit(libc::RLIMIT_MEMLOCK)
    };
    // Without `/proc`, suppose that it would.
    let ask = || Status::of(state::pid()).map_or(true, fits);
    state::is_profiling() && control::enter(|_| ask()) == Some(true)
}
