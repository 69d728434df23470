//! The Open POSIX Test Suite. Each test is one C file, whose exit status is its result.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::case::Case;
use crate::tools::names_in;

/// How the names of the chosen interfaces start.
const INTERFACES: [&str; 12] = [
    "aio_",
    "lio_",
    "clock_nanosleep",
    "nanosleep",
    "timer_",
    "fork",
    "pthread_",
    "sem_wait",
    "sem_timedwait",
    "kill",
    "raise",
    "sig",
];

/// How the names of the tests that CI runs start. None of them sleeps for long.
const QUICK: [&str; 10] = [
    "sigaction/8-",
    "sigaction/12-1",
    "sigaction/13-1",
    "sigaltstack/",
    "sigprocmask/",
    "sigpending/",
    "sigset/",
    "pthread_sigmask/",
    "pthread_atfork/1",
    "aio_read/1-",
];

const LEFT_OUT: [&str; 11] = [
    // It sleeps for five minutes.
    "timer_settime/5-3",
    // It waits on a barrier that it never initialised, so it depends on what was last on the stack.
    "pthread_barrier_wait/6-1",
    // These pass uninitialised memory to libc. The first also calls `free` in a signal handler.
    "aio_cancel/3-1",
    "aio_suspend/3-1",
    // It hangs if its last signal finds no thread.
    "pthread_detach/4-3",
    // These send signals before they have installed the handlers.
    "pthread_cond_init/4-2",
    "pthread_mutex_init/5-3",
    "pthread_mutex_lock/3-1",
    // These hang on glibc with no profiler.
    "fork/11-1",
    "pthread_barrier_destroy/2-1",
    "pthread_equal/2-1",
];

/// Files that a test opens, by its name: each one's place in our folder, and in the test's.
const HELPERS: [(&str, &str, &str); 2] = [
    ("sigaltstack/9-1", "built/exec-helper", "conformance/interfaces/sigaltstack/9-buildonly.test"),
    ("fork/7-1", "tree/conformance/interfaces/fork/messcat_src.txt", "messcat_src.txt"),
];

pub fn cases(folder: &Path) -> Result<Vec<Case>> {
    let interfaces = folder.join("tree/conformance/interfaces");
    let mut cases = Vec::new();
    for interface in names_in(&interfaces)? {
        if !INTERFACES.iter().any(|start| interface.starts_with(start)) {
            continue;
        }
        for file in names_in(&interfaces.join(&interface))? {
            let source = interfaces.join(&interface).join(&file);
            if let Some(number) = test_number(&file)
                && keeps_to_itself(&String::from_utf8_lossy(&fs::read(&source)?))
            {
                cases.push(case(folder, &format!("{interface}/{number}"), source));
            }
        }
    }
    cases.retain(|case| !LEFT_OUT.contains(&case.name.as_str()));
    Ok(cases)
}

fn case(folder: &Path, name: &str, source: PathBuf) -> Case {
    let mut case = Case::of_program(name, folder.join("built").join(name.replace('/', "-")), &[]);
    case.build = vec![source, "-I".into(), folder.join("tree/include")];
    let flags = ["-O2", "-pg", "-w", "-std=gnu99", "-D_GNU_SOURCE", "-pthread", "-lrt"];
    case.build.extend(flags.map(PathBuf::from));
    // Some tests count on other headers to include these.
    case.build.extend(["-includesignal.h", "-includesys/stat.h"].map(PathBuf::from));
    case.is_slow = name.starts_with("timer_settime/");
    case.is_quick = QUICK.iter().any(|start| name.starts_with(start));
    for (_, file, place) in HELPERS.iter().filter(|(test, ..)| *test == name) {
        case.files.push((folder.join(file), (*place).into()));
    }
    case
}

/// `8-1` for the file `8-1.c`. Files with other names are not tests.
fn test_number(file: &str) -> Option<&str> {
    let number = file.strip_suffix(".c")?;
    number.split('-').all(|part| part.parse::<u32>().is_ok()).then_some(number)
}

/// False for a test that sets the clock, or signals a process that it names by a fixed number.
fn keeps_to_itself(source: &str) -> bool {
    let code: String = source.split_whitespace().collect();
    let has_fixed_target = |call: &str| {
        code.split(call)
            .skip(1)
            .any(|rest| rest.starts_with(|c: char| c.is_ascii_digit() || c == '-'))
    };
    !["clock_settime(", "settimeofday("].iter().any(|call| code.contains(call))
        && !["kill(", "killpg(", "sigqueue("].into_iter().any(has_fixed_target)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_that_reach_outside_are_left_out() {
        assert!(keeps_to_itself("kill(getpid(), SIGUSR1); timer_settime(id, 0, &when, NULL);"));
        for source in
            ["kill (1, 0)", "sigqueue( 999999, 0, v)", "kill(-1, 9)", "clock_settime(c, t)"]
        {
            assert!(!keeps_to_itself(source), "{source}");
        }
    }
}
