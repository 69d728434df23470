//! What keeping the time of each sample adds to a dump's stall, and to a file.

use std::io::Read;
use std::time::{Duration, Instant};

use anyhow::Result;
use flate2::read::GzDecoder;
use prost::Message;
use rgmon_cli::formats::pprof::proto;
use rgmon_cli::raw::{RawProfile, Timeline};

use super::dump::{Server, WAYS};
use crate::Bench;
use crate::table::Table;
use crate::variant::Variant;
use crate::workload::{Size, Workload};

/// At the highest rate, the fine clock fills the ring in 20 s of CPU time. The tick would take minutes.
const HIGHEST_RATE: &str = "10000";
const LONGEST_FILLING: Duration = Duration::from_secs(120);
/// A script that keeps Redis busy for a while, in few stacks.
const BUSY_COMMAND: &str = "EVAL \"for i=1,1e8 do end return redis.call('PING')\" 0";

pub fn run(bench: &mut Bench) -> Result<()> {
    file_growth(bench)?;
    stall_growth(bench)
}

fn file_growth(bench: &mut Bench) -> Result<()> {
    let mut table = Table::new("", ["Samples", "File (KiB)", "Times (KiB)", "Growth (%)"]);
    for variant in [Variant::Preloaded, Variant::Hz1000] {
        let job = Workload::Lua.job(&bench.programs, variant.build(), Size::Full)?;
        let outcome = variant.apply(&bench.programs, job)?.run()?;
        let bytes = std::fs::read(outcome.folder.path().join("rgmon.pb"))?;
        let mut message = Vec::new();
        GzDecoder::new(&bytes[..]).read_to_end(&mut message)?;
        // The runtime does not compress.
        let blocks = proto::Profile::decode(&message[..])?.times;
        let (file, times) = (bytes.len() as f64, blocks.iter().map(Vec::len).sum::<usize>() as f64);
        let growth = 100.0 * times / (file - times);
        let samples = RawProfile::decode(&bytes)?.info.samples.to_string();
        let figures = [file / 1024.0, times / 1024.0, growth].map(|it| format!("{it:.1}"));
        table.row(variant.label(), [samples].into_iter().chain(figures));
        bench.targets.at_most(
            format!("Lua's file, % more for times: {}", variant.label()),
            growth,
            20.0,
        );
    }
    table.print("The times in Lua's rgmon.pb");
    Ok(())
}

fn stall_growth(bench: &mut Bench) -> Result<()> {
    let (command, dumps) = (bench.programs.command()?, bench.runs(11));
    let mut redis = Server::redis(&bench.programs, HIGHEST_RATE)?;
    redis.ask(BUSY_COMMAND)?;
    let before = redis.stalls(command, dumps)?;
    let start = Instant::now();
    while !redis.profile()?.info.timeline.is_some_and(Timeline::lacks_older_times) {
        if start.elapsed() > LONGEST_FILLING {
            bench.targets.note("A dump of a full ring: filling it needs the fine clock".into());
            return Ok(());
        }
        redis.ask(BUSY_COMMAND)?;
    }
    let after = redis.stalls(command, dumps)?;

    let mut table = Table::new("", WAYS);
    for (label, stalls) in [("Ring nearly empty", &before), ("Ring full", &after)] {
        table.row(label, stalls.iter().map(|ms| format!("{:.2}", ms.median())));
    }
    table.print("Longest wait for Redis's answer during a dump, in ms: median");
    for (index, way) in WAYS.iter().enumerate() {
        let growth = after[index].median() - before[index].median();
        bench.targets.at_most(format!("Full ring, ms more stopped by {way}"), growth, 5.0);
    }
    Ok(())
}
