//! What the runtime and the command must agree on.

#![no_std]

pub mod format;
pub mod hand_in;
pub mod request;
pub mod sample;
pub mod times;
