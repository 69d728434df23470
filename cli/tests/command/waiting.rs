//! `rgmon run --wall` on `waits.c`, which measures its own waits and checks that none ends early.

use std::os::unix::process::CommandExt;

use rgmon_tests::{Link, Outcome, Program, Run, Scratch};
use serde_json::Value;

use crate::support::*;

fn build(scratch: &Scratch, link: Link) -> Program<'_> {
    scratch.build("command/waits.c").link(link).flags(["-O2", "-g", "-ldl"]).compile()
}

fn watch(scratch: &Scratch, program: &Program, words: &str) -> (Outcome, Report) {
    let command = rgmon(scratch, "run -q --wall").arg(&program.path).args(words.split(' '));
    let (outcome, report) = (command.run().assert_clean(), Report::of(scratch, ""));
    for thread in report.list("threads").iter().filter(|thread| !thread["tid"].is_null()) {
        assert_fits(thread, number(&report.0["wall_seconds"]));
    }
    (outcome, report)
}

/// The thread's CPU time, waiting and queued time.
fn life_of(thread: &Value) -> f64 {
    ["seconds", "wait_seconds", "queued_seconds"].iter().map(|key| number(&thread[key])).sum()
}

/// Each end of a life may be off by a millisecond and a tenth. Sampled CPU time is left out, as
/// a short thread's may be another's. A debug build checks the exact sum as it makes the profile.
#[track_caller]
fn assert_fits(thread: &Value, life: f64) {
    let off_cpu = life_of(thread) - number(&thread["seconds"]);
    assert!(off_cpu <= 1.2 * life + 0.004, "{thread:#} lived for {life} s");
}

impl Report {
    #[track_caller]
    fn waited(&self, function: &str) -> f64 {
        number(&self.function(function)["total_wait_seconds"])
    }

    /// The kind and target of the function's longest wait, and the call path there.
    #[track_caller]
    fn main_wait(&self, function: &str) -> (&str, &str, Vec<&str>) {
        fn list(value: &Value) -> &[Value] {
            value.as_array().expect("a list")
        }
        let waits = self.list("waits").iter();
        let paths =
            waits.flat_map(|wait| list(&wait["paths"]).iter().map(move |path| (wait, path)));
        let (wait, path) = paths
            .filter(|(_, path)| list(&path["functions"]).iter().any(|name| name == function))
            .max_by(|a, b| number(&a.1["seconds"]).total_cmp(&number(&b.1["seconds"])))
            .unwrap_or_else(|| panic!("{function} never waits in {:#}", self.0["waits"]));
        // The helper that sleeps is inlined into each caller.
        let names = list(&path["functions"])
            .iter()
            .filter_map(Value::as_str)
            .filter(|it| *it != "sleep_us");
        (wait["kind"].as_str().unwrap(), wait["target"].as_str().unwrap_or(""), names.collect())
    }
}

/// Only a time may be noisy, so `measure` asserts all else itself, on each try. The margin allows
/// for a busy machine and a debug build; the benchmark measures how close the times really are.
fn assert_times_agree(functions: &[&str], measure: impl Fn() -> (Outcome, Report)) {
    let mut misses = Vec::new();
    let agrees = |_| {
        let (outcome, report) = measure();
        let ratios =
            functions.iter().map(|name| (name, report.waited(name) / outcome.number::<f64>(name)));
        let earlier = misses.len();
        misses.extend(ratios.filter(|(_, ratio)| !(0.8..1.25).contains(ratio)));
        misses.len() == earlier
    };
    assert!((0..3).any(agrees), "measured over true: {misses:?}");
}

