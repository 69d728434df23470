//! The time of OpenMP's workers goes under the function that holds the region.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use rgmon_tests::{Link, Scratch};
use serde_json::Value;

use crate::support::*;
use crate::synthetic::Synthetic;

/// Makes both runtimes spin at barriers, however few the CPUs are.
const SPINNING: [(&str, &str); 3] =
    [("OMP_WAIT_POLICY", "active"), ("KMP_BLOCKTIME", "infinite"), ("KMP_USE_YIELD", "0")];
const SLEEPING: [(&str, &str); 1] = [("OMP_WAIT_POLICY", "passive")];

/// Builds with `-O2`, and so with inlining and tail calls.
fn build(scratch: &Scratch, source: &str, compiler: &str, link: Link, flags: &str) -> PathBuf {
    let build = scratch.build(format!("command/{source}")).compiler(compiler).link(link);
    let usual = ["-fopenmp", "-O2", "-foptimize-sibling-calls"];
    build.flags(usual).flags(flags.split_whitespace()).compile().path
}

fn run(scratch: &Scratch, options: &str, program: &Path, case: &str) {
    let command = rgmon(scratch, &format!("run --quiet {options}")).envs(SLEEPING);
    command.arg(program).arg(case).run().assert_clean();
}

/// The lines of the folded export: each stack's functions, outermost first, and its seconds.
struct Stacks(BTreeMap<String, f64>);

impl Stacks {
    fn of(scratch: &Scratch, words: &str) -> Self {
        rgmon(scratch, &format!("export -o stacks.folded {words}")).run().assert_success();
        let text = fs::read_to_string(scratch.path("stacks.folded")).expect("the export");
        let line = |line: &str| {
            let (frames, micros) = line.rsplit_once(' ').expect("a stack and its time");
            (frames.to_owned(), micros.parse::<f64>().expect("a number") / 1e6)
        };
        Self(text.lines().map(line).collect())
    }

    /// The time of the stacks that have `path`, in which `*` stands for the rest of one name.
    fn under(&self, path: &str) -> f64 {
        let pattern = format!("(^|;){}(;|$)", regex::escape(path).replace(r"\*", "[^;]*"));
        let pattern = regex::Regex::new(&pattern).expect("a pattern");
        self.0.iter().filter(|(frames, _)| pattern.is_match(frames)).map(|(_, time)| time).sum()
    }

    /// The margin is narrow enough to tell the time of all threads from that of one.
    #[track_caller]
    fn assert_has(&self, path: &str, expected: f64) {
        let seconds = self.under(path);
        let is_near = (0.7 * expected..1.4 * expected).contains(&seconds);
        assert!(is_near, "{path} has {seconds} s, not {expected} s: {:#?}", self.0);
    }
}

fn check_shapes(compiler: &str, link: Link, flags: &str) -> Scratch {
    let scratch = Scratch::new();
    run(&scratch, "--hz 250", &build(&scratch, "openmp.c", compiler, link, flags), "shapes");
    let stacks = Stacks::of(&scratch, "--hide omp_outlined_debug__\\.[0-9]");
    // Only gcc's names tell of an inlined holder without debug information.
    let knows_inlined = compiler == "gcc" || flags.contains("-g");
    for (path, seconds) in [
        ("main;light;shared;shared.*;work", 0.12),
        ("main;heavy;shared;shared.*;work", 0.36),
        ("main;two_regions;two_regions.*", 0.3),
        (if knows_inlined { "main;host;inlined;inlined.*" } else { "main;host;host.*" }, 0.2),
        ("main;jumps;jumps.*;work", 0.2),
        ("main;outer;outer.*;inner;inner.*", 0.24),
        ("main;outer;outer.*;outer.*", 0.16),
        ("spawn;spawn.*", 0.3),
    ] {
        stacks.assert_has(path, seconds);
    }
    let report = Report::of(&scratch, "");
    let (sampled, cpu) = (number(&report.0["sampled_seconds"]), number(&report.0["cpu_seconds"]));
    assert!(sampled < 1.05 * cpu, "{sampled} s sampled of {cpu} s");
    if link != Link::Plain {
        let calls = ["shared", "two_regions", "jumps", "inner"].map(|name| report.calls(name));
        assert_eq!(calls, [2, 1, 1, 2].map(Some));
    }
    scratch
}

