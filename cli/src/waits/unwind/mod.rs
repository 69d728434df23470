//! Walks the stack of a blocked thread in another process, by the modules' `.eh_frame`.
//!
//! `space` knows where a process has its modules, `module` reads a module's unwind rules, `walk`
//! applies them to a `stack` copy, and `x86_64` has all that depends on the processor.

mod module;
mod space;
mod stack;
mod walk;
mod x86_64;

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
