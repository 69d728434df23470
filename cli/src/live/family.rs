//! The processes that a command is about: one, or one with its descendants.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::inspect;
use super::process::Process;
use super::refusal::Refusal;
use crate::files;

/// How many processes are asked in parallel, so that several stuck ones share one timeout.
const ASKED_AT_ONCE: usize = 16;

#[derive(clap::Args)]
pub struct Target {
    /// A process that was started with rgmon
    #[arg(value_parser = clap::value_parser!(i32).range(1..))]
    pid: i32,

    /// Include its children, theirs and so on, where they run rgmon
    #[arg(long)]
    children: bool,

    /// How long to wait for a process to answer
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = crate::text::units::parse_seconds)]
    timeout: Duration,
}

pub struct Family {
    root: Arc<Process>,
    with_children: bool,
    timeout: Duration,
    /// The processes that had a profile at the last request. They are asked again even if their
    /// parent has ended since.
    members: Vec<Arc<Process>>,
    /// Whether the last question found no process that has a profile.
    pub lacks_runtime: bool,
}

/// The replies to one request. `given` is never empty. Processes without rgmon are in neither list.
pub struct Answers<T> {
    pub given: Vec<(Arc<Process>, T)>,
    pub refused: Vec<(Arc<Process>, Refusal)>,
}

impl Family {
    pub fn open(Target { pid, children, timeout }: Target) -> Result<Self> {
        // Each member takes a descriptor, and a database may have thousands of workers.
        files::allow_many_descriptors();
        let root = Process::open(pid).map_err(|refusal| anyhow!("process {pid} {refusal}"))?;
        Ok(Self {
            root: root.into(),
            with_children: children,
            timeout,
            members: Vec::new(),
            lacks_runtime: false,
        })
    }

    pub fn root(&self) -> &Arc<Process> {
        &self.root
    }

    pub fn includes_children(&self) -> bool {
        self.with_children
    }

    pub fn is_alive(&self) -> bool {
        self.members.iter().chain([&self.root]).any(|process| process.live_task().is_ok())
    }

    pub fn ask<T: Send>(
        &mut self,
        question: impl Fn(&Process, Duration) -> Result<T, Refusal> + Sync,
    ) -> Result<Answers<T>> {
        let everyone = self.everyone()?;
        let replies = map_in_parallel(&everyone, |process| question(process, self.timeout));
        let mut answers = Answers { given: Vec::new(), refused: Vec::new() };
        for (process, reply) in everyone.into_iter().zip(replies) {
            match reply {
                Ok(answer) => answers.given.push((process, answer)),
                Err(refusal) => answers.refused.push((process, refusal)),
            }
        }
        self.lacks_runtime =
            answers.given.is_empty() && answers.refused.iter().all(|(_, it)| it.has_no_profile());
        if answers.given.is_empty() {
            return Err(self.why_none_answered(&answers.refused));
        }
        answers.refused.retain(|(_, refusal)| !refusal.has_no_profile());
        let refusers = answers.refused.iter().map(|(process, _)| process);
        self.members = answers.given.iter().map(|(it, _)| it).chain(refusers).cloned().collect();
        Ok(answers)
    }

    /// A hint at `--children`, if that was not given and some descendant runs rgmon.
    pub fn left_out(&self) -> Option<String> {
        let descendants = (!self.with_children).then(|| self.root.descendants().ok())??;
        match descendants.iter().filter(|it| inspect::find_runtime(it).is_ok()).count() {
            0 => None,
            1 => Some("a process below it runs rgmon; --children includes that".into()),
            many => Some(format!("{many} processes below it run rgmon; --children includes them")),
        }
    }

    /// The root comes first.
    fn everyone(&self) -> Result<Vec<Arc<Process>>> {
        let mut others = BTreeMap::new();
        if self.with_children {
            let descendants = self.root.descendants().map_err(|it| self.error_of_root(&it))?;
            let all = descendants.into_iter().map(Arc::new).chain(self.members.iter().cloned());
            others.extend(all.map(|process| (process.identity(), process)));
            others.remove(&self.root.identity());
        }
        Ok([self.root.clone()].into_iter().chain(others.into_values()).collect())
    }

    fn error_of_root(&self, refusal: &Refusal) -> anyhow::Error {
        anyhow!("{} {refusal}", self.root)
    }

    fn why_none_answered(&self, refused: &[(Arc<Process>, Refusal)]) -> anyhow::Error {
        if let Some((process, refusal)) = refused.iter().find(|(_, it)| !it.has_no_profile()) {
            return anyhow!("{process} {refusal}");
        }
        match self.left_out() {
            Some(hint) => anyhow!("{} has no profile of its own, but {hint}", self.root),
            None => self.error_of_root(&refused[0].1),
        }
    }
}

fn map_in_parallel<T: Sync, U: Send>(items: &[T], map: impl Fn(&T) -> U + Sync) -> Vec<U> {
    let next = AtomicUsize::new(0);
    let take_share = || {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        indices.map_while(|index| Some((index, map(items.get(index)?)))).collect::<Vec<_>>()
    };
    let mut results = thread::scope(|scope| {
        // A helper that cannot be started leaves its share to the others.
        let start = |_| thread::Builder::new().spawn_scoped(scope, take_share).ok();
        let helpers: Vec<_> = (1..items.len().min(ASKED_AT_ONCE)).filter_map(start).collect();
        let mut results = take_share();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|it| std::panic::resume_unwind(it)));
        }
        results
    });
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parallel_results_keep_their_order() {
        let slow_square = |number: &u64| {
            thread::sleep(Duration::from_micros(number % 7 * 100));
            number * number
        };
        for count in [0, 1, 100] {
            let numbers: Vec<u64> = (0..count).collect();
            let squares: Vec<u64> = numbers.iter().map(|number| number * number).collect();
            assert_eq!(map_in_parallel(&numbers, slow_square), squares);
        }
    }
}
