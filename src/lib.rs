//! The runtime behind `gcc -pg`. `docs/architecture.md` explains how the parts fit.
//!
//! Nearly all of it runs inside signal handlers, forked children and the program's own `malloc`.
//! So it uses no heap and no `std`, and makes its own system calls. A function that may run only in
//! ordinary code says so.

#![cfg_attr(not(test), no_std)]

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("rgmon runs on x86_64 Linux");

// A build that unwinds on panic needs `std` for that. The installed libraries abort instead.
#[cfg(all(panic = "unwind", not(test)))]
extern crate std;

// The layers, from the bottom up. Each uses only those above it in this list.
mod arch;

#[macro_use]
mod os;

mod store;

mod settings;

mod state;

mod family;

mod guard;

mod modules;
mod threads;

mod life_cycle;

mod signals;

mod imports;

mod counting;

mod patching;

mod sampling;

mod profile;

mod output;

mod control;

mod entry;
mod wrap;

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    warn_once!("internal error: {info}");
    arch::trap()
}

/// The settings of a property test that tries the same cases in every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