#[test]
#[ignore = "needs valgrind"]
fn gccs_regions_are_under_their_holders_in_every_view() {
    let scratch = check_shapes("gcc", Link::Preloaded, "-g");
    let report = Report::of(&scratch, "");
    // The body is called once by each thread.
    assert_eq!(report.edge("shared", "shared._omp_fn.0")["calls"], 4);
    assert_eq!(report.edge("jumps._omp_fn.0", "work")["calls"], 2);
    assert_eq!(report.edge("outer._omp_fn.0", "outer._omp_fn.1")["calls"], 4);

    let total = report.total_seconds("heavy");
    let focused = Report::of(&scratch, "--focus ^heavy$");
    assert_eq!(number(&focused.0["sampled_seconds"]), total);
    assert_eq!(focused.list("threads").len(), 2);

    rgmon(&scratch, "export -o copy.pprof").run().assert_success();
    assert_eq!(Stacks::of(&scratch, "copy.pprof").0, Stacks::of(&scratch, "").0);
    rgmon(&scratch, "export --format callgrind -o calls").run().assert_success();
    let annotate = scratch.command("callgrind_annotate").args(["--inclusive=yes", "calls"]);
    let text = annotate.run().assert_success().stdout;
    let row = text.lines().find(|row| row.contains(":heavy ")).expect("a row for heavy");
    let percent = row.split(['(', '%']).nth(1).and_then(|it| it.trim().parse::<f64>().ok());
    let share = total / number(&report.0["sampled_seconds"]);
    assert!((percent.expect("a share") / 100.0 - share).abs() < 0.01, "{share}: {row}");
}

#[test]
fn gccs_regions_need_neither_counts_nor_debug_information() {
    check_shapes("gcc", Link::Plain, "");
}

#[test]
#[ignore = "needs clang"]
fn clangs_regions_are_under_their_holders() {
    check_shapes("clang", Link::Preloaded, "-g");
    check_shapes("clang", Link::Plain, "-fno-pie -no-pie");
    check_shapes("clang", Link::Plain, "-g -O0");
}

#[test]
fn a_stripped_programs_workers_are_under_its_entry_point() {
    let scratch = Scratch::new();
    run(&scratch, "", &build(&scratch, "openmp.c", "gcc", Link::Plain, "-s"), "heavy");
    Stacks::of(&scratch, "").assert_has("__libc_start_main", 0.36);
}

#[test]
#[ignore = "needs clang"]
fn cpp_holders_are_found() {
    for (compiler, flags) in
        [("g++", "-g"), ("g++", "-g -DINLINED -fno-ipa-icf"), ("clang++", "-g")]
    {
        let scratch = Scratch::new();
        let program = build(&scratch, "openmp.cpp", compiler, Link::Preloaded, flags);
        run(&scratch, "--hz 250", &program, "");
        let stacks = Stacks::of(&scratch, "");
        for holder in [
            "grid::Field::smooth(int)",
            "grid::Field::smooth(double)",
            "(anonymous namespace)::hidden",
            "Mesh::Mesh",
            "with_lambda;with_lambda*operator()*",
        ] {
            stacks.assert_has(&format!("main;{holder};*clone .*omp*"), 0.12);
        }
    }
}

#[test]
#[ignore = "needs gfortran"]
fn fortran_holders_are_found() {
    for flags in ["-g", ""] {
        let scratch = Scratch::new();
        let program = build(&scratch, "openmp.f90", "gfortran", Link::Preloaded, flags);
        run(&scratch, "--hz 250", &program, "");
        let stacks = Stacks::of(&scratch, "");
        for path in ["solver::relax;solver::relax.*", "polish*;polish.*", "MAIN__._omp_fn.0"] {
            let body = stacks.under(path.rsplit(';').next().expect("a name"));
            assert!(stacks.under(&format!("MAIN__;{path}")) > 0.9 * body, "{:#?}", stacks.0);
        }
    }
}