#[test]
fn each_kind_of_wait_has_its_time_its_target_and_its_stack() {
    // `*` stands for a number that changes from run to run.
    let expected = [
        ("on_mutex", "lock", "thread PARTNER"),
        ("on_rwlock", "lock", "thread PARTNER"),
        ("on_file_lock", "lock", "*/data"),
        ("on_condition", "condition", ""),
        ("on_stdio", "read", "pipe:[*]"),
        ("on_barrier", "condition", ""),
        ("on_full_pipe", "write", "pipe:[*]"),
        ("on_join", "thread", "thread PARTNER"),
        ("on_socket", "poll", "tcp 127.0.0.1:PORT"),
        ("on_raw_call", "poll", "epoll"),
        ("on_child", "child", "process *"),
    ];
    for link in [Link::Plain, Link::Glibc, Link::Static] {
        let scratch = Scratch::new();
        let program = build(&scratch, link);
        assert_times_agree(&expected.map(|wait| wait.0), || {
            let (outcome, report) = watch(&scratch, &program, "kinds");
            for (function, kind, target) in expected {
                let target = target.replace("PARTNER", &outcome.number::<String>("partner"));
                let target =
                    regex::escape(&target.replace("PORT", &outcome.number::<String>("port")));
                let target =
                    regex::Regex::new(&format!("^{}$", target.replace(r"\*", ".+"))).unwrap();
                let found = report.main_wait(function);
                assert!(
                    found.0 == kind && target.is_match(found.1),
                    "{link:?} {function}: {found:?}"
                );
                let path = found.2.join(" ");
                assert!(path.contains(&format!("{function} each_kind main")), "{link:?}: {path}");
            }
            assert_eq!(report.calls("on_mutex"), (link != Link::Plain).then_some(1));
            (outcome, report)
        });
    }
}

#[test]
fn waits_from_50_microseconds_to_a_second_have_their_time() {
    let scratch = Scratch::new();
    let program = build(&scratch, Link::Glibc);
    assert_times_agree(&["tiny", "small", "medium", "large"], || {
        watch(&scratch, &program, "lengths")
    });
}

#[test]
fn the_disk_is_named_with_its_file() {
    // The usual temporary folder may be in memory.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let scratch = Scratch::new();
    let program = build(&scratch, Link::Glibc);
    let data = folder.path().canonicalize().unwrap().join("data");
    std::os::unix::fs::symlink(&data, scratch.path("data")).unwrap();
    assert_times_agree(&["on_disk"], || {
        let (outcome, report) = watch(&scratch, &program, "disk");
        assert_eq!(
            report.main_wait("on_disk"),
            ("disk", data.to_str().unwrap(), vec!["on_disk", "main"])
        );
        (outcome, report)
    });
}

#[test]
#[ignore = "needs clang"]
fn awkward_frames_are_passed_and_one_that_cannot_be_is_marked() {
    for (compiler, level) in [("gcc", "-O2"), ("gcc", "-O0"), ("clang", "-O2")] {
        let scratch = Scratch::new();
        let program = scratch.build("command/waits.c").compiler(compiler).link(Link::Glibc);
        let program = program.flags([level, "-ldl"]).compile();
        let (_, report) = watch(&scratch, &program, "frames");
        let folded = output(&scratch, "export --wall --idle --format folded");
        let check = |function: &str, is_right: fn(&str) -> bool| {
            let stacks = folded.lines().filter(|line| line.contains(";[sleep] "));
            let callers: Vec<_> = stacks
                .filter_map(|line| Some(line.split_once(&format!(";{function};"))?.0))
                // Old return addresses in a frame can look like recursion, hence the mark.
                .map(|callers| callers.trim_end_matches(";[truncated]"))
                .collect();
            assert!(
                !callers.is_empty() && callers.into_iter().all(is_right),
                "{compiler} {level}, {function}:\n{folded}"
            );
        };
        for function in
            ["with_alloca", "with_alignment", "with_large_frame", "with_recursion", "without_rules"]
        {
            check(function, |it| it.starts_with("_start;") && it.ends_with(";main;each_frame"));
        }
        check("in_handler", |it| it.contains(";main;each_frame;") && !it.contains("librgmon"));
        check("unfathomable", |it| it == "[truncated]");
        assert_mentions(&report.0["warnings"].to_string(), &["could not be finished"]);
        assert_mentions(&folded, &["with_recursion;[truncated];with_recursion"]);
    }
}

