//! A program ends the same way, prints the same and sees the same signals with rgmon as without it.

use std::time::Duration;

use rgmon_tests::{Link, Outcome, Program, Run, Scratch, repository};

use crate::support::*;

/// How a program meets the runtime. A `-pg` build starts on `ITIMER_PROF`, and any other does not.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Preloaded,
    Static,
    WithoutPg,
}

const WAYS: [Way; 3] = [Way::Preloaded, Way::Static, Way::WithoutPg];
const DYNAMIC_WAYS: [Way; 2] = [Way::Preloaded, Way::WithoutPg];

/// A program, and the same built with no `-pg`.
struct Pair<'a> {
    way: Way,
    plain: Program<'a>,
    profiled: Option<Program<'a>>,
}

impl Pair<'_> {
    fn command(&self) -> Run {
        let command = match &self.profiled {
            Some(program) => program.command(),
            None => self.plain.command().preloaded().env("RGMON_ALWAYS", "1"),
        };
        command.env("RGMON_HZ", "1000")
    }

    #[track_caller]
    fn assert_same(&self, arguments: &str) -> Outcome {
        let expected = run(&self.plain, arguments).assert_clean();
        let outcome = self.command().args(arguments.split(' ')).run().assert_clean();
        assert_same_lines(&outcome.stdout, &expected.stdout);
        outcome
    }
}

/// Shows only the lines up to the first difference, as a log may be long.
#[track_caller]
fn assert_same_lines(found: &str, expected: &str) {
    let same = found.lines().zip(expected.lines()).take_while(|(a, b)| a == b).count();
    let around = |text: &str| -> Vec<String> {
        let lines = text.lines().skip(same.saturating_sub(25));
        lines.take(same.min(25) + 1).map(String::from).collect()
    };
    assert!(found == expected, "{:#?}\nand not {:#?}", around(found), around(expected).last());
}

fn each_way(source: &str, ways: impl IntoIterator<Item = Way>, check: impl Fn(&Scratch, &Pair)) {
    let scratch = Scratch::new();
    each(&scratch, ways, |way| {
        let plain = scratch.build(source).link(Link::Plain);
        let profiled = scratch.build(source);
        let (plain, profiled) = match way {
            Way::Preloaded => (plain, Some(profiled)),
            Way::Static => (plain.flags(["-static"]), Some(profiled.link(Link::Static))),
            Way::WithoutPg => (plain, None),
        };
        let (plain, profiled) = (plain.compile(), profiled.map(|build| build.compile()));
        check(&scratch, &Pair { way, plain, profiled });
    });
}

/// Each mode gives the plain build's output, and is still sampled afterwards.
fn assert_unharmed(source: &str, ways: impl IntoIterator<Item = Way>, modes: &[&str]) {
    each_way(source, ways, |scratch, pair| {
        each(scratch, modes, |mode| {
            pair.assert_same(mode);
            assert_seconds(scratch.profile("rgmon.pb").self_seconds("work"), 0.15);
        });
    });
}

/// `SIGNAL_SEEDS` sets how many sequences are tried.
#[test]
fn random_uses_of_signals_log_the_same() {
    let seeds = std::env::var("SIGNAL_SEEDS").unwrap_or("60".into());
    each_way("unharmed/random_signals.c", WAYS, |_, pair| {
        let with_seeds =
            |command: Run| command.args(["1", &seeds]).timeout(Duration::from_secs(3600)).run();
        let expected = with_seeds(pair.plain.command()).assert_clean().stdout;
        assert!(expected.matches("handler").count() > 1000 && expected.contains(" on 1 "));
        for clock in
            ["auto", "itimer"].into_iter().take(if pair.way == Way::Preloaded { 2 } else { 1 })
        {
            let outcome = with_seeds(pair.command().env("RGMON_CLOCK", clock)).assert_clean();
            assert_same_lines(&outcome.stdout, &expected);
        }
    });
}

#[test]
fn no_sample_writes_to_a_stack_of_the_programs() {
    assert_unharmed("unharmed/stacks.c", WAYS, &["untouched", "untouched_in_thread", "reenter"]);
}

#[test]
fn a_handler_runs_on_the_stack_that_it_would_have_had() {
    let modes = ["preempt", "no_signal_stack", "fortified_jump", "frames", "unwritable"];
    assert_unharmed("unharmed/stacks.c", [Way::Preloaded, Way::Static], &modes);
}

#[test]
fn sampling_wakes_no_waiting_thread() {
    assert_unharmed("unharmed/neighbours.c", WAYS, &["aio", "timer_thread", "suspend"]);
}

#[test]
fn a_signal_of_ours_restarts_no_call_that_one_of_the_programs_ends() {
    assert_unharmed("unharmed/interrupted.c", WAYS, &["each_call"]);
}

#[test]
fn libcs_own_signals_and_threads_do_not_stop_the_sampling() {
    assert_unharmed("unharmed/neighbours.c", WAYS, &["c11", "cancel"]);
}

#[test]
fn a_thread_key_that_the_program_has_not_made_yet_has_no_value() {
    assert_unharmed("unharmed/neighbours.c", WAYS, &["unmade_key"]);
}

