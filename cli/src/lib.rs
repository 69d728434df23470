//! The `rgmon` command. `docs/architecture.md` explains how the parts fit.

// The layers, from the bottom up. Each uses only those above it in this list.
pub mod files;
pub mod interner;
pub mod lossy_path;
pub mod text;

pub mod process_tree;

pub mod debuginfod;

pub mod raw;
pub mod runtime;
pub mod sources;

pub mod binary;

pub mod formats;

pub mod model;

pub mod input;
pub mod live;

pub mod waits;

pub mod views;

pub mod commands;
