//! Threads, churn, forks, instrumented handlers and a storm of dumps, all at once.
//!
//! `RGMON_STRESS_SECONDS` sets how long each of the three runs lasts.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use rgmon_tests::{Link, Profile, Program, Running, Scratch};

use crate::support::*;

/// Asks for dumps without pause, and reads the files as they come. Gives the number read.
fn storm(scratch: &Scratch, program: &Program, pid: u32, done: &AtomicBool) -> u32 {
    let (mut files_read, mut most_calls) = (0, 0);
    while !done.load(Relaxed) {
        for _ in 0..200 {
            // SAFETY: kill has no memory effects, and the unreaped child still owns its id.
            unsafe { libc::kill(pid as i32, libc::SIGUSR1) };
            thread::sleep(Duration::from_micros(50));
        }
        // The first dump makes gmon.out last.
        if files_read == 0 && !scratch.path("gmon.out").exists() {
            continue;
        }
        let Ok(bytes) = fs::read(scratch.path(format!("rgmon.{pid}.pb"))) else { continue };
        let calls = Profile::decode(&bytes).calls("steady");
        assert!(calls >= most_calls, "{most_calls} calls became {calls}");
        most_calls = calls;
        // gprof opens its file once, and fails on one that is cut short.
        program.gprof(["gmon.out"]);
        files_read += 2;
    }
    files_read
}

/// Checks and removes each child's files as it ends. Gives the number of children.
fn check_children(scratch: &Scratch, running: &mut Running) -> u32 {
    let mut children = 0;
    while let Some(child) = running.read_line().strip_prefix("child ") {
        let is_its = |name: &String| name.split('.').any(|part| part == child);
        let files: Vec<String> = scratch.files().into_iter().filter(is_its).collect();
        let profiles = files.iter().filter(|name| name.starts_with("rgmon."));
        let counts = profiles
            .map(|name| scratch.profile(name))
            .map(|it| [it.calls("in_child"), it.calls("steady")]);
        assert_eq!(counts.collect::<Vec<_>>(), [[1000, 0]], "{files:?}");
        files.iter().for_each(|name| fs::remove_file(scratch.path(name)).unwrap());
        running.send_line("");
        children += 1;
    }
    children
}

/// Stops the storm even if a check panics.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

fn stress(link: Link, patch: &str) {
    let seconds = std::env::var("RGMON_STRESS_SECONDS").unwrap_or_else(|_| "3".into());
    let limit = Duration::from_secs(seconds.parse::<u64>().expect("whole seconds") + 120);
    let scratch = Scratch::new();
    let program = scratch.build("stress.c").link(link).compile();
    // Each child must have files of its own, however many there are.
    let settings = [("RGMON_HZ", "1000"), ("RGMON_PATCH", patch), ("RGMON_MERGE", "0")];
    let command = program.command().envs(settings);
    let mut running = command.arg(seconds).timeout(limit).spawn();
    assert_eq!(running.read_line(), "ready");

    let (pid, done) = (running.pid(), AtomicBool::new(false));
    thread::scope(|scope| {
        let storm = scope.spawn(|| storm(&scratch, &program, pid, &done));
        let stop_storm = SetOnDrop(&done);
        let children = check_children(&scratch, &mut running);
        drop(stop_storm);
        println!("{children} children; {} files read on the way", storm.join().unwrap());
        assert!(children > 0);
    });

    let outcome = running.finish().assert_clean();
    let tallies = ["steady", "brief", "in_handler"].map(|name| (name, outcome.number(name)));
    println!("{tallies:?}");
    assert_calls(&scratch, &program, &tallies);
    let profile = scratch.profile("rgmon.pb");
    let targets = profile.calls_where(|arc| arc.callee.function.starts_with("target_"));
    assert_eq!(targets, outcome.number::<u64>("targets"));
    assert_eq!(scratch.files().len(), 8, "{:?}", scratch.files());
}

#[test]
fn preloaded() {
    stress(Link::Preloaded, "0");
}

#[test]
fn linked_statically() {
    stress(Link::Static, "0");
}

#[test]
fn patched() {
    stress(Link::Preloaded, "1");
}
