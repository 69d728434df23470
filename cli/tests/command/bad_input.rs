//! Files that are not what they should be.

use std::fs;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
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
    let bsd_gmon = |address_size: usize, version: [u8; 4]| {
        [&vec![0x10; 2 * address_size + 4][..], &version, &[0; 16]].concat()
    };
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
        (gmon(&[&[1], &[0x10; 4], &[0x20; 4], &[1, 0, 0, 0]]), "from a 32-bit program"),
        ([b"gmon\0\0\0\x01", &[0; 33][..]].concat(), "big-endian"),
        (bsd_gmon(4, 0x51879_u32.to_le_bytes()), "from Windows"),
        (bsd_gmon(8, 0x51879_u32.to_le_bytes()), "from Windows"),
        (bsd_gmon(4, 0x51879_u32.to_be_bytes()), "BSD or an embedded system"),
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

/// Each is a few kilobytes that stand for hundreds of megabytes in memory.
#[test]
fn a_profile_past_the_limits_is_refused_within_little_memory() {
    let whole = compiler().raw.to_proto().encode_to_vec();
    let repeated = |field: &[u8], times| gzip(&[whole.clone(), field.repeat(times)].concat());
    let deep_inlining = altered(|message| {
        message.location[0].line = vec![message.location[0].line[0]; 5000];
        message.sample[0].location_id = vec![message.location[0].id; 5000];
    });
    let long_name_in_many_modules = altered(|message| {
        let function = &mut message.function[0];
        message.string_table[function.system_name as usize] = vec![b'x'; 1 << 20];
        for id in 100..400 {
            message.mapping.push(proto::Mapping { id, ..proto::Mapping::default() });
            let line = vec![proto::Line { function_id: function.id, line: 0 }];
            message.location.push(proto::Location { id, mapping_id: id, address: 0, line });
        }
    });
    let cases = [
        // Samples, mappings, strings and comments, all empty.
        (repeated(&[0x12, 0], 300_000), "other records, and the limit is 250,000"),
        (repeated(&[0x1a, 0], 300_000), "other records"),
        (repeated(&[0x32, 0], 300_000), "other records"),
        (altered(|message| message.comment.resize(2_100_000, 0)), "frames and values"),
        (deep_inlining, "frames, and the limit is 2,000,000"),
        (altered(|message| message.sample[0].location_id.resize(20_000, 1)), "a stack has 20,000"),
        (long_name_in_many_modules, "bytes of names"),
    ];
    let scratch = Scratch::new();
    for (bytes, cause) in cases {
        fs::write(scratch.path("bad"), bytes).unwrap();
        let capped =
            scratch.command("sh").args(["-c", "ulimit -d 60000; exec \"$0\" report bad", RGMON]);
        assert_refused(capped.run(), &["bad: it is too large", cause]);
    }
}

#[test]
fn a_profile_within_the_limits_but_past_the_memory_is_refused_too() {
    let scratch = Scratch::new();
    let stack = |message: &mut proto::Profile| {
        let mut deep = message.sample.last().unwrap().clone();
        deep.location_id = vec![deep.location_id[0]; 10_000];
        message.sample.extend(vec![deep; 70]);
    };
    fs::write(scratch.path("rgmon.pb"), altered(stack)).unwrap();
    output(&scratch, "report");
    let capped = scratch.command("sh").args(["-c", "ulimit -d 40000; exec \"$0\" report", RGMON]);
    assert_refused(capped.run(), &["MiB of memory"]);
}

#[test]
#[ignore = "`make test-slow` runs it"]
fn slow_symbols_that_each_demangle_to_much_do_not_fill_the_memory() {
    let doublings: String = "0123456789AB".chars().map(|it| format!("S_IS{it}_S{it}_E")).collect();
    let profile = (1000..3000).fold(compiler(), |it, number| it.time(&format!("#{number}"), 1));
    let mut message = profile.raw.to_proto();
    for text in message.string_table.iter_mut().filter(|text| text.starts_with(b"#")) {
        *text = [b"_Z5f", &text[1..], b"1AIiiE", doublings.as_bytes()].concat();
    }
    let scratch = Scratch::new();
    fs::write(scratch.path("rgmon.pb"), message.to_gzip()).unwrap();
    let capped =
        scratch.command("sh").args(["-c", "ulimit -d 200000; exec \"$0\" report -n 1", RGMON]);
    capped.timeout(std::time::Duration::from_secs(1200)).run().assert_clean();
}

#[test]
fn a_32_bit_program_is_refused_with_that_reason_in_gprofs_order_too() {
    let scratch = Scratch::new();
    fs::write(scratch.path("prog"), [b"\x7fELF\x01\x01\x01", &[0; 60][..]].concat()).unwrap();
    for words in ["report prog gmon.out", "report gmon.out --exe prog"] {
        assert_refused(rgmon(&scratch, words).run(), &["prog: it is a 32-bit program"]);
    }
}
