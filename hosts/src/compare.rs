//! Runs each case without rgmon, with it, and with its code patched, and compares the results.
//!
//! Many of these tests depend on timing, and fail now and then by themselves. So a case whose
//! results differ is run several times more in each way, once the machine is quiet.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Mutex;
use std::thread;

use anyhow::{Context, Result, ensure};

use crate::case::{self, Case, Ending, Outcome, Run};
use crate::suites::Suite;
use crate::{Options, tools};

const VARIANTS: [&str; 3] = ["without rgmon", "with rgmon", "patched"];
const REPEATS: usize = 4;
/// Few enough that the repeats do not disturb each other.
const REPEAT_JOBS: u16 = 3;

/// A case and its runs, by variant. It has none if it does not compile.
struct Trial {
    suite: Suite,
    case: Case,
    runs: [Vec<Run>; 3],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verdict {
    Same,
    /// The results vary, but rgmon is not shown to be the cause.
    Unsteady,
    Different,
}

/// Prints the differences and the totals. True if there is no difference.
pub fn run(suites: &[Suite], options: &Options) -> Result<bool> {
    let libraries = tempfile::Builder::new().prefix("rgmon-hosts-").tempdir()?;
    let variants = variant_variables(options, libraries.path())?;
    tools::output_of(case::isolated(0, libraries.path()).arg("true"))
        .context("the tests need a PID namespace: run them as root, or allow user namespaces")?;
    let mut trials = chosen_trials(suites, options)?;
    ensure!(!trials.is_empty(), "no test matches");

    let run_once = |trial: &mut Trial, worker: u32| -> Result<()> {
        for (runs, variables) in trial.runs.iter_mut().zip(&variants) {
            runs.push(trial.case.run(worker, variables)?);
        }
        Ok(())
    };
    eprintln!("running {} tests in {} ways", trials.len(), VARIANTS.len());
    let mut queue: Vec<&mut Trial> = trials.iter_mut().collect();
    queue.sort_by_key(|trial| !trial.case.is_slow);
    in_parallel(queue.into_iter(), options.jobs, |trial, worker| {
        if trial.case.compile()? {
            run_once(trial, worker)?;
        }
        if trial.verdict() != Verdict::Same {
            eprintln!("will repeat {} {}", tools::name_of(&trial.suite), trial.case.name);
        }
        Ok(())
    })?;
    // A hang with rgmon settles the matter, and takes too long to repeat.
    let doubtful = trials.iter_mut().filter(|it| it.verdict() != Verdict::Same && !it.has_hung());
    in_parallel(doubtful, options.jobs.min(REPEAT_JOBS), |trial, worker| {
        (0..REPEATS).try_for_each(|_| run_once(trial, worker))?;
        // Two variants have rgmon, so give the test as many chances to fail by itself.
        while trial.verdict() == Verdict::Different && trial.runs[0].len() < 2 * (1 + REPEATS) {
            trial.runs[0].push(trial.case.run(worker, &variants[0])?);
        }
        Ok(())
    })?;

    trials.iter().filter(|trial| trial.verdict() != Verdict::Same).for_each(Trial::print);
    print_totals(&trials)
}

/// The variables of each variant. The libraries are copied to where any user can read them.
fn variant_variables(options: &Options, folder: &Path) -> Result<[Vec<String>; 3]> {
    fs::set_permissions(folder, Permissions::from_mode(0o755))?;
    let preload = |library: &Path, name: &str| -> Result<String> {
        let copy = folder.join(name);
        fs::copy(library, &copy).with_context(|| format!("cannot read {}", library.display()))?;
        fs::set_permissions(&copy, Permissions::from_mode(0o755))?;
        Ok(format!("LD_PRELOAD={}", copy.display()))
    };
    let baseline = tools::prepared("prepare-suite.sh", "baseline")?.join("no_profiler.so");
    let rgmon = preload(&options.library, "librgmon.so")?;
    let with_rgmon = |patch: &str| {
        // Some tests expect SIGUSR1 to end the process, where by default it asks for a dump.
        let fixed = [rgmon.as_str(), "RGMON_HZ=1000", "RGMON_SIGNAL=none", patch].map(String::from);
        [&fixed, options.env.as_slice()].concat()
    };
    let without = vec![preload(&baseline, "no_profiler.so")?];
    Ok([without, with_rgmon("RGMON_PATCH=0"), with_rgmon("RGMON_PATCH=1")])
}

fn chosen_trials(suites: &[Suite], options: &Options) -> Result<Vec<Trial>> {
    let is_chosen = |case: &Case| {
        (case.is_quick || !options.quick)
            && (options.only.is_empty() || options.only.iter().any(|it| case.name.contains(it)))
    };
    let mut trials = Vec::new();
    for &suite in suites {
        let cases = suite.cases()?.into_iter().filter(is_chosen);
        trials.extend(cases.map(|case| Trial { suite, case, runs: Default::default() }));
    }
    Ok(trials)
}

/// Gives each item to `work`, along with the number of the worker that took it.
fn in_parallel<T>(
    items: impl Iterator<Item = T> + Send,
    jobs: u16,
    work: impl Fn(T, u32) -> Result<()> + Sync,
) -> Result<()> {
    let items = Mutex::new(items);
    let next = || items.lock().expect("no worker panics").next();
    let serve = &|worker| std::iter::from_fn(next).try_for_each(|item| work(item, worker));
    thread::scope(|scope| {
        let workers: Vec<_> =
            (0..jobs.into()).map(|worker| scope.spawn(move || serve(worker))).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("no worker panics"))
    })
}

