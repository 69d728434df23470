//! Getting profiles from running processes.
//!
//! `inspect` decides whether a process may be signalled, `client` asks one, `family` asks it with
//! its descendants, `follower` hears from those that end, and `snapshot` turns the answers into a profile.

pub mod client;
pub mod family;
pub mod follower;
pub mod inbox;
mod inspect;
pub mod listener;
pub mod modules;
pub mod process;
pub mod refusal;
pub mod signals;
pub mod snapshot;
