//! Gives a library function the name by which programs call it.
//!
//! With `RGMON_LIB_CALLS`, an arc has the name that was imported, such as `strlen`. Samples in the
//! same code get the library's own name for it, such as `__strlen_avx2`, or none. Renaming them
//! puts the calls and the time in one row.

use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashMap;

use super::{Identity, Location, RawProfile, Text};

/// Bounds the work on a list that a file has made endless.
const MOST_ENTRIES_CHECKED: usize = 200;

/// A function as the symbolizer knows it: its mapping, its symbol, and what else identifies it.
type Implementation = (usize, Text, Option<Rc<Identity>>);

fn implementation_at(location: &Location) -> Option<Implementation> {
    let frame = location.frames.last()?;
    Some((location.mapping?, frame.symbol.clone(), frame.identity.clone()))
}

fn rename(location: &mut Location, name: &Text) {
    match location.frames.last_mut() {
        Some(frame) if frame.symbol == *name => {}
        Some(frame) => (frame.symbol, frame.identity) = (name.clone(), None),
        None => location.frames.push(super::SourceFrame::without_source(name.clone())),
    }
}

impl RawProfile {
    /// Before naming: makes the symbolizer look up the functions that library calls reached.
    pub fn unname_imports(&mut self) {
        for arc in self.arcs.iter().filter(|arc| arc.import.is_some() && !self.info.named) {
            self.locations[arc.callee].frames.clear();
        }
    }

    /// After naming: gives those functions their imported names, in calls and in stacks.
    ///
    /// Two names may reach one function, as `memcpy` and `memmove` do. A sample then gets the name
    /// that its caller used, or else the name with the most calls.
    pub fn rename_imports(&mut self) {
        let mut calls = HashMap::<Implementation, BTreeMap<Text, u64>>::default();
        let mut used_at_site = HashMap::default();
        let site = |location: &Location| (location.mapping, location.address);
        for arc in &self.arcs {
            let function = || implementation_at(&self.locations[arc.callee]);
            let Some((name, function)) = arc.import.clone().and_then(|it| Some((it, function()?)))
            else {
                continue;
            };
            let sum = calls.entry(function.clone()).or_default().entry(name.clone()).or_default();
            *sum = sum.saturating_add(arc.calls);
            used_at_site.insert((site(&self.locations[arc.caller]), function), name);
        }

        let mut shared = HashMap::default();
        for (index, location) in self.locations.iter_mut().enumerate().filter(|_| !calls.is_empty())
        {
            let Some(function) = implementation_at(location) else { continue };
            let Some(names) = calls.get(&function) else { continue };
            let most_called = names.iter().max_by_key(|(_, calls)| **calls);
            most_called.into_iter().for_each(|(name, _)| rename(location, name));
            shared.extend((names.len() > 1).then_some((index, function)));
        }

        let mut copies = HashMap::default();
        for stack in self.stacks.iter_mut().filter(|_| !shared.is_empty()) {
            for depth in 1..stack.frames.len() {
                let (callee, caller) =
                    (stack.frames[depth - 1], &self.locations[stack.frames[depth]]);
                let key = shared.get(&callee).map(|function| (site(caller), function.clone()));
                let Some(name) = key.and_then(|key| used_at_site.get(&key)) else { continue };
                stack.frames[depth - 1] = *copies.entry((callee, name)).or_insert_with(|| {
                    let mut copy = self.locations[callee].clone();
                    rename(&mut copy, name);
                    self.locations.push(copy);
                    self.locations.len() - 1
                });
            }
        }

        for arc in &self.arcs {
            let Some(name) = &arc.import else { continue };
            // The call reached the function itself, and not what was inlined at its first address.
            let callee = &mut self.locations[arc.callee];
            callee.frames.drain(..callee.frames.len().saturating_sub(1));
            rename(callee, name);
        }
    }

    /// The entries of `RGMON_LIB_CALLS`'s list that match no function with calls.
    pub fn unmatched_imports(&self) -> Vec<String> {
        let list = self.info.lib_calls.as_deref().filter(|list| *list != "1").unwrap_or_default();
        let is_called = |entry: &str| {
            let pattern = format!("^{}$", regex::escape(entry).replace(r"\*", ".*"));
            let mut callees =
                self.arcs.iter().filter_map(|arc| self.locations[arc.callee].frames.last());
            regex::Regex::new(&pattern)
                .is_ok_and(|it| callees.any(|callee| it.is_match(&callee.symbol)))
        };
        let entries = list.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        entries
            .take(MOST_ENTRIES_CHECKED)
            .filter(|entry| !is_called(entry))
            .map(String::from)
            .collect()
    }
}
