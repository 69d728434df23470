//! The runtime behind `gcc -pg`. `docs/architecture.md` explains how the parts fit.
//!
//! Nearly all of it runs inside signal handlers, forked children and the program's own `malloc`.
//! So it uses no heap and no `std`, and makes its own system calls. A module that may run only in
//! ordinary code says so.

#![cfg_attr(not(test), no_std)]

#[cfg(not(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu")))]
compile_error!("rgmon runs on x86_64 Linux with glibc");

// Only the `runtime` profile aborts on panic. The others exist for tests and lints.
#[cfg(all(panic = "unwind", not(test)))]
extern crate std;

#[macro_use]
mod os;

mod api;
mod arch;
mod control;
mod counting;
mod modules;
mod output;
mod profile;
mod sampling;
mod settings;
mod signals;
mod state;
mod store;
mod threads;
mod wrap;

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    warn_once!("internal error: {info}");
    arch::trap()
}

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
