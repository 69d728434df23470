//! Asks binutils' `c++filt` about the few C++ symbols that `cpp_demangle` cannot read, such as
//! gcc's `std::swap`.
//!
//! It runs as a child with limits, since a symbol comes from a file that we do not trust, and can
//! be made to crash a demangler or to fill the memory. It is started at the first such symbol, and
//! answers a line at a time.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use parking_lot::Mutex;
use rustix::process::{Pid, Resource, Rlimit, prlimit};

use super::LONGEST_DEMANGLED;

/// Longer symbols are beyond `c++filt` too. A line of this length always fits into a pipe.
const LONGEST_SYMBOL: usize = 4000;
const MEMORY_BYTES: u64 = 128 << 20;
const CPU_SECONDS: u64 = 5;

static SERVICE: Mutex<Service> = Mutex::new(Service { filters: None, starts_left: 3 });

struct Service {
    /// One prints parameters, and the other does not.
    filters: Option<[Filter; 2]>,
    starts_left: u32,
}

/// The whole signature, and the name alone. `None` also if there is no `c++filt`.
pub fn demangle(symbol: &str) -> Option<(String, String)> {
    let is_one_word = symbol.bytes().all(|it| it.is_ascii_alphanumeric() || b"_$.".contains(&it));
    if !is_one_word || symbol.len() > LONGEST_SYMBOL {
        return None;
    }
    let mut service = SERVICE.lock();
    if service.filters.is_none() {
        service.starts_left = service.starts_left.checked_sub(1)?;
        service.filters = Some([Filter::start(&[])?, Filter::start(&["-p"])?]);
    }
    let [whole, bare] = service.filters.as_mut()?;
    let answers = whole.ask(symbol).and_then(|signature| Some((signature, bare.ask(symbol)?)));
    if answers.is_none() {
        service.filters = None;
    }
    answers.filter(|(signature, _)| signature != symbol)
}

struct Filter {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Filter {
    fn start(options: &[&str]) -> Option<Self> {
        let mut command = Command::new("c++filt");
        command.args(options).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.env("LC_ALL", "C").spawn().ok()?;
        let limits =
            [(Resource::Data, MEMORY_BYTES), (Resource::Cpu, CPU_SECONDS), (Resource::Core, 0)];
        for (resource, most) in limits {
            let limit = Rlimit { current: Some(most), maximum: Some(most) };
            // It fails if the limit is lower already.
            let _ = prlimit(Some(Pid::from_child(&child)), resource, limit);
        }
        Some(Self { answers: BufReader::new(child.stdout.take()?), child })
    }

    fn ask(&mut self, symbol: &str) -> Option<String> {
        self.child.stdin.as_mut()?.write_all(format!("{symbol}\n").as_bytes()).ok()?;
        let mut line = String::new();
        (&mut self.answers).take(LONGEST_DEMANGLED as u64).read_line(&mut line).ok()?;
        (line.pop() == Some('\n')).then_some(line)
    }
}

impl Drop for Filter {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
