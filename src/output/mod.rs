//! From a profile to bytes, and from bytes to files. `docs/formats.md` describes the results.

pub mod encode;
pub mod files;
mod sum;
