//! Makes the `gmon.out` of one program from a profile, cut into the same ranges as the runtime's.

use std::collections::BTreeMap;

use object::Object;
use rgmon_common::format::{GMON_RANGE_BYTES, GMON_RATE};

use super::{Gmon, Shape};
use crate::binary::elf::Elf;
use crate::raw::{Mapping, RawProfile, State};

const BIN_BYTES: u64 = 2;
const TICK_NANOS: u64 = 1_000_000_000 / GMON_RATE as u64;

impl Shape {
    fn around(address: u64) -> Self {
        let low = address - address % GMON_RANGE_BYTES;
        Self {
            low,
            high: low.saturating_add(GMON_RANGE_BYTES),
            bins: (GMON_RANGE_BYTES / BIN_BYTES) as u32,
        }
    }
}

impl Gmon {
    /// The calls and the time within `executable`, whose file is `program`, and within its copies.
    pub fn of(profile: &RawProfile, executable: &Mapping, program: &Elf) -> Self {
        let bias_if_same = |mapping: &Mapping| {
            let is_same = mapping.build_id == executable.build_id
                && (!mapping.build_id.is_empty() || mapping.path == executable.path);
            is_same.then(|| program.load_bias(mapping))
        };
        let biases: Vec<_> = profile.mappings.iter().map(bias_if_same).collect();
        let address = |location: usize| {
            let location = &profile.locations[location];
            Some(location.address.wrapping_sub(biases[location.mapping?]?))
        };
        let own_arcs = profile.arcs.iter().filter(|arc| arc.import.is_none());
        // gprof drops a call that comes from no function.
        let stand_in = profile.info.functions_only.then(|| program.parsed().entry());
        let arcs = own_arcs.filter_map(|arc| {
            Some((stand_in.or(address(arc.caller))?, address(arc.callee)?, arc.calls))
        });

        let mut times = BTreeMap::<u64, u64>::new();
        for stack in profile.stacks.iter().filter(|stack| stack.state == State::Running) {
            if let Some(innermost) = address(stack.frames[0]) {
                let nanos = times.entry(innermost).or_default();
                *nanos = nanos.saturating_add(stack.nanos);
            }
        }
        // gprof wants a histogram even if there is no time.
        let mut histograms =
            BTreeMap::from([(Shape::around(program.as_mapping().start), BTreeMap::new())]);
        // What rounding leaves is carried to the next address, so each function is right to a tick.
        let mut carried = TICK_NANOS / 2;
        for (address, nanos) in times {
            let due = carried.saturating_add(nanos);
            carried = due % TICK_NANOS;
            if due >= TICK_NANOS {
                let shape = Shape::around(address);
                let bin = ((address - shape.low) / BIN_BYTES) as u32;
                *histograms.entry(shape).or_default().entry(bin).or_default() += due / TICK_NANOS;
            }
        }
        Self { histograms, samples_per_second: GMON_RATE, arcs: arcs.collect() }
    }
}