#[test]
fn cloned_threads_and_migrating_coroutines_count_exactly() {
    let cases = [
        ("clone_thread", 2),
        ("clone_memory", 2),
        ("clone_process", 2),
        ("migrate", 15),
        ("migrate_on_stack", 15),
    ];
    each_case(
        "unharmed/neighbours.c",
        pairs(cases, PATCHING),
        |scratch, program, ((mode, runs), patch)| {
            let command =
                program.command().envs([("RGMON_PATCH", patch), ("GMON_OUT_PREFIX", "p")]);
            command.arg(mode).run().assert_clean();
            let sum = program.gprof(scratch.files_starting("p."));
            assert_eq!(sum.calls("leaf"), runs * 2_000_000);
            assert_seconds(sum.seconds("work"), 0.15);
        },
    );
}

/// The quota of queued signals is per user, so this runs the program as one with no other process.
fn as_lone_user(scratch: &Scratch, command: Run) -> Run {
    use std::os::unix::process::CommandExt;
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    static USERS: AtomicU32 = AtomicU32::new(0);
    let user = 2_000_000 + 16 * std::process::id() + USERS.fetch_add(1, Relaxed);
    let preloaded = scratch.bin().join("librgmon.so");
    std::fs::copy(rgmon_tests::runtime_library(), &preloaded).unwrap();
    let command = command.env("RGMON_DIR", scratch.tmp().join(user.to_string()));
    command.env("LD_PRELOAD", preloaded).configure(|it| _ = it.uid(user))
}

#[test]
#[ignore = "needs root"]
fn the_program_keeps_its_whole_quota_of_signals() {
    each_way("unharmed/neighbours.c", DYNAMIC_WAYS, |scratch, pair| {
        each(scratch, [8, 400], |quota| {
            let command = as_lone_user(scratch, pair.command());
            let outcome = command.args(["quota", &quota.to_string()]).run().assert_success();
            assert_eq!(outcome.number::<u32>("timers"), quota);
        });
    });
}

#[test]
#[ignore = "needs root"]
fn ticks_do_not_starve_a_program_with_a_long_queue_of_signals() {
    each_way("unharmed/neighbours.c", DYNAMIC_WAYS, |scratch, pair| {
        as_lone_user(scratch, pair.command()).arg("long_queue").run().assert_success();
    });
}

#[test]
fn the_next_program_inherits_the_programs_signal_state_and_nothing_of_ours() {
    each_way("unharmed/neighbours.c", WAYS, |scratch, pair| {
        each(
            scratch,
            pairs(["raw_exec", "raw_exec_at", "spawn"], ["", " unusual"]),
            |(mode, state)| {
                // The archive cannot wrap `posix_spawn`.
                if (pair.way, mode, state) != (Way::Static, "spawn", " unusual") {
                    let outcome =
                        pair.assert_same(&format!("{mode} {}{state}", pair.plain.path.display()));
                    assert_eq!(outcome.number::<u32>("timer"), 0);
                    assert_eq!(scratch.files().len(), 2);
                }
            },
        );
    });
}

#[test]
fn a_request_that_is_on_its_way_at_an_exec_cannot_end_the_next_program() {
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixListener};

    let scratch = Scratch::new();
    let program = scratch.build("unharmed/neighbours.c").compile();
    let command = program.command().args(["raw_exec", "/bin/cat", "unusual"]);
    // `cat show` waits for a writer.
    scratch.command("mkfifo").arg("show").run().assert_clean();
    let mut running = command.spawn();
    let marker = SocketAddr::from_abstract_name(format!("rgmon-asking-{:012x}", running.pid()));
    let _marker = UnixListener::bind_addr(&marker.unwrap()).unwrap();
    running.send_line("");
    let writer = std::fs::File::create(scratch.path("show")).unwrap();
    running.signal(32);
    drop(writer);
    running.finish().assert_clean();
}

#[test]
fn a_pg_program_runs_on_itimer_prof_and_any_other_does_not() {
    each_way("unharmed/neighbours.c", DYNAMIC_WAYS, |_, pair| {
        let period = |clock| {
            let command = pair.command().envs([("RGMON_CLOCK", clock), ("RGMON_HZ", "100")]);
            command.arg("real_timer").run().assert_clean().number::<u32>("period")
        };
        let under_auto = if pair.way == Way::Preloaded { 10_000 } else { 0 };
        assert_eq!(["auto", "itimer", "thread"].map(period), [under_auto, 10_000, 0]);
    });
}

#[test]
#[ignore = "needs go"]
fn a_go_program_keeps_its_handlers_gets_a_profile_and_can_execute_another() {
    let scratch = Scratch::new();
    let guest = scratch.bin().join("guest");
    let build = scratch.command("go").env("GOCACHE", rgmon_tests::target_folder().join("go-cache"));
    let source = repository().join("c-tests/unharmed/guest.go");
    build.args(["build", "-o"]).args([&guest, &source]).run().assert_success();
    let next = scratch.build("unharmed/neighbours.c").link(Link::Plain).compile();
    each(&scratch, ["auto", "itimer"], |clock| {
        let command = || {
            let settings = [("RGMON_ALWAYS", "1"), ("RGMON_HZ", "1000"), ("RGMON_CLOCK", clock)];
            scratch.command(&guest).preloaded().envs(settings)
        };
        assert_eq!(command().arg("spin").run().assert_clean().stdout, "done\n");
        let seconds = scratch.profile("rgmon.pb").self_seconds("spin_in_c");
        assert_timing!(seconds > 0.2, "{seconds} s");
        let outcome = command().arg(&next.path).arg("show").run().assert_clean();
        assert_eq!(outcome.number::<u32>("timer"), 0);
    });
}
