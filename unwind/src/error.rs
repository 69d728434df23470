//! Why a frame's caller could not be found.

use gimli::Register;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// The frame's rule needs this register, whose value is not known.
    UnknownRegister(Register),
    CouldNotReadStack,
    /// The rule has a DWARF expression that is damaged, or beyond what unwinding calls for.
    BadExpression,
    /// The rule leads back to the same frame.
    DidNotAdvance,
    /// There is no rule, and neither the code nor the frame pointer shows a caller.
    NoWayFound,
}
