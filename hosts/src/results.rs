//! Reads what Rust's test runner has printed about the runtime's tests on one platform.
//!
//! A test that goes through several cases panics for each that fails, then names that case, and
//! goes on. So each panic can be judged by itself.

use rgmon_tests::platform::LACKING;

/// The tests and cases that cannot work on a platform, whatever rgmon does.
const EXCUSES: &str = include_str!("../lacking.txt");
/// How often the tests try a case whose sampled time is off.
const TRIES: usize = 4;

/// The names of the tests, by result.
#[derive(Debug, Default, PartialEq)]
pub struct Results {
    pub passed: Vec<String>,
    /// They passed as far as the platform let them. Each has what was lacking after its name.
    pub incomplete: Vec<String>,
    pub failed: Vec<String>,
}

struct Panic<'a> {
    message: &'a str,
    /// The lines that follow it and name a case, up to the next panic that is a failure of its own.
    cases: Vec<&'a str>,
}

impl Results {
    /// Also prints the output of each failure.
    pub fn parse(report: &str, platform: &str) -> Self {
        let passed = |line: &str| Some(line.strip_prefix("test ")?.strip_suffix(" ... ok")?.into());
        let passed = report.lines().filter_map(passed).collect();
        let mut results = Self { passed, ..Self::default() };
        for failure in report.split("\n---- ").skip(1) {
            let (test, output) = failure.split_once(" stdout ----").unwrap_or((failure, ""));
            let output = output.split("\nfailures:\n").next().unwrap_or("");
            match what_is_lacking(platform, test, output) {
                Some(lacking) => results.incomplete.push(format!("{test}, without {lacking}")),
                None => {
                    println!("---- {test}{output}");
                    results.failed.push(test.into());
                }
            }
        }
        results
    }
}

fn panics(output: &str) -> Vec<Panic<'_>> {
    let mut panics: Vec<Panic> = Vec::new();
    // The first panic that is still waiting for the names of the cases around it.
    let mut first_open = 0;
    for text in output.split(" panicked at ").skip(1) {
        let message = text.lines().nth(1).unwrap_or("");
        let case = text.lines().find_map(|line| line.strip_prefix("that was case "));
        let case = case.map(|line| line.split(", which left").next().unwrap_or(line));
        // This only sums up the failures of an inner list of cases.
        if message.starts_with("failed: [") {
            panics[first_open..].iter_mut().for_each(|panic| panic.cases.extend(case));
            first_open = panics.len();
        } else {
            panics.push(Panic { message, cases: case.into_iter().collect() });
        }
    }
    panics
}

/// What `lacking.txt` says of this panic.
fn excuse(platform: &str, test: &str, panic: &Panic) -> Option<&'static str> {
    EXCUSES.lines().filter(|line| !line.starts_with('#')).find_map(|line| {
        let [platforms, tests, case, lacking] =
            *line.split(" | ").map(str::trim).collect::<Vec<_>>()
        else {
            return None;
        };
        let applies = platforms.split(' ').any(|it| it == platform)
            && test.contains(tests)
            && (case == "*" || panic.cases.iter().any(|it| it.contains(case)));
        applies.then_some(lacking)
    })
}

/// `None` if the test failed for any other reason too.
fn what_is_lacking(platform: &str, test: &str, output: &str) -> Option<String> {
    let (mut lacking, mut mistimed) = (Vec::new(), Vec::new());
    for panic in panics(output) {
        match panic.message.strip_prefix(LACKING).or(excuse(platform, test, &panic)) {
            Some(what) => lacking.push(what),
            None if panic.message.starts_with("mistimed: ") => mistimed.push(panic.cases),
            None => return None,
        }
    }
    lacking.sort_unstable();
    lacking.dedup();
    let always_mistimed = mistimed.chunk_by(|one, next| one == next).any(|it| it.len() >= TRIES);
    (!lacking.is_empty() && !always_mistimed).then(|| lacking.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn panic(message: &str, case: &str) -> String {
        format!(
            "thread 't' panicked at a.rs:1:1:\n{message}\nthat was case {case}, which left []\n"
        )
    }

    #[test]
    fn only_what_the_platform_lacks_excuses_a_failure() {
        let lacks = panic(&format!("{LACKING}g++"), "1") + &panic("failed: [1]", "Static");
        let report = format!(
            "test a ... ok\ntest b ... FAILED\n\n---- b stdout ----\n{lacks}\n---- c stdout ----\n\
             {lacks}{}\n---- d stdout ----\n{lacks}{}",
            panic("3 is not 4", "2"),
            panic("mistimed: 1 s", "2").repeat(TRIES),
        );
        let names = |names: &[&str]| names.iter().map(|&name| name.into()).collect();
        let [passed, incomplete, failed] =
            [&["a"][..], &["b, without g++"], &["c", "d"]].map(names);
        assert_eq!(Results::parse(&report, "musl"), Results { passed, incomplete, failed });
    }

    #[test]
    fn an_excuse_covers_only_its_own_platform_and_case() {
        let test = "builds::all_four_linkers";
        let output = |case| panic("signal: 11", "\"0\"") + &panic("failed: [\"0\"]", case);
        assert!(what_is_lacking("musl", test, &output("(\"lld\", Static)")).is_some());
        assert!(what_is_lacking("musl", test, &output("(\"bfd\", Static)")).is_none());
        assert!(what_is_lacking("gcc-16", test, &output("(\"lld\", Static)")).is_none());
    }
}
