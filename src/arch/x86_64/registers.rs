//! The registers of interrupted code, as the unwinder has them.

pub use rgmon_unwind::x86_64::{FRAME_POINTER, RETURN_ADDRESS, Registers, STACK_POINTER};
