//! The kernel's figures for the time profiled, without the pauses.

use crate::os::clock;

#[derive(Clone, Copy)]
pub struct Times {
    pub wall: u64,
    pub user: u64,
    pub system: u64,
}

impl Times {
    fn now() -> Self {
        let (user, system) = clock::usage();
        Self { wall: clock::monotonic(), user, system }
    }
}

pub struct Stopwatch {
    banked: Times,
    running_since: Option<Times>,
}

impl Stopwatch {
    pub const fn new() -> Self {
        Self { banked: Times { wall: 0, user: 0, system: 0 }, running_since: None }
    }

    pub fn set_running(&mut self, running: bool) {
        self.banked = self.read();
        self.running_since = running.then(Times::now);
    }

    pub fn read(&self) -> Times {
        let Some(since) = self.running_since else { return self.banked };
        let now = Times::now();
        Times {
            wall: self.banked.wall + now.wall.saturating_sub(since.wall),
            user: self.banked.user + now.user.saturating_sub(since.user),
            system: self.banked.system + now.system.saturating_sub(since.system),
        }
    }
}