#[test]
#[ignore = "needs clang"]
fn a_region_in_which_the_starting_thread_is_not_sampled_is_still_under_its_holder() {
    for compiler in ["gcc", "clang"] {
        let scratch = Scratch::new();
        run(&scratch, "", &build(&scratch, "openmp.c", compiler, Link::Preloaded, ""), "delegate");
        Stacks::of(&scratch, "").assert_has("main;manage;delegate;delegate.*;deputy", 0.2);

        let plain = build(&scratch, "openmp.c", compiler, Link::Plain, "");
        run(&scratch, "", &plain, "delegate");
        Stacks::of(&scratch, "").assert_has("delegate;delegate.*;deputy", 0.2);
        // Without counts, the starting thread's wait at the barrier tells the callers.
        run(&scratch, "--wall", &plain, "delegate");
        Stacks::of(&scratch, "").assert_has("main;manage;delegate;delegate.*;deputy", 0.2);
    }
}

#[test]
fn a_workers_waiting_is_under_the_holder_only_while_it_is_in_the_region() {
    let scratch = Scratch::new();
    run(&scratch, "--wall", &build(&scratch, "openmp.c", "gcc", Link::Plain, "-g"), "naps");
    let stacks = Stacks::of(&scratch, "--wall --idle");
    assert_about(stacks.under("main;naps;naps._omp_fn.0;usleep"), 0.3);
    assert!(stacks.under("start_thread") > 0.15, "{:#?}", stacks.0);
}

#[test]
fn a_gmon_out_has_its_bodies_under_their_holders() {
    let scratch = Scratch::new();
    let flags = ["-fopenmp", "-g"];
    let program = scratch.build("command/openmp.c").flags(flags).name("prog").compile();
    program.command().envs(SLEEPING).arg("heavy").run().assert_success();
    let words = format!("gmon.out --exe {}", program.path.display());
    Stacks::of(&scratch, &words).assert_has("main;heavy;shared;shared._omp_fn.0;work", 0.36);
}

#[test]
fn each_rank_keeps_its_own_callers_in_a_sum() {
    let scratch = Scratch::new();
    let program = build(&scratch, "openmp.c", "gcc", Link::Preloaded, "-g");
    for (rank, case) in [("0", "light"), ("1", "heavy")] {
        let command = rgmon(&scratch, &format!("run --quiet --hz 250 -o {rank}.pb")).envs(SLEEPING);
        command.env("PMI_RANK", rank).arg(&program).arg(case).run().assert_clean();
    }
    let report = Report::of(&scratch, "0.pb 1.pb --focus ^light$");
    let pids: Vec<&Value> = report.list("threads").iter().map(|thread| &thread["pid"]).collect();
    assert!(pids.len() == 2 && pids[0] == pids[1], "{pids:?}");
    Stacks::of(&scratch, "0.pb 1.pb").assert_has("main;heavy;shared;shared.*;work", 0.36);
}

#[test]
#[ignore = "needs clang"]
fn a_triangular_loop_shows_its_imbalance_though_idle_threads_spin() {
    for compiler in ["gcc", "clang"] {
        let scratch = Scratch::new();
        let program = build(&scratch, "openmp.c", compiler, Link::Preloaded, "-g");
        let command = rgmon(&scratch, "run --quiet --hz 250").envs(SPINNING);
        command.arg(program).arg("triangle").run().assert_clean();
        let report = Report::of(&scratch, "--threads");
        let [region] = report.list("openmp_regions") else { panic!("{:#}", report.0) };
        assert!(number(&region["least_seconds"]) < 0.1, "{region:#}");
        assert_about(number(&region["mean_seconds"]), 0.16);
        assert_about(number(&region["greatest_seconds"]), 0.28);
        assert_about(number(&region["imbalance"]), 1.0 - 0.16 / 0.28);
    }
}

const WORKER: &str = "libc!start_thread gomp_thread_start";

