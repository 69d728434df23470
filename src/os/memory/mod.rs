//! Memory from the kernel. Nothing here takes a lock, so all of it may run in a signal handler or
//! in a forked child.
//!
//! `mlockall` and `ulimit -v` count every mapped page, touched or not. So each of the runtime's
//! tables starts small, and grows with what it holds.

mod mapping;
mod pages;
mod probe;
pub mod reserve;

pub use mapping::{
    bytes_mapped, check_room, is_limited, leave_room, map, map_where, protect, unmap,
};
pub use pages::{Pages, SMALL_BLOCK};
pub use probe::{can_overwrite, copy_through_kernel, is_readable};
