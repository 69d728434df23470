//! An address together with the module that held it at the time.

use rgmon_common::format::mark;

use super::{Id, Loaded};
use crate::arch::ADDRESS_BITS;

/// One place's calls to one function. Both frames are return addresses: that of the call itself,
/// and that of the callee's call to the hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallArc {
    pub caller: Frame,
    pub callee: Frame,
}

/// An address as of its module's first load, with the module's id in the bits above it. It is never 0 for real code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Frame(pub u64);

impl Frame {
    pub const PROFILER: Self = Self::new(Id::MAX, 1);
    pub const TRUNCATED: Self = Self::new(Id::MAX, 2);
    pub const SHORTENED: Self = Self::new(Id::MAX, 3);
    pub const UNSAMPLED: Self = Self::new(Id::MAX, 9);
    pub const UNKNOWN_CALLER: Self = Self::new(Id::MAX, 16);

    pub const fn new(module: Id, address: usize) -> Self {
        Self((module as u64) << ADDRESS_BITS | address as u64 & ((1 << ADDRESS_BITS) - 1))
    }

    pub fn inside(module: Option<Loaded>, address: usize) -> Self {
        module.map_or(Self::new(super::NONE, address), |module| module.frame(address))
    }

    pub fn module(self) -> Id {
        (self.0 >> ADDRESS_BITS) as Id
    }

    pub fn address(self) -> usize {
        Self::new(0, self.0 as usize).0 as usize
    }

    /// For a return address: the byte before, which is inside the call.
    pub fn inside_call(self) -> Self {
        match self {
            Self::UNKNOWN_CALLER => self,
            _ => Self::new(self.module(), self.address().saturating_sub(1)),
        }
    }

    /// The name of a frame that stands for no code.
    pub fn mark(self) -> Option<&'static str> {
        match self {
            Self::PROFILER => Some(mark::PROFILER),
            Self::TRUNCATED => Some(mark::TRUNCATED),
            Self::SHORTENED => Some(mark::SHORTENED),
            Self::UNSAMPLED => Some(mark::UNSAMPLED),
            Self::UNKNOWN_CALLER => Some(mark::UNKNOWN_CALLER),
            _ => None,
        }
    }
}
