//! `rgmon run`, `report`, `diff`, `check` and `flags`, as a user runs them.

mod bad_input;
mod binaries;
mod check;
mod compatibility;
mod debug_data;
mod demangling;
mod diff;
mod every_address;
mod foreign;
mod gmon;
mod identity;
mod library_calls;
mod names;
mod openmp;
mod properties;
mod report;
mod run;
mod signals;
mod support;
mod synthetic;
mod terminal;
mod wait_views;
mod waiting;
