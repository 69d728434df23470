//! In random trees of processes, every call is in the result once, however they live and end.

use std::fs;
use std::ops::RangeInclusive;
use std::os::unix::fs::PermissionsExt;

use fastrand::Rng;
use rgmon_tests::{Link, Scratch};

use crate::support::*;

const SEEN_ENDS: [&str; 7] = ["", "exit=3", "_exit", "quick_exit", "abort", "raise=11", "raise=15"];
const UNSEEN_ENDS: [&str; 2] = ["raise=9", "raw_exit"];

/// What a process may still do. It hands that down to its children.
#[derive(Clone, Copy)]
struct Freedom {
    depth: u32,
    is_root: bool,
    /// It may change its root or its network, but not both, or nothing could reach the command.
    may_hide: bool,
    has_files: bool,
}

/// Writes the steps of `tree.c`, and notes what they should leave.
struct Author {
    random: Rng,
    /// The calls of `work` are exact. Those of `doomed` are made by programs that end unseen, and
    /// only those before a dump are certain, as so little CPU time follows.
    work: u64,
    doomed: RangeInclusive<u64>,
    processes: RangeInclusive<u64>,
}

impl Author {
    fn process(&mut self, mut freedom: Freedom) -> Vec<String> {
        let (mut steps, mut has_written) = (Vec::new(), false);
        loop {
            let execs = freedom.has_files && self.random.u8(..4) == 0;
            let is_doomed = !execs && self.random.u8(..4) == 0;
            has_written |= self.program(&mut steps, &mut freedom, is_doomed, execs);
            if !execs {
                let ends = if is_doomed { &UNSEEN_ENDS[..] } else { &SEEN_ENDS };
                steps.push(ends[self.random.usize(..ends.len())].into());
                self.processes =
                    self.processes.start() + u64::from(has_written)..=self.processes.end() + 1;
                return steps;
            }
            steps.push("exec".into());
        }
    }

    /// Adds the steps up to an end or an `exec`. Says whether it is sure to write a profile.
    fn program(
        &mut self,
        steps: &mut Vec<String>,
        freedom: &mut Freedom,
        is_doomed: bool,
        execs: bool,
    ) -> bool {
        let (mut calls, mut dumped) = (0, 0);
        for _ in 0..self.random.u8(1..6) {
            let more = self.random.u64(1..1000);
            steps.push(format!("{}={more}", if is_doomed { "doomed" } else { "work" }));
            calls += more;
            match self.random.u8(..10) {
                0..4 if freedom.depth > 0 => {
                    let child = self.process(Freedom { depth: freedom.depth - 1, ..*freedom });
                    steps.push(format!("fork={}", child.len()));
                    steps.extend(child);
                }
                4 => {
                    steps.push("dump".into());
                    dumped = calls;
                }
                5 => steps.push("failed_exec".into()),
                6 => steps.push("chdir=/".into()),
                7 if freedom.is_root => {
                    steps.push(format!("setuid={}", self.random.u32(65000..65003)));
                    freedom.is_root = false;
                }
                8 | 9 if freedom.is_root && freedom.may_hide => {
                    freedom.may_hide = false;
                    freedom.has_files = execs || self.random.bool();
                    steps.push(
                        if freedom.has_files { "own_network" } else { "chroot=/proc" }.into(),
                    );
                }
                _ => {}
            }
        }
        match is_doomed {
            true => self.doomed = self.doomed.start() + dumped..=self.doomed.end() + calls,
            false => self.work += calls,
        }
        !is_doomed || dumped > 0
    }
}

fn check_trees(seeds: std::ops::Range<u64>, is_root: bool) {
    let scratch = Scratch::new();
    let program = scratch.build("command/tree.c").link(Link::Archive).compile();
    fs::set_permissions(scratch.dir(), PermissionsExt::from_mode(0o777)).unwrap();
    for seed in seeds {
        for (is_under_run, merge) in [(true, ""), (true, "1"), (false, "1"), (false, "")] {
            scratch.clear();
            let mut author =
                Author { random: Rng::with_seed(seed), work: 1, doomed: 0..=0, processes: 1..=1 };
            let mut steps = vec!["work=1".to_owned()];
            for _ in 0..4 {
                let child = author.process(Freedom {
                    depth: 2,
                    is_root,
                    may_hide: is_under_run,
                    has_files: true,
                });
                steps.push(format!("fork={}", child.len()));
                steps.extend(child);
            }
            let (command, profiles, gmons) = match (is_under_run, merge) {
                (true, _) => (rgmon(&scratch, "run -q").arg(&program.path), "rgmon.pb", "gmon.out"),
                (false, "1") => (program.command(), "rgmon.pb", "gmon.out"),
                (false, _) => (program.command().env("GMON_OUT_PREFIX", "p"), "rgmon.", "p."),
            };
            let case =
                format!("seed {seed}, run {is_under_run}, merge `{merge}`: {}", steps.join(" "));
            let command =
                command.args(&steps).env("RGMON_MERGE", merge).env("RGMON_DIR", scratch.dir());
            command.run().assert_clean();

            let report = Report::of(&scratch, &scratch.files_starting(profiles).join(" "));
            let flat = program.gprof(scratch.files_starting(gmons));
            let doomed = report
                .names()
                .contains(&"doomed")
                .then(|| report.calls("doomed"))
                .flatten()
                .unwrap_or(0);
            assert_eq!(
                [report.calls("work"), Some(flat.calls("work"))],
                [Some(author.work); 2],
                "{case}"
            );
            assert!(
                author.doomed.contains(&doomed) && flat.calls("doomed") == doomed,
                "{doomed} in {case}"
            );
            let processes = report.0["processes"].as_u64().unwrap();
            assert!(author.processes.contains(&processes), "{processes} processes in {case}");
            assert!(
                profiles != "rgmon.pb" || scratch.files() == ["gmon.out", "rgmon.pb"],
                "{case}"
            );
        }
    }
}

#[test]
fn processes_fork_exec_dump_move_and_end_in_every_way() {
    check_trees(0..5, false);
}

#[test]
#[ignore = "needs root"]
fn they_also_change_their_user_root_and_network() {
    check_trees(5..15, true);
}