#[test]
fn new_threads_libraries_children_and_programs_are_followed() {
    let scratch = Scratch::new();
    let program = build(&scratch, Link::Glibc);
    // The second library takes the address of the first.
    let plugins = ["in_library_a", "in_library_b"].map(|name| {
        let build = scratch.build("command/waits.c").flags([format!("-DPLUGIN={name}")]);
        build.shared_library(&format!("{name}.so")).display().to_string()
    });
    assert_times_agree(&["in_new_thread", "in_library_a", "in_library_b", "after_exec"], || {
        let (outcome, report) =
            watch(&scratch, &program, &format!("changes {}", plugins.join(" ")));
        assert_eq!(
            report.main_wait("in_library_b").2,
            ["in_library_b", "plugin", "call_plugin", "main"]
        );
        assert_eq!(report.main_wait("after_exec").2, ["after_exec", "main"]);
        assert_eq!(report.list("process_list").len(), 2);
        let modules = output(&scratch, "report --wall --modules");
        assert_eq!(modules.matches(" libc.so.6 ").count(), 1, "{modules}");
        (outcome, report)
    });
}

#[test]
fn an_exec_from_another_thread_changes_no_time_after_it() {
    let scratch = Scratch::new();
    let program = build(&scratch, Link::Plain);
    for spins in ["0 800", "800 0"] {
        assert_times_agree(&["spin_and_sleep"], || {
            watch(&scratch, &program, &format!("exec_in_thread {spins}"))
        });
    }
}

#[test]
fn a_thread_for_each_request_is_no_idle_pool_and_has_whole_stacks() {
    let scratch = Scratch::new();
    let program = build(&scratch, Link::Glibc);
    // A starved watcher misses short threads, so the time may be tried again. The stacks may not.
    let waited = |_| {
        let command = rgmon(&scratch, "run -q --wall").arg(&program.path);
        // This is about the watcher alone.
        command.arg("churn").env("RGMON_PAUSED", "1").run().assert_clean();
        let report = Report::of(&scratch, "");
        assert!(!report.0["waits"].to_string().contains("[truncated]"), "{:#}", report.0["waits"]);
        assert_mentions(&output(&scratch, "report --wall"), &["serve_request"]);
        report.waited("serve_request")
    };
    let distance = |seconds: &f64| (seconds - 4.0).abs();
    let closest = (0..4).map(waited).min_by(|a, b| distance(a).total_cmp(&distance(b)));
    assert_about(closest.unwrap(), 4.0);
}

#[test]
fn random_short_threads_and_workers_keep_their_own_lives_and_all_their_waiting() {
    let scratch = Scratch::new();
    let program = scratch.build("command/random_lives.c").link(Link::Plain).compile();
    let cpus = std::thread::available_parallelism().unwrap().get();
    for (seed, rivals) in [(1, 0), (2, 0), (3, cpus), (4, cpus)] {
        // Only the totals are noisy. No thread may outgrow its life on any try.
        let mut ratios = Vec::new();
        let totals_agree = |_| {
            let (outcome, report) = watch(&scratch, &program, &format!("{seed} {rivals}"));
            let (mut slept, mut recorded) = (0.0, 0.0);
            for line in outcome.stdout.lines() {
                let numbers: Vec<f64> = line.split(' ').map(|it| it.parse().unwrap()).collect();
                let [tid, life, sleep] = numbers[..] else { panic!("{line}") };
                for thread in report.list("threads").iter().filter(|it| it["tid"] == tid as u64) {
                    assert_fits(thread, life);
                    recorded += number(&thread["wait_seconds"]);
                }
                slept += sleep;
            }
            let both = [recorded / slept, report.waited("nap") / slept];
            ratios.push(both);
            both.iter().all(|ratio| (0.8..1.25).contains(ratio))
        };
        assert!((0..3).any(totals_agree), "seed {seed}: measured over true: {ratios:?}");
        println!("seed {seed}: {ratios:.2?}");
    }
}

