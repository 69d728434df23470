//! Files that are not what they should be.

use std::fs;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use rgmon_cli::formats::pprof::proto;
use rgmon_tests::Scratch;

use crate::support::*;
use crate::synthetic::compiler;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn altered(change: impl FnOnce(&mut proto::Profile)) -> Vec<u8> {
    let mut message = compiler().raw.to_proto();
    change(&mut message);
    message.to_gzip()
}

fn gmon(records: &[&[u8]]) -> Vec<u8> {
    [b"gmon\x01\0\0\0", &[0; 12][..], &records.concat()].concat()
}

#[test]
fn each_gets_one_line_with_the_file_and_the_cause() {
    let whole = compiler().raw.encode();
    let mut flipped = whole.clone();
    flipped[whole.len() - 6] ^= 1;
    let huge_histogram = gmon(&[&[0], &[0; 8], &[0xff; 8], &[0xff; 4], &[100, 0, 0, 0], &[0; 16]]);
    let from_the_future = altered(|message| {
        message.comment.insert(0, message.string_table.len() as i64);
        message.string_table.push(b"rgmon_format=2".into());
    });
    let cases = [
        (Vec::new(), "empty"),
        (whole[..whole.len() / 2].to_vec(), "cut short"),
        (whole[..whole.len() - 1].to_vec(), "cut short"),
        (flipped, "damaged"),
        (b"Flat profile:\n".to_vec(), "neither an rgmon.pb nor a gmon.out"),
        (fs::read("/bin/true").unwrap(), "a program, not a profile"),
        (gzip(b"some text"), "not a profile"),
        (gzip(&vec![0; 17 << 20]), "unpacks to far more"),
        (altered(|message| message.comment.clear()), "rgmon did not write it"),
        (from_the_future, "format 2"),
        (altered(|message| message.location.clear()), "location"),
        (altered(|message| message.sample[0].value[0] = -1), "negative"),
        (altered(|message| message.sample[0].value[0] = i64::MAX), "too large"),
        (gmon(&[]), "cut short"),
        (gmon(&[&[1, 2, 3]]), "cut short"),
        (huge_histogram, "cut short"),
        (gmon(&[&[9]]), "tag 9"),
    ];
    let scratch = compiler().into_scratch();
    for (bytes, cause) in cases {
        fs::write(scratch.path("bad"), bytes).unwrap();
        for words in ["report bad", "report rgmon.pb bad", "diff rgmon.pb bad"] {
            let outcome = rgmon(&scratch, words).run();
            assert_eq!(outcome.stdout, "");
            assert_refused(outcome, &["bad: ", cause]);
        }
    }
}

#[test]
fn what_is_no_file_is_named() {
    let scratch = Scratch::new();
    let cases = [
        ("report", "rgmon run PROG"),
        ("report absent", "absent: No such file"),
        ("report .", ".: Is a directory"),
        ("report /dev/zero", "/dev/zero: it is a device"),
        ("report --exe absent x", "absent: No such file"),
        ("check .", ".: not a regular file"),
        ("run absent", "absent: no such program"),
        ("run ./absent", "cannot run ./absent: No such file"),
        ("run -o /proc/none/x.pb true", "cannot write /proc/none/x.pb"),
    ];
    for (words, message) in cases {
        assert_refused(rgmon(&scratch, words).run(), &[message]);
    }
}
