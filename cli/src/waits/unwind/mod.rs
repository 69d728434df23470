//! Walks the stack of a blocked thread in another process, with the runtime's unwinder.
//!
//! `layout` finds where a process has each `module`, and `space` keeps that up to date. `process`
//! shows those and a `stack` copy to the unwinder. `walk` collects the frames, and `fit` judges the
//! callers that it has to search for.

mod fit;
mod layout;
mod module;
mod process;
mod space;
mod stack;
mod walk;

pub use module::{Module, ModuleId, Modules};
pub use space::AddressSpace;
pub use stack::StackCopy;

/// An address is inside the instruction: for a caller, it is the return address less 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Frame {
    /// With a link-time address, so that it is the same in every process.
    InModule(ModuleId, u64),
    /// Code in no file, such as a JIT compiler's.
    Generated(u64),
    Mark(&'static str),
}
