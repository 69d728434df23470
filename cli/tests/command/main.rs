//! `rgmon run`, `report`, `diff`, `check` and `flags`, as a user runs them.

mod bad_input;
mod binaries;
mod check;
mod compatibility;
mod diff;
mod gmon;
mod names;
mod properties;
mod report;
mod run;
mod signals;
mod support;
mod synthetic;
mod terminal;
mod wait_views;
mod waiting;
