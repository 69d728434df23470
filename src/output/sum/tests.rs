use std::collections::BTreeMap;

use proptest::{collection::vec, prelude::*};
use rgmon_common::format::label;
use rgmon_common::times::Entry;

use super::*;
use crate::output::encode::message::Mapping;
use crate::output::encode::times::{Blocks, Timeline};
use crate::output::encode::{collect, field, gzip, protobuf};

/// A process: where its executable lies, whether it is kept apart, and its samples, each as offsets
/// into the executable and a number of calls or of nanoseconds.
type Process = (u64, bool, Vec<(Vec<u64>, u64)>);

fn processes() -> impl Strategy<Value = Vec<Process>> {
    let sample = (vec(0..6u64, 2..5), 1..1u64 << 40);
    vec((1..1u64 << 30, any::<bool>(), vec(sample, 0..60)), 1..6)
}

/// A sample of two frames is an arc.
fn encode(pid: u64, (page, _, samples): &Process) -> Vec<u8> {
    collect(|sink| {
        let (mut out, start, mut id) = (Message::new(sink)?, page << 12, 0);
        out.string(&[])?;
        out.number_note(note::PID, pid)?;
        out.number_note(note::SAMPLES, samples.len() as u64)?;
        let tid = out.word(label::TID)?;
        for (offsets, amount) in samples {
            let ids: Vec<u64> = (id + 1..).take(offsets.len()).collect();
            for offset in offsets {
                id += 1;
                out.location(id, 9, start + offset, 0)?;
            }
            protobuf::write(&mut out.stream, 200, |out| {
                out.nested(field::SAMPLE, |sample| {
                    sample.packed(1, &ids);
                    sample.packed(2, &if ids.len() == 2 { [*amount, 0] } else { [0, *amount] });
                    sample.message(3, &[(1, tid), (3, pid)]);
                })
            })?;
        }
        let mut blocks = Blocks::new(&mut out);
        for ((_, nanos), stack) in samples.iter().filter(|it| it.0.len() > 2).zip(0..) {
            blocks.push(Entry::of_sample(stack, pid * 100_000 + stack, *nanos))?;
        }
        blocks.flush()?;
        Timeline { origin: pid, start: pid, end: u64::MAX }.encode(&mut out)?;
        let mapping =
            Mapping { start, limit: start + 4096, offset: 0, path: b"/\xff", build_id: b"" };
        out.mapping(9, &mapping)?;
        out.stream.flush()
    })
}

fn message_of(sum: &Sum) -> Vec<u8> {
    let mut file = collect(|sink| sum.encode_pprof(Stamp { id: 1, job: 2, merged: 3 }, sink));
    gzip::unwrap(&mut file).unwrap().to_vec()
}

/// The nanoseconds of each stack of a file: from its samples, and from its times.
fn stacks_and_times(source: &Source) -> [Vec<u64>; 2] {
    let (mut stacks, mut rest) = (Vec::new(), source.message);
    while let Some(mut next) = wire::field(&mut rest).unwrap() {
        if next.id == field::SAMPLE {
            let [_, mut values] = [(); 2].map(|()| wire::field(&mut next.bytes).unwrap().unwrap());
            let [_, nanos] = [(); 2].map(|()| wire::varint(&mut values.bytes).unwrap());
            stacks.extend(Some(nanos).filter(|nanos| *nanos > 0));
        }
    }
    let (mut timed, numbers) = (vec![0; stacks.len()], Vec::from_iter(0..stacks.len() as u32));
    let add = |entry: Entry| {
        timed[entry.stack as usize] += entry.nanos;
        Ok(())
    };
    times::visit(source, &numbers, add).unwrap();
    [stacks, timed]
}

