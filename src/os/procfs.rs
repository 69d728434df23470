//! What `/proc` says of a process.

use core::fmt::{Display, Write};

use super::file::{self, Descriptor, OFlags};
use super::{Errno, Result, Text, clock, process};

/// Some fields of `/proc/PID/stat`.
#[derive(Debug, PartialEq, Eq)]
pub struct Status {
    pub parent: u32,
    /// When it was forked, in clock ticks since the boot.
    pub start_ticks: u64,
    /// In bytes.
    pub address_space: u64,
    /// One bit for each of the signals 1 to 31 that has a handler.
    caught: u64,
}

impl Status {
    pub fn of(pid: u32) -> Result<Self> {
        let mut line = [0; 1024];
        let length = file::read(&open(pid, "stat")?, &mut line)?;
        Self::parse(&line[..length]).ok_or(Errno::INVALID)
    }

    fn parse(line: &[u8]) -> Option<Self> {
        // The second field is the command's name in brackets, which may hold any byte.
        let from_third = str::from_utf8(line.rsplit(|byte| *byte == b')').next()?).ok()?;
        let field = |number: usize| from_third.split_ascii_whitespace().nth(number - 3);
        let number = |number| field(number)?.parse::<u64>().ok();
        Some(Self {
            parent: number(4)? as u32,
            start_ticks: number(22)?,
            address_space: number(23)?,
            caught: number(34)?,
        })
    }

    pub fn catches(&self, signal: i32) -> bool {
        self.caught >> (signal - 1) & 1 != 0
    }

    /// The latest time at which it can have started, in nanoseconds since 1970.
    pub fn started_by(&self) -> Result<u64> {
        let tick = clock::SECOND / process::auxiliary(libc::AT_CLKTCK).max(1) as u64;
        let since_boot = clock::read(libc::CLOCK_BOOTTIME)?;
        let age = since_boot.saturating_sub((self.start_ticks + 1).saturating_mul(tick));
        Ok(clock::read(libc::CLOCK_REALTIME)?.saturating_sub(age))
    }
}

/// The start of the value that the process was started with for a variable, given as `NAME=`.
pub fn variable(pid: u32, name: &[u8]) -> Option<Text<32>> {
    find_entry(&open(pid, "environ").ok()?, 0, name)
}

/// How many seccomp filters the calling thread has. Linux tells that from 5.9 on.
pub fn seccomp_filters() -> Option<u64> {
    let count = find_entry(&open("thread-self", "status").ok()?, b'\n', b"Seccomp_filters:")?;
    str::from_utf8(count.bytes()).ok()?.trim().parse().ok()
}

/// What follows `key` in the first entry that begins with it. Each entry ends with the byte `end`.
fn find_entry(file: &Descriptor, end: u8, key: &[u8]) -> Option<Text<32>> {
    let (mut piece, mut entry) = ([0; 2048], Text::<64>::new());
    while let Ok(length @ 1..) = file::read(file, &mut piece) {
        for part in piece[..length].split_inclusive(|byte| *byte == end) {
            let Some(last_part) = part.strip_suffix(&[end]) else {
                entry.push(part);
                continue;
            };
            if let Some(value) = entry.push(last_part).bytes().strip_prefix(key) {
                return Some(Text::from(value));
            }
            entry.truncate(0);
        }
    }
    None
}

fn open(process: impl Display, name: &str) -> Result<Descriptor> {
    let mut path = Text::<32>::new();
    let _ = write!(path, "/proc/{process}/{name}");
    Descriptor::open(path.c_str()?, OFlags::RDONLY)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_brackets_and_spaces_does_not_shift_the_fields() {
        let rest: Vec<_> = (4..=52).map(|field| field.to_string()).collect();
        let line = [&b"7 (a) 1 (\xff) S "[..], rest.join(" ").as_bytes()].concat();
        assert_eq!(
            Status::parse(&line),
            Some(Status { parent: 4, start_ticks: 22, address_space: 23, caught: 34 })
        );
    }

    #[test]
    fn a_variable_is_found_by_its_whole_name() {
        let has = |wanted: &str| variable(std::process::id(), wanted.as_bytes()).is_some();
        assert_eq!([has("PATH="), has("ATH="), has("PAT=")], [true, false, false]);
    }
}
