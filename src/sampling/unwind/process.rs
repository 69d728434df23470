//! What the unwinder may ask of this process. Runs in a signal handler.
//!
//! Registers can hold anything, so the kernel is asked about each page before it is read. Another
//! thread may still unmap the page just then, which `guard::try_reading` recovers from.

use rgmon_unwind::{Code, Memory, Process, Rule, RuleSource, Section, Tables};

use super::cache;
use crate::arch::{self, PAGE};
use crate::guard::Guard;
use crate::modules::{self, Frame, Loaded};
use crate::os::{memory, process};
use crate::signals;

/// Valid for one sample.
pub struct OwnProcess<'g> {
    guard: &'g Guard<'g>,
    /// A direct-mapped cache of the page numbers that the kernel has said are readable. 0 is empty.
    readable: [usize; 8],
    /// The address that was last looked up, and its module.
    latest: (usize, Option<Loaded<'g>>),
}

impl<'g> OwnProcess<'g> {
    pub fn new(guard: &'g Guard) -> Self {
        Self { guard, readable: [0; _], latest: (0, None) }
    }

    /// `address` is that of code on this thread's stack, or of a function that such code calls.
    #[inline]
    pub fn module_at(&mut self, address: usize) -> Option<Loaded<'g>> {
        let (latest_address, module) = self.latest;
        if address != latest_address && !module.is_some_and(|it| it.code().contains(&address)) {
            // SAFETY: the thread will return to that code.
            self.latest = (address, unsafe { modules::find(self.guard, address) });
        }
        self.latest.1
    }

    #[inline]
    fn is_readable(&mut self, address: usize) -> bool {
        let page = address / PAGE;
        let known = &mut self.readable[page % 8];
        if *known != page && memory::is_readable(address) {
            *known = page;
        }
        page != 0 && *known == page
    }
}

impl Memory for OwnProcess<'_> {
    #[inline]
    fn word(&mut self, address: usize) -> Option<usize> {
        let is_there = address.is_multiple_of(size_of::<usize>()) && self.is_readable(address);
        // SAFETY: the word is aligned, and its page is readable.
        is_there.then(|| unsafe { (address as *const usize).read_volatile() })
    }

    fn code(&mut self, address: usize) -> Option<Code> {
        let last =
            address.checked_add(size_of::<Code>() - 1).filter(|_| self.is_readable(address))?;
        if self.is_readable(last) {
            // SAFETY: the pages of both ends are readable.
            return Some(unsafe { (address as *const Code).read_unaligned() });
        }
        let mut code = Code::default();
        for (byte, at) in code.iter_mut().zip(address..last & !(PAGE - 1)) {
            // SAFETY: it is in the first page, which is readable.
            *byte = unsafe { (at as *const u8).read_volatile() };
        }
        Some(code)
    }
}

impl RuleSource for OwnProcess<'_> {
    #[inline]
    fn rule(&mut self, address: usize) -> Option<Rule> {
        let module = self.module_at(address)?;
        cache::rule(Frame::new(module.module.id, address), || tables_of(module)?.rule_at(address))
    }

    fn eh_frame(&mut self, address: usize) -> Option<&[u8]> {
        Some(tables_of(self.module_at(address)?)?.eh_frame())
    }
}

impl Process for OwnProcess<'_> {
    const INSTRUCTIONS_PER_STACK: usize = 1600;

    fn is_in_module(&mut self, address: usize) -> bool {
        self.module_at(address).is_some()
    }

    fn entry_point(&self) -> usize {
        process::auxiliary(libc::AT_ENTRY)
    }

    /// Knowing the address saves a look at each frame's code.
    fn is_signal_return(&mut self, pc: usize) -> bool {
        pc == signals::actions::restorer()
    }

    fn has_exact_rules(&self, address: usize) -> bool {
        arch::own_code().contains(&address)
    }
}

fn tables_of(module: Loaded<'_>) -> Option<Tables<'_>> {
    let (index, segment) = module.unwind_tables()?;
    let [index, segment] =
        [index, segment].map(|bytes| Section { address: bytes.as_ptr().addr(), bytes });
    Tables::loaded(index, segment)
}
