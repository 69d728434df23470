//! Reads the samples of an `rgmon.pb`, with their values and labels, as arcs and stacks.

use anyhow::{Context, Result, ensure};
use rgmon_common::format;

use super::decode::{Decoder, find, index_by_id};
use super::label;
use crate::raw::{Arc, RawProfile, Stack, ThreadLabel};

impl Decoder<'_> {
    fn column(&self, (name, unit): (&str, &str)) -> Result<usize> {
        let is = |index, expected: &str| self.text(index).is_ok_and(|text| **text == *expected);
        let mut types = self.message.sample_type.iter();
        types
            .position(|kind| is(kind.r#type, name) && is(kind.unit, unit))
            .with_context(|| format!("it has no sample type {name}/{unit}"))
    }

    pub fn add_samples(&self, profile: &mut RawProfile) -> Result<()> {
        let columns = [self.column(format::CALLS)?, self.column(format::CPU)?];
        let locations = index_by_id(self.message.location.iter().map(|location| location.id));
        let unnamed = ThreadLabel::default();
        let mut totals = [0i64; 2];
        for sample in &self.message.sample {
            let mut values = [0; 2];
            for ((value, total), column) in values.iter_mut().zip(&mut totals).zip(columns) {
                let claimed = *sample.value.get(column).context("a sample lacks a value")?;
                *value = u64::try_from(claimed).ok().context("a sample is negative")?;
                *total = total.checked_add(claimed).context("its values are too large")?;
            }
            let [calls, nanos] = values;
            let (mut thread, mut through, mut run) = (unnamed.clone(), None, 0);
            for label in &sample.label {
                match &**self.text(label.key)? {
                    format::label::TID => thread.tid = Some(label.num as u64),
                    format::label::THREAD_NAME => thread.name = self.text(label.str)?.clone(),
                    label::THROUGH => through = Some(self.text(label.str)?.clone()),
                    label::RUN => {
                        let runs = 1..=profile.info.runs() as i64;
                        ensure!(runs.contains(&label.num), "run {} is missing", label.num);
                        run = label.num as u32 - 1;
                    }
                    _ => {}
                }
            }
            let mut frames = sample.location_id.iter().map(|&id| find(&locations, id, "location"));
            if calls > 0 {
                let mut end = || frames.next().context("an arc lacks an end")?;
                let (callee, caller) = (end()?, end()?);
                profile.arcs.push(Arc { caller, callee, calls, through, run });
            }
            if nanos > 0 {
                ensure!(!sample.location_id.is_empty(), "a stack has no frames");
                let frames = sample.location_id.iter().map(|&id| find(&locations, id, "location"));
                let frames = frames.collect::<Result<_>>()?;
                profile.stacks.push(Stack { frames, thread, nanos, run });
            }
        }
        Ok(())
    }
}