/// Each of three threads has 400 ms, of which it works 100, 400 and none.
fn uneven() -> Synthetic {
    Synthetic::new()
        .time("main a relax GOMP_parallel relax._omp_fn.0:9", 75)
        .time("main b relax GOMP_parallel relax._omp_fn.0:9", 25)
        .time("main a relax gomp_team_end gomp_barrier_wait", 300)
        .thread(8, "prog")
        .time(&format!("{WORKER} relax._omp_fn.0:9 kernel"), 400)
        .thread(9, "prog")
        .time(&format!("{WORKER} relax._omp_fn.0:9 GOMP_barrier libc!sched_yield"), 100)
        .time(&format!("{WORKER} gomp_barrier_wait"), 300)
}

#[test]
fn workers_time_is_shared_among_callers_as_the_starting_threads_is() {
    let scratch = uneven().into_scratch();
    let stacks = Stacks::of(&scratch, "--thread 8").0.into_iter().collect::<Vec<_>>();
    let through = |caller| format!("main;{caller};relax;relax._omp_fn.0;kernel");
    assert_eq!(stacks, [(through("a"), 0.3), (through("b"), 0.1)]);
    let report = Report::of(&scratch, "");
    assert_eq!(number(&report.0["sampled_seconds"]), 1.2);
    // A worker that waits between regions is in none.
    assert_eq!(report.total_seconds("relax"), 0.9);
}

#[test]
fn the_imbalance_leaves_barriers_out_and_counts_threads_without_work() {
    let text = output(&uneven().into_scratch(), "report --threads");
    assert_mentions(&text, &["0.000 0.167 0.400 8 58.3% 2 of 3 relax._omp_fn.0 prog.c:9"]);
}

#[test]
fn counts_give_callers_only_as_far_as_they_leave_no_doubt() {
    let scratch = Synthetic::new()
        .time("main a setup", 10)
        .calls("main", "a", 1)
        .calls("main", "b", 1)
        .calls("a", "step", 1)
        .calls("b", "step", 99)
        .calls("step", "relax", 100)
        .thread(8, "prog")
        .time(&format!("{WORKER} relax._omp_fn.0"), 400)
        .into_scratch();
    let stacks = Stacks::of(&scratch, "--thread 8").0;
    assert_eq!(Vec::from_iter(stacks), [("step;relax;relax._omp_fn.0".into(), 0.4)]);
}

#[test]
#[ignore = "needs gfortran"]
fn an_inlined_fortran_program_is_the_holder_of_its_regions() {
    let scratch = Scratch::new();
    run(
        &scratch,
        "",
        &build(&scratch, "openmp_inlined.f90", "gfortran", Link::Preloaded, "-g"),
        "",
    );
    let stacks = Stacks::of(&scratch, "");
    let body = stacks.under("MAIN__._omp_fn.0");
    assert!(body > 0.0 && stacks.under("main;alone;MAIN__._omp_fn.0") == body, "{:#?}", stacks.0);
}

#[test]
fn static_holders_of_one_name_stay_apart() {
    let mut profile = Synthetic::new()
        .time("main helper_a GOMP_parallel body_a", 10)
        .time("main GOMP_parallel body_b", 20);
    for frame in profile.raw.locations.iter_mut().flat_map(|location| &mut location.frames) {
        frame.symbol = match &*frame.symbol {
            "helper_a" => "helper (a.c)".into(),
            "body_a" => "helper._omp_fn.0 (a.c)".into(),
            "body_b" => "helper._omp_fn.0 (b.c)".into(),
            other => other.into(),
        };
    }
    let report = Report::of(&profile.into_scratch(), "");
    let totals = ["helper (a.c)", "helper (b.c)"].map(|name| report.total_seconds(name));
    assert_eq!(totals, [0.01, 0.02]);
}

#[test]
fn tasks_that_run_within_each_other_are_linked() {
    let scratch = Synthetic::new()
        .time("main a GOMP_taskwait a._omp_fn.0", 10)
        .thread(8, "prog")
        .time(&format!("{WORKER} a._omp_fn.0 b GOMP_taskwait b._omp_fn.0"), 20)
        .time(&format!("{WORKER} b._omp_fn.0 a GOMP_taskwait a._omp_fn.0"), 30)
        .into_scratch();
    let stacks = Stacks::of(&scratch, "--thread 8");
    assert_eq!(stacks.under("main;a;a._omp_fn.0;b;b._omp_fn.0"), 0.05);
}
