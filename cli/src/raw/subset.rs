//! Some of the processes of a sum, as a profile of their own.

use super::combine::covered_time;
use super::{Arc, Part, Process, RawProfile, RunInfo, Stack, State};

impl RawProfile {
    /// What a sum of only these processes would hold. `kept` has an entry for each of
    /// [`RunInfo::process_list`].
    pub fn subset(&self, kept: &[bool], keeps_pool: bool) -> Self {
        let list = self.info.process_list();
        let mut members = Vec::new();
        let new_index: Vec<Option<u32>> = (list.iter().zip(kept))
            .map(|(process, &is_kept)| {
                members.extend(is_kept.then(|| process.clone()));
                is_kept.then(|| members.len() as u32 - 1)
            })
            .collect();
        let sole = self.info.sole_process();
        // The outer `None` stands for a process that is left out, and the inner for the pool.
        let new_owner = |process: Option<u32>| match process.or(sole) {
            Some(old) => new_index[old as usize].map(Some),
            None => keeps_pool.then_some(None),
        };
        let arc = |arc: &Arc| {
            let mut kept = Arc { calls: 0, shares: Default::default(), ..arc.clone() };
            for (process, calls) in arc.shares.of(arc.calls) {
                new_owner(process).into_iter().for_each(|owner| kept.add_calls(owner, calls));
            }
            (kept.calls > 0).then_some(kept)
        };
        let stack = |stack: &Stack| {
            let owner = new_owner(stack.thread.process)?;
            let mut stack = stack.clone();
            stack.thread.process = owner;
            Some(stack)
        };
        let mut subset = Self {
            info: self.info.clone(),
            mappings: self.mappings.clone(),
            locations: self.locations.clone(),
            arcs: self.arcs.iter().filter_map(arc).collect(),
            stacks: self.stacks.iter().filter_map(stack).collect(),
        };
        let pooled = if keeps_pool { self.info.pooled() } else { 0 };
        let others = list.iter().zip(kept).filter(|(_, is_kept)| !**is_kept);
        let others: Vec<&Process> = others.map(|(process, _)| process).collect();
        if !others.is_empty() || pooled != self.info.pooled() {
            subset.info.set_members(members, pooled);
            subset.narrow_figures(self, &others);
        }
        subset
    }

    /// Changes the figures of the run from those of `whole` to those of the processes that are left.
    fn narrow_figures(&mut self, whole: &Self, left_out: &[&Process]) {
        let time = |profile: &Self, is_counted: fn(&State) -> bool| {
            let stacks = profile.stacks.iter().filter(|stack| is_counted(&stack.state));
            stacks.map(|stack| stack.nanos as f64).sum::<f64>()
        };
        let share = |is_counted| time(self, is_counted) / time(whole, is_counted).max(1.0);
        let running = share(|state| *state == State::Running);
        let waiting = share(|state| matches!(state, State::Waiting(_)));
        let scaled = |figure: u64, share: f64| (figure as f64 * share).round() as u64;

        let (info, whole) = (&mut self.info, &whole.info);
        let has_pool = info.pooled() > 0;
        let cpu = match has_pool {
            true => whole.cpu_nanos().saturating_sub(cpu_nanos(left_out.iter().copied())),
            false => cpu_nanos(&info.members),
        };
        let parts: Vec<Part> = info.members.iter().flat_map(|it| &it.parts).cloned().collect();
        let sum = |figure: fn(&Part) -> u64| parts.iter().map(figure).fold(0, u64::saturating_add);
        if !has_pool && info.members.iter().all(|process| !process.parts.is_empty()) {
            (info.system_nanos, info.samples) = (sum(|it| it.system_nanos), sum(|it| it.samples));
            let spans = parts.iter().map(|part| (part.start_nanos, part.end_nanos()));
            (info.start_nanos, info.wall_nanos) = covered_time(spans.collect());
        } else {
            // The file has no such figures by process, so they are shared out.
            let share = cpu as f64 / whole.cpu_nanos().max(1) as f64;
            info.system_nanos = scaled(whole.system_nanos, share);
            info.samples = scaled(whole.samples, running);
        }
        info.system_nanos = info.system_nanos.min(cpu);
        info.user_nanos = cpu - info.system_nanos;
        info.wait_samples = scaled(whole.wait_samples, waiting);
        info.blocked_nanos = None;
        for pids in [&mut info.cut_short, &mut info.crashed] {
            pids.retain(|pid| !left_out.iter().any(|process| process.pid == *pid));
        }
        info.narrow_runs(left_out, has_pool);
        if let Some(first) = info.members.first().filter(|_| !has_pool) {
            (info.pid, info.command) = (Some(first.pid), first.command.clone());
        }
    }
}

impl RunInfo {
    fn narrow_runs(&mut self, left_out: &[&Process], has_pool: bool) {
        let run_of = |process: &Process| process.parts.first().map_or(0, |part| part.run as usize);
        for (run, nanos) in self.run_cpu_nanos.iter_mut().enumerate() {
            let is_in_run = |process: &&Process| run_of(process) == run;
            *nanos = match has_pool {
                true => nanos.saturating_sub(cpu_nanos(left_out.iter().copied().filter(is_in_run))),
                false => cpu_nanos(self.members.iter().filter(is_in_run)),
            };
        }
    }
}

fn cpu_nanos<'a>(processes: impl IntoIterator<Item = &'a Process>) -> u64 {
    processes.into_iter().filter_map(|it| it.cpu_nanos).fold(0, u64::saturating_add)
}
