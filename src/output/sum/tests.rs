use std::collections::BTreeMap;

use proptest::{collection::vec, prelude::*};
use rgmon_common::format::label;

use super::*;
use crate::output::encode::message::Mapping;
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
