//! The processor that this build runs on, and so the one whose stacks it walks.

use crate::arch::Arch;

#[cfg(target_arch = "x86_64")]
pub type Native = crate::x86_64::X86_64;

pub type Registers = <Native as Arch>::Registers;
