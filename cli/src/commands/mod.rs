//! The subcommands. Each parses its arguments and calls the layers below; none uses another.

pub mod check;
pub mod diff;
pub mod export;
pub mod flags;
pub mod live;
pub mod manual;
pub mod report;
pub mod run;
