//! From a profile to bytes, and from bytes to files or to `rgmon run`. `docs/formats.md` describes
//! the results.

pub mod encode;
pub mod files;
pub mod hand_in;
mod sum;
