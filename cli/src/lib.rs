//! The `rgmon` command.
//!
//! Data flows one way: files → [`raw`] → [`symbols`] → [`model`] → views. A view knows the model
//! only.

pub mod check;
pub mod diff;
pub mod export;
pub mod files;
pub mod flags;
pub mod input;
pub mod interner;
pub mod live;
pub mod manual;
pub mod model;
pub mod raw;
pub mod report;
pub mod run;
pub mod runtime;
pub mod sources;
pub mod symbols;
pub mod text;
