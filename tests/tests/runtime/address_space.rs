//! The runtime takes address space in proportion, and gives way where that is limited.

use rgmon_tests::{Link, Program, Scratch};

use crate::support::*;

/// A figure that `crowded.c` prints when it runs with no runtime.
fn alone(scratch: &Scratch, arguments: &str, figure: &str) -> i64 {
    let plain = scratch.build("crowded.c").link(Link::Plain).compile();
    run(&plain, arguments).assert_clean().number(figure)
}

fn profiled(scratch: &Scratch) -> Program<'_> {
    scratch.build("crowded.c").link(Link::Shared).compile()
}

#[test]
fn a_small_program_grows_by_little_and_gets_no_huge_pages_from_us() {
    let scratch = Scratch::new();
    let program = profiled(&scratch);
    // A further thread has a signal stack, and may need a work stack.
    each(&scratch, [("one", 1536), ("threads", 1536 + 3 * 256)], |(mode, most_kib)| {
        let outcome = run(&program, mode).assert_clean();
        let added = |figure| outcome.number::<i64>(figure) - alone(&scratch, mode, figure);
        let (size, huge) = (added("peak_kib"), added("huge_kib"));
        println!("{mode}: {size} KiB more, of which {huge} may get huge pages");
        assert!(size <= most_kib, "{size} KiB");
        // Our library's own variables, and the loader's for it.
        assert!(huge <= 96, "{huge} KiB");
    });
}

#[test]
fn mlockall_gets_the_reserve_and_if_that_is_not_enough_we_say_so() {
    let scratch = Scratch::new();
    let (size, program) = (alone(&scratch, "one", "peak_kib"), profiled(&scratch));
    let lock = |spare_kib: i64| run(&program, &format!("lock {}", size + spare_kib));
    each(&scratch, (1088..=1536).step_by(64), |spare_kib| {
        assert_eq!(lock(spare_kib).assert_success().number::<u8>("locked"), 1);
    });
    assert_one_message(&lock(100), &["mlockall", "ulimit -l"]);
    // The program would fail alone too.
    assert_eq!(lock(-size / 2).assert_clean().number::<u8>("locked"), 0);
    assert_calls(&scratch, &program, &[("work", 1)]);
}

#[test]
fn growing_tables_leave_the_last_of_the_locked_memory_to_the_program() {
    let scratch = Scratch::new();
    let (size, program) = (alone(&scratch, "one", "peak_kib"), profiled(&scratch));
    let command = program.command().env("RGMON_HZ", "1000");
    let outcome = command.args(["fill", &(size + 2048).to_string()]).run().assert_success();
    let is_whole = scratch.files() == BOTH_FILES && program.gprof(["gmon.out"]).calls("work") == 1;
    assert!(is_whole || outcome.stderr.contains("ulimit -l"), "{outcome}");
}

#[test]
fn under_any_ulimit_the_program_runs_and_gets_its_profile_or_the_reason() {
    let scratch = Scratch::new();
    let (size, program) = (alone(&scratch, "one", "peak_kib"), profiled(&scratch));
    // With less, the library itself leaves the program no room.
    each(&scratch, (768..=2048).step_by(64), |spare_kib| {
        let line = format!("ulimit -v {}; exec '{}'", size + spare_kib, program.path.display());
        let outcome = scratch.command("sh").args(["-c", &line]).run().assert_success();
        if spare_kib >= 1536 || !outcome.stderr.contains("ulimit -v") {
            outcome.assert_clean();
            assert_calls(&scratch, &program, &[("work", 1)]);
        }
    });
}
