//! Finds the caller of a stack frame, in this process or in another.
//!
//! The runtime uses it in a signal handler, so it takes no lock and needs no heap. It reads the
//! process only through [`Memory`] and [`Process`], and knows the processor only through [`Arch`].

#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]

#[cfg(feature = "alloc")]
extern crate alloc;

// The layers, from the bottom up. Each uses only those above it in this list.
mod error;
mod memory;

mod arch;

pub mod x86_64;

mod native;

mod rule;

mod tables;

mod unwinder;

pub use arch::{Arch, Destination, FrameSize};
pub use error::Error;
pub use memory::{Code, Memory};
pub use native::{Native, Registers};
pub use rule::{Rule, RuleSource};
pub use tables::{Section, Tables};
pub use unwinder::{Cursor, Process, Step, Unwinder};