/// A result that only rgmon gives is a difference if it is a crash or a hang, or comes twice.
fn judge(without: &[&Outcome], with: &[&Outcome]) -> Verdict {
    let new: Vec<_> = with.iter().filter(|outcome| !without.contains(outcome)).collect();
    let is_proof = |outcome: &&&Outcome| {
        !matches!(outcome.ending, Ending::Exit(_))
            || new.iter().filter(|other| *other == outcome).count() > 1
    };
    if new.iter().any(is_proof) {
        Verdict::Different
    } else if without.iter().chain(with).all(|outcome| *outcome == without[0]) {
        Verdict::Same
    } else {
        Verdict::Unsteady
    }
}

impl Trial {
    fn outcomes(runs: &[Vec<Run>]) -> Vec<&Outcome> {
        runs.iter().flatten().map(|run| &run.outcome).collect()
    }

    fn verdict(&self) -> Verdict {
        judge(&Self::outcomes(&self.runs[..1]), &Self::outcomes(&self.runs[1..]))
    }

    fn has_hung(&self) -> bool {
        Self::outcomes(&self.runs).iter().any(|outcome| outcome.ending == Ending::Hang)
    }

    fn print(&self) {
        println!("{:?}: {} {}", self.verdict(), tools::name_of(&self.suite), self.case.name);
        for (variant, runs) in VARIANTS.iter().zip(&self.runs) {
            let mut counts = BTreeMap::<&Outcome, usize>::new();
            runs.iter().for_each(|run| *counts.entry(&run.outcome).or_default() += 1);
            for (outcome, count) in counts {
                println!("  {variant:13}  {count} of {}: {outcome}", runs.len());
            }
        }
        let usual = Self::outcomes(&self.runs[..1]);
        if let Some(odd) = self.runs.iter().flatten().find(|run| !usual.contains(&&run.outcome)) {
            let lines: Vec<&str> = odd.output.lines().collect();
            lines[lines.len().saturating_sub(25)..].iter().for_each(|line| println!("  | {line}"));
        }
    }
}

fn print_totals(trials: &[Trial]) -> Result<bool> {
    println!("\n| Suite | Tests | Pass without rgmon | Left a profile | Unsteady | Different |");
    println!("|---|--:|--:|--:|--:|--:|");
    let (ran, uncompiled): (Vec<_>, Vec<_>) = trials.iter().partition(|it| !it.runs[0].is_empty());
    for trials in ran.chunk_by(|one, next| one.suite == next.suite) {
        let count = |test: &dyn Fn(&Trial) -> bool| trials.iter().filter(|it| test(it)).count();
        let passed =
            count(&|it| it.runs[0].iter().any(|run| run.outcome.ending == Ending::Exit(0)));
        let profiled = count(&|it| it.runs[1].iter().any(|run| run.left_a_profile));
        let [unsteady, different] =
            [Verdict::Unsteady, Verdict::Different].map(|kind| count(&|it| it.verdict() == kind));
        let (name, total) = (tools::name_of(&trials[0].suite), trials.len());
        println!("| {name} | {total} | {passed} | {profiled} | {unsteady} | {different} |");
    }
    if !uncompiled.is_empty() {
        let names: Vec<&str> = uncompiled.iter().map(|it| it.case.name.as_str()).collect();
        println!("\nThese do not compile here: {}", names.join(", "));
    }
    let profiled = ran.iter().flat_map(|it| &it.runs[1]).any(|run| run.left_a_profile);
    ensure!(profiled, "no test left a profile, so rgmon was not at work");
    Ok(ran.iter().all(|trial| trial.verdict() != Verdict::Different))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeat_excuses_one_failure_but_no_crash() {
        let [pass, fail, crash] = &[Ending::Exit(0), Ending::Exit(1), Ending::Signal(11)]
            .map(|ending| Outcome { ending, lines: vec![] });
        assert_eq!(judge(&[fail], &[fail, fail]), Verdict::Same);
        assert_eq!(judge(&[pass, pass], &[pass, fail, pass]), Verdict::Unsteady);
        assert_eq!(judge(&[pass, fail], &[fail, fail, fail]), Verdict::Unsteady);
        assert_eq!(judge(&[pass, pass], &[pass, fail, fail]), Verdict::Different);
        assert_eq!(judge(&[pass, pass], &[pass, crash, pass]), Verdict::Different);
    }
}
