//! Reads the samples of an `rgmon.pb`, with their values and labels, as arcs and stacks.

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;
use rgmon_common::format;
use rgmon_common::sample::{Clock, Kernel, Sampling};

use super::decode::{Decoder, Ids};
use super::fields::Samples;
use super::limits::Expansion;
use super::processes::{Directory, Labels};
use super::{SAMPLE_TYPES, label};
use crate::raw::{Arc, RawProfile, Stack, State, Text, ThreadLabel, Times, Wait, WaitKind};

/// DNS allows 253 bytes, and Linux 64.
const LONGEST_HOST: usize = 1024;

impl Decoder<'_> {
    fn column(&self, (name, unit): (&str, &str)) -> Result<usize> {
        let is = |index, expected: &str| self.text(index).is_ok_and(|text| **text == *expected);
        let mut types = self.message.sample_type.iter();
        types
            .position(|kind| is(kind.r#type, name) && is(kind.unit, unit))
            .with_context(|| format!("it has no sample type {name}/{unit}"))
    }

    pub fn add_samples(
        &self,
        profile: &mut RawProfile,
        mut samples: Samples,
        expansion: &mut Expansion,
    ) -> Result<()> {
        let [calls, cpu, wait, queued] = SAMPLE_TYPES.map(|kind| self.column(kind));
        let wait = wait.ok();
        profile.info.watched = wait.is_some();
        let columns = [Some(calls?), Some(cpu?), wait, wait.and(queued.ok())];
        let locations = Ids::new(self.message.location.iter().map(|location| location.id));
        let unnamed = ThreadLabel::default();
        let no_text = Text::default();
        let mut totals = [0i64; SAMPLE_TYPES.len()];
        let mut directory = Directory::new(&profile.info);
        // The arcs that have a process, of which each process has a sample.
        let mut shared_arcs = HashMap::default();
        while let Some(sample) = samples.advance()? {
            expansion.add(sample);
            let mut values = [0; SAMPLE_TYPES.len()];
            for ((value, total), column) in values.iter_mut().zip(&mut totals).zip(columns) {
                let Some(column) = column else { continue };
                let claimed = *sample.value.get(column).context("a sample lacks a value")?;
                *value = u64::try_from(claimed).ok().context("a sample is negative")?;
                *total = total.checked_add(claimed).context("its values are too large")?;
            }
            let [calls, cpu_nanos, wait_nanos, queued_nanos] = values;
            let mut wait = Wait { kind: WaitKind::Other, target: no_text.clone() };
            let (mut thread, mut through, mut run) = (unnamed.clone(), None, 0);
            let (mut is_import, mut process) = (false, Labels::default());
            let mut sampling = Sampling::default();
            for label in &sample.label {
                match &**self.text(label.key)? {
                    format::label::TID => thread.tid = Some(label.num as u64),
                    format::label::THREAD_NAME => thread.name = self.text(label.str)?.clone(),
                    format::label::WAIT => wait.kind = WaitKind::from_name(self.text(label.str)?),
                    format::label::TARGET => wait.target = self.text(label.str)?.clone(),
                    format::label::IMPORT => is_import = label.num != 0,
                    format::label::PID => process.pid = label.num.try_into().ok(),
                    format::label::HOST => {
                        let host = self.text(label.str)?;
                        ensure!(host.len() <= LONGEST_HOST, "a host's name is too long");
                        process.host = Some(host);
                    }
                    format::label::STARTED_NS => process.started_nanos = Some(label.num as u64),
                    Clock::LABEL => sampling.clock = Clock::from_name(self.text(label.str)?),
                    Kernel::LABEL => sampling.kernel = Kernel::from_name(self.text(label.str)?),
                    label::THROUGH => through = Some(self.text(label.str)?.clone()),
                    label::RUN => {
                        let runs = 1..=profile.info.runs() as i64;
                        ensure!(runs.contains(&label.num), "run {} is missing", label.num);
                        run = label.num as u32 - 1;
                    }
                    _ => {}
                }
            }
            thread.process = directory.index_of(process);
            let mut frames = sample.location_id.iter().map(|&id| locations.find(id, "location"));
            if calls > 0 {
                let mut end = || frames.next().context("an arc lacks an end")?;
                let (callee, caller) = (end()?, end()?);
                let mut index = profile.arcs.len();
                if thread.process.is_some() {
                    let key = (
                        caller,
                        callee,
                        run,
                        is_import,
                        through.as_ref().map(|it: &Text| it.as_ptr()),
                    );
                    index = *shared_arcs.entry(key).or_insert(index);
                }
                if index == profile.arcs.len() {
                    let imported = profile.locations[callee].frames.last().filter(|_| is_import);
                    let import = imported.map(|frame| frame.symbol.clone());
                    profile.arcs.push(Arc {
                        caller,
                        callee,
                        through,
                        import,
                        run,
                        ..Arc::default()
                    });
                }
                profile.arcs[index].add_calls(thread.process, calls);
            }
            let times = [
                (cpu_nanos, State::Running),
                (wait_nanos, State::Waiting(wait)),
                (queued_nanos, State::Queued),
            ];
            for (nanos, state) in times.into_iter().filter(|(nanos, _)| *nanos > 0) {
                ensure!(!sample.location_id.is_empty(), "a stack has no frames");
                let frames = sample.location_id.iter().map(|&id| locations.find(id, "location"));
                let frames = frames.collect::<Result<_>>()?;
                let thread = thread.clone();
                let times = Times::default();
                profile.stacks.push(Stack { frames, thread, nanos, times, run, state, sampling });
            }
        }
        let unlisted = directory.into_unlisted();
        let info = &mut profile.info;
        info.members.extend(unlisted);
        info.processes = info.processes.max(info.members.len() as u64);
        Ok(())
    }
}