#[test]
fn a_restarted_call_keeps_its_kind_and_target() {
    let scratch = Scratch::new();
    let (_, report) = watch(&scratch, &build(&scratch, Link::Plain), "restarts");
    for (function, kind, target) in [
        ("in_poll", "poll", "pipe:[".into()),
        ("in_large_poll", "poll", "9 descriptors".into()),
        ("in_sleep", "sleep", String::new()),
        ("in_old_sleep", "sleep", String::new()),
        ("in_timed_lock", "lock", format!("thread {}", report.0["pid"])),
    ] {
        let found = report.main_wait(function);
        assert!(found.0 == kind && found.1.starts_with(&target), "{function}: {found:?}");
    }
}

#[test]
fn the_runtimes_own_waits_are_not_the_programs() {
    for link in [Link::Shared, Link::Static] {
        let scratch = Scratch::new();
        let command = rgmon(&scratch, "run -q --wall -o outer.pb env -i RGMON_MERGE=1");
        command.arg(build(&scratch, link).path).arg("hold_up").run().assert_success();
        let report = Report::of(&scratch, "outer.pb");
        assert_eq!(report.main_wait("[rgmon]"), ("other", "the profiler", vec!["[rgmon]"]));
        assert_about(report.waited("[rgmon]"), 0.8);
        let targets = report.list("waits").iter().map(|wait| wait["target"].to_string());
        assert_eq!(targets.filter(|target| target.contains("gmon.")).count(), 0);
    }
}

#[test]
fn an_old_kernel_still_gives_the_disk_and_never_calls_cpu_time_queued() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let scratch = Scratch::new();
    let old = scratch.build("command/old_kernel.c").link(Link::Plain).shared_library("old.so");
    let program = build(&scratch, Link::Plain);
    let watch = |mode: &str| {
        let command = rgmon(&scratch, "run -q --wall").arg(&program.path).args(mode.split(' '));
        (command.env("LD_PRELOAD", &old).run().assert_clean(), Report::of(&scratch, ""))
    };
    std::os::unix::fs::symlink(folder.path().join("data"), scratch.path("data")).unwrap();
    assert_eq!(watch("uncached").1.main_wait("on_uncached").0, "disk");
    assert_times_agree(&["on_mutex", "on_stdio", "on_child"], || watch("kinds"));
    let (_, report) = watch("spin 1000");
    let (life, wall) = (life_of(&report.list("threads")[0]), number(&report.0["wall_seconds"]));
    assert!((0.7..1.1).contains(&(life / wall)), "{life} s of {wall} s");
}

#[test]
fn a_program_that_gives_no_profile_shows_its_cpu_time_beside_its_waits() {
    let scratch = Scratch::new();
    // `env` has a profile, and the shell's child has none.
    let command = rgmon(&scratch, "run -q --wall env -i /bin/sh -c").arg("$0 spin 300 & wait");
    command.arg(build(&scratch, Link::Plain).path).run().assert_success();
    let report = Report::of(&scratch, "");
    assert_about(report.self_seconds("[not sampled]"), 0.3);
    assert_about(number(&report.0["cpu_seconds"]), 0.3);
}

#[test]
#[ignore = "needs musl-gcc"]
fn musl_has_no_unwind_rules_and_still_shows_who_waits() {
    let scratch = Scratch::new();
    let source = rgmon_tests::repository().join("examples/waiting/shop.c");
    let program = scratch.build(source).compiler("musl-gcc").link(Link::Plain).flags(["-DFIXED"]);
    let (_, report) = watch(&scratch, &program.compile(), "");
    let (kind, _, path) = report.main_wait("fetch_price");
    assert!(kind == "sleep" && path.join(" ").contains("fetch_price book_order clerk"), "{path:?}");
    assert_eq!(report.main_wait("main").0, "thread");
}

