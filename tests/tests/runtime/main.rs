//! Tests of the built runtime, from outside: programs with known answers, read back by gprof, pprof
//! and an independent decoder.

mod support;

mod address_space;
mod builds;
mod cargo_build;
mod counts;
mod daemons;
mod dumps;
mod endings;
mod execs;
mod fine_clock;
mod footprint;
mod forks;
mod in_place;
mod library_calls;
mod life_cycle;
mod loader_lock;
mod merging;
mod modules;
mod output;
mod past_wrappers;
mod patching;
mod platforms;
mod readers;
mod real_programs;
mod regions;
mod registers;
mod sanitizers;
mod settings;
mod signals;
mod stacks;
mod stress;
mod stubs;
mod threads;
mod times;
mod unharmed;
mod unwinding;
mod vanishing;
mod workers;
