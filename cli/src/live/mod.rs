//! Getting profiles from running processes.
//!
//! `inspect` decides whether a process may be signalled, `client` asks one, `family` asks it with
//! its descendants, and `snapshot` turns the answers into a profile.

pub mod client;
pub mod family;
mod inspect;
mod listener;
pub mod modules;
pub mod process;
pub mod refusal;
pub mod signals;
pub mod snapshot;