#[test]
fn an_idle_pool_is_one_line_and_each_threads_life_adds_up() {
    let scratch = Scratch::new();
    let (_, report) = watch(&scratch, &build(&scratch, Link::Glibc), "pool 200 100 10000");
    let text = output(&scratch, "report --wall");
    assert_mentions(&text, &["slow_step ← main", "200 idle threads only waited"]);
    assert_mentions(&output(&scratch, "report --wall --idle"), &["condition idle_worker"]);
    assert!(!text.contains("condition"), "{text}");

    let threads = report.list("threads");
    let main = threads.iter().find(|thread| thread["tid"] == report.0["pid"]).unwrap();
    let life = life_of(main);
    assert_about(life, number(&report.0["wall_seconds"]));
    assert_about(report.waited("idle_worker"), 200.0 * life);
    assert_eq!(threads.iter().filter(|thread| thread["wait_seconds"] != 0.0).count(), 201);
}

#[test]
#[ignore = "needs util-linux"]
fn preemption_is_never_called_waiting() {
    let scratch = Scratch::new();
    let program = build(&scratch, Link::Plain);
    let (_, report) = watch(&scratch, &program, "crowded");
    assert!(number(&report.0["wait_seconds"]) < 0.05, "{:#}", report.0["waits"]);
    assert!(number(&report.0["queued_seconds"]) > 0.8, "{:#}", report.0["threads"]);

    // A rival on the same CPU, which the niced program gets little of.
    let cpu = rustix::thread::sched_getcpu().to_string();
    let _rival = Run::new("taskset").args(["-c", &cpu, "sh", "-c", "while :; do :; done"]).spawn();
    let niced = rgmon(&scratch, &format!("run taskset -c {cpu} nice -n 6")).arg(&program.path);
    let summary = niced.arg("spin").run().assert_success().stderr;
    assert!(
        summary.contains("other work had the CPUs") && !summary.contains("waited"),
        "{summary}"
    );
}

#[test]
fn a_plain_run_that_waits_suggests_wall() {
    let scratch = Scratch::new();
    let summary = rgmon(&scratch, "run sleep 1").run().assert_success().stderr;
    assert_mentions(&summary, &["The program mostly waited", "`--wall`"]);
    assert_refused(rgmon(&scratch, "report --wall").run(), &["no record of waiting", "run --wall"]);
    let report = Report::of(&scratch, "");
    assert!(
        ["wait_seconds", "queued_seconds", "waits"]
            .iter()
            .all(|key| report.0.get(key) == Some(&Value::Null))
    );
}

#[test]
#[ignore = "needs root"]
fn an_ordinary_user_may_watch_and_is_told_of_a_process_that_is_closed() {
    let scratch = Scratch::new();
    let program = build(&scratch, Link::Glibc);
    let copy = scratch.bin().join("rgmon");
    Run::new("install").arg(RGMON).arg(&copy).run().assert_clean();
    let as_nobody = |words: &str| {
        let command = scratch.command(&copy).args(["run", "-q", "--wall"]).arg(&program.path);
        let command = command.args(words.split(' ')).current_dir(scratch.tmp());
        let outcome = command.configure(|it| _ = it.uid(65534).gid(65534)).run().assert_success();
        (outcome.stderr, Report::from(rgmon(&scratch, "report --json").current_dir(scratch.tmp())))
    };
    let (messages, report) = as_nobody("pool 0 1 300000");
    assert_eq!((&*messages, report.main_wait("slow_step").2), ("", vec!["slow_step", "main"]));
    let (messages, report) = as_nobody("undumpable");
    assert_mentions(&messages, &["cannot watch process", "not dumpable", "as root"]);
    assert_about(report.total_seconds("spin"), 0.1);
}

#[test]
fn threads_that_end_while_they_are_seldom_looked_at_keep_their_waiting() {
    let scratch = Scratch::new();
    let program = build(&scratch, Link::Plain);
    // All end in one gap between two rounds, so their errors do not even out.
    let mut means = (0..3).map(|_| watch(&scratch, &program, "many").1.waited("long_nap") / 600.0);
    assert!(means.any(|mean| (0.68..1.1).contains(&mean)), "it was never near 0.8 s");
}