#[test]
fn a_sum_keeps_the_latest_times_and_says_where_they_start() {
    let count = times::LEAST_KEPT as u64 * 3 / 4;
    let process = (1, false, vec![(vec![1, 2, 3], 1); count as usize]);
    let messages = [2, 1].map(|pid| encode(pid, &process));
    let [later, earlier] = messages.each_ref().map(|message| Source::parse(message).unwrap());
    let share = |source| Share {
        source,
        withdrawn: None,
        member: Member::new(source, false),
        is_new: true,
    };
    let first = message_of(&Sum::new(None, share(&later)).unwrap());
    let both =
        message_of(&Sum::new(Some(&Source::parse(&first).unwrap()), share(&earlier)).unwrap());
    let both = Source::parse(&both).unwrap();
    assert_eq!(stacks_and_times(&both), [[2 * count], [times::LEAST_KEPT as u64]]);
    let last_dropped = 100_000 + 2 * count - times::LEAST_KEPT as u64 - 1;
    assert_eq!(times::timeline_of(&both).unwrap().start, last_dropped * 1_000_000);
}

proptest! {
    #![proptest_config(crate::seeded(48))]

    #[test]
    fn a_sum_holds_each_process_once_wherever_it_was_loaded(processes in processes()) {
        let (mut file, mut expected, mut count) = (None::<Vec<u8>>, BTreeMap::new(), 0);
        for (pid, process) in (1..).zip(&processes) {
            // Each process first writes half of its samples, and then all of them.
            let half = (process.0, process.1, process.2[..process.2.len() / 2].to_vec());
            let messages = [encode(pid, &half), encode(pid, process)];
            let sources = messages.each_ref().map(|message| Source::parse(message).unwrap());
            let member = Member::new(&sources[0], process.1);
            let half = Share { source: &sources[0], withdrawn: None, member, is_new: true };
            let whole = Share { source: &sources[1], withdrawn: Some(half.source), member, is_new: false };
            let old = file.as_ref().map(|file| Source::parse(file).unwrap());
            let between = message_of(&Sum::new(old.as_ref(), half).unwrap());
            let between = Source::parse(&between).unwrap();
            let sum = Sum::new(Some(&between), whole).unwrap();

            for (offsets, amount) in &process.2 {
                let caller = (offsets.len() == 2).then_some(offsets[1]);
                *expected.entry((caller, offsets[0])).or_insert(0) += amount;
            }
            let offset = |address: usize| address as u64 - (process.0 << 12);
            let times = sum.samples.times_in(sum.executable).map(|(at, nanos)| ((None, offset(at)), nanos));
            let arcs = sum.samples.arcs_in(sum.executable).filter_map(|(from, to, calls)| Some(((Some(offset(from?)), offset(to)), calls)));
            let mut found = BTreeMap::new();
            times.chain(arcs).for_each(|(key, amount)| *found.entry(key).or_insert(0) += amount);
            prop_assert_eq!(&found, &expected);
            let [stacks, timed] = stacks_and_times(&Source::parse(&message_of(&sum)).unwrap());
            prop_assert_eq!(stacks, timed);
            count += process.2.len() as u64;
            let written = message_of(&sum);
            drop(old);
            file = Some(written);
        }
        let sum = Source::parse(file.as_ref().unwrap()).unwrap();
        prop_assert_eq!([sum.number(note::PROCESSES), sum.number(note::SAMPLES)], [Some(processes.len() as u64), Some(count)]);
        prop_assert_eq!(sum.notes(note::PROCESS).count(), processes.iter().filter(|it| it.1).count());
        prop_assert!(sum.locations <= 6 && sum.mappings.len() == 1);
    }

    #[test]
    fn no_bytes_in_an_old_sum_cause_a_panic(processes in processes(), changes in vec(any::<(usize, u8)>(), 40)) {
        let own = encode(1, &processes[0]);
        let source = &Source::parse(&own).unwrap();
        let added = Share { source, withdrawn: None, member: Member::new(source, true), is_new: true };
        let whole = message_of(&Sum::new(None, added).unwrap());
        let mut refused = 0;
        for (place, byte) in changes {
            let mut changed = whole.clone();
            changed[place % whole.len()] = byte;
            changed.truncate(whole.len() - usize::from(byte % 8 == 0));
            let outcome = Source::parse(&changed).and_then(|old| {
                let sum = Sum::new(Some(&old), added)?;
                Ok((message_of(&sum), sum.samples.arcs_in(sum.executable).count()))
            });
            prop_assert!(outcome.as_ref().err().is_none_or(|error| *error == MALFORMED));
            refused += usize::from(outcome.is_err());
        }
        prop_assert!(refused > 0);
    }
}
