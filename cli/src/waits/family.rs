//! Finds the processes and threads to watch, and notices new ones cheaply.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use foldhash::HashSet;
use parking_lot::Mutex;

use super::births::Births;
use super::kernel;
use crate::process_tree::Walker;

/// Look for newcomers this often even if no new process id has been seen.
const LONGEST_WITHOUT_SEARCH_NANOS: u64 = 250_000_000;
/// After a search in vain, the next is put off for this many times as long as it took. A machine that
/// starts many processes would otherwise leave little of the budget for sampling.
const REST_PER_SEARCH: u32 = 150;
/// Time without searches is credited against later delays, up to this much. So a burst of new
/// processes after a quiet spell is found at once.
const MOST_REST_SAVED_NANOS: u64 = 500_000_000;
/// After a search has found a new process, none is put off for this long. More are likely to come,
/// and one that ends before the next search is missed.
const EAGER_FOR_NANOS: u64 = 500_000_000;
/// Up to this many threads, asking each for its children is quicker than reading all of `/proc`.
const MOST_THREADS_TO_ASK: u64 = 200;

/// Which processes to watch.
#[derive(Clone)]
pub enum Scope {
    Process(i32),
    /// A process, its children, theirs and so on.
    Tree(i32),
    /// All processes below this command, apart from its own helpers. Whoever starts a helper
    /// holds the lock until its id is in the list.
    BelowUs {
        helpers: Arc<Mutex<Vec<i32>>>,
    },
}

pub struct Family {
    scope: Scope,
    pub members: HashSet<i32>,
    walker: Walker,
    pub births: Births,
    /// For how many more rounds newcomers are likely, as an id was given out shortly before.
    checks_due: u8,
    last_check: u64,
    is_search_due: bool,
    next_search: u64,
    last_growth: u64,
}

impl Family {
    pub fn new(scope: Scope) -> Self {
        let members = match scope {
            Scope::Process(pid) | Scope::Tree(pid) => [pid].into_iter().collect(),
            Scope::BelowUs { .. } => HashSet::default(),
        };
        Self {
            scope,
            members,
            walker: Walker::default(),
            births: Births::new(),
            checks_due: 0,
            last_check: 0,
            is_search_due: false,
            next_search: 0,
            last_growth: 0,
        }
    }

    /// Brings `members` up to date when that is due. Returns whether a process or thread may have
    /// been started since the last call.
    pub fn update(&mut self) -> bool {
        if self.births.update() {
            // An id is given out a moment before it shows in /proc, so check twice.
            self.checks_due = 2;
        }
        let now = kernel::now();
        let may_have_grown =
            self.checks_due > 0 || now - self.last_check > LONGEST_WITHOUT_SEARCH_NANOS;
        if may_have_grown {
            (self.checks_due, self.last_check) = (self.checks_due.saturating_sub(1), now);
            self.is_search_due = true;
        }
        if self.is_search_due && now >= self.next_search {
            let (start, known) = (kernel::own_cpu_time(), self.members.clone());
            if !self.search().is_subset(&known) {
                self.last_growth = now;
            }
            let rest = REST_PER_SEARCH * (kernel::own_cpu_time() - start);
            // Until the program is found, there is nothing else to spend the time on.
            self.next_search = if now - self.last_growth < EAGER_FOR_NANOS || known.is_empty() {
                0
            } else {
                self.next_search.max(now.saturating_sub(MOST_REST_SAVED_NANOS))
                    + rest.as_nanos() as u64
            };
            self.is_search_due = false;
            return true;
        }
        may_have_grown
    }

    /// The present members. A process stays one when its parent ends.
    pub fn search(&mut self) -> &HashSet<i32> {
        let mut threads = 0;
        self.members.retain(|&pid| count_threads(pid).inspect(|count| threads += count).is_some());
        let mut known: Vec<i32> = self.members.iter().copied().collect();
        let us = std::process::id() as i32;
        let walk =
            if threads <= MOST_THREADS_TO_ASK { Walker::quickly_below } else { Walker::below };
        self.members.extend(match &self.scope {
            Scope::Process(_) => Vec::new(),
            Scope::Tree(_) => walk(&mut self.walker, &known, &[us]),
            Scope::BelowUs { helpers } => {
                known.push(us);
                walk(&mut self.walker, &known, &helpers.lock())
            }
        });
        &self.members
    }
}

/// The number of threads, from the link count of `/proc/PID/task`, which is far quicker than
/// listing them. The folder has a link for each thread, and two of its own.
pub fn count_threads(pid: i32) -> Option<u64> {
    fs::metadata(format!("/proc/{pid}/task")).ok()?.nlink().checked_sub(2)
}
