//! The `rgmon` command, in layers. Each may use only those under it.
//!
//! ```text
//! commands                 one module for each subcommand
//! views                    tables, headings and JSON that subcommands share
//! waits                    watches running processes for where their threads wait
//! input, live              profiles from files, and from running processes
//! model                    functions, calls and stacks, with no addresses left
//! formats                  readers and writers of rgmon.pb and gmon.out
//! binary                   ELF, DWARF, symbols and demangling
//! raw, runtime, sources    a profile of addresses; the embedded runtime; source files
//! debuginfod, lossy_path   other ways to find a file
//! process_tree             the processes below another
//! files, interner, text    small helpers
//! ```

pub mod binary;
pub mod commands;
pub mod debuginfod;
pub mod files;
pub mod formats;
pub mod input;
pub mod interner;
pub mod live;
pub mod lossy_path;
pub mod model;
pub mod process_tree;
pub mod raw;
pub mod runtime;
pub mod sources;
pub mod text;
pub mod views;
pub mod waits;
