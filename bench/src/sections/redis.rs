//! A server with threads: Redis, driven by `redis-benchmark` over a Unix socket.

use anyhow::{Context, Result};

use super::throughput::{HEADING, Target, Throughputs};
use crate::Bench;
use crate::job::Job;
use crate::programs::{Build, in_repository};
use crate::series::side_by_side;
use crate::table::Table;
use crate::variant::Variant::{self, *};

const TARGETS: [Target; 2] = [(WithRoom, Plain, 0.93), (Patched, Preloaded, 0.98)];

pub fn run(bench: &mut Bench) -> Result<()> {
    let variants = bench.variants(&[Plain, Glibc, Preloaded, Patched, WithRoom]);
    let plain = bench.programs.real("redis", Build::Plain)?;
    let clients = plain.parent().context("Redis has no folder")?;
    let job = |variant: &Variant| {
        let server = bench.programs.real("redis", variant.build())?;
        let job = Job::new(in_repository("bench/workloads/redis.sh")).arg(server).arg(clients);
        variant.apply(&bench.programs, job)
    };
    let jobs = variants.iter().map(job).collect::<Result<Vec<_>>>()?;
    let times = side_by_side("Redis", &jobs, bench.runs(3))?;

    let rates = Throughputs { server: "Redis", variants: &variants, times: &times };
    let mut table = Table::new("", [HEADING]);
    for (index, variant) in variants.iter().enumerate().skip(1) {
        table.row(variant.label(), [rates.cell(index)]);
    }
    table.print("Redis under redis-benchmark, all at once on one core: median and range");
    rates.judge(&TARGETS, &mut bench.targets);
    Ok(())
}
