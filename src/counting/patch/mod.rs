//! `RGMON_PATCH`: rewrites the calls to the hook, which each reveal themselves by calling.
//!
//! While counting, a site becomes a direct call to a stub close by. Otherwise it is switched off.

use core::ops::Range;
use core::sync::atomic::Ordering::SeqCst;

use super::{QUIET, gate, is_counting};
use crate::arch::{PAGE, call_site::CallSite, stubs};
use crate::modules::Module;
use crate::os::{Result, memory, process};
use crate::state::{self, Phase};
use crate::store::{Buffer, Lock};
use crate::{settings, threads::guard::Guard};

/// A site that cannot be switched off takes the slow path at each call. After this many such calls
/// the search for sites ends, and the hook just returns.
const PATIENCE: u32 = 1000;

const CODE: i32 = libc::PROT_READ | libc::PROT_EXEC;

struct Patcher {
    refused: bool,
    fruitless_calls: u32,
    /// Every site here is in a loaded module, as `dlclose` switches them all on first.
    switched_off: Buffer<CallSite>,
    /// The pages that are writable just now, for a child forked meanwhile.
    writable: Option<Range<usize>>,
}

static PATCHER: Lock<Patcher> = Lock::new(Patcher {
    refused: false,
    fruitless_calls: 0,
    switched_off: Buffer::new(),
    writable: None,
});

fn site_before(module: Option<&Module>, return_address: usize) -> Option<CallSite> {
    let module = module.filter(|module| module.code_is_read_only)?;
    // SAFETY: this thread is running the module's code.
    unsafe { CallSite::before(return_address, &module.code, &module.span) }
}

pub fn make_direct(guard: &Guard, module: Option<&Module>, return_address: usize) {
    let find = || {
        site_before(module, return_address).filter(|site| {
            !site.calls_stub() && (site.is_atomic() || process::is_single_threaded())
        })
    };
    if !settings::get().patch || find().is_none() {
        return;
    }
    let mut patcher = PATCHER.take(guard);
    // Another thread may have changed the site meanwhile.
    let Some(site) = find().filter(|_| !patcher.refused) else { return };
    let patched = stubs::near(site.bytes().end, site.hook()).and_then(|stub| match stub {
        // SAFETY: the lock is held, the pages are writable, and no thread can see half of the write.
        Some(stub) => patcher.while_writable(site.bytes(), || unsafe { site.redirect(stub) }),
        None => Ok(()),
    });
    patcher.give_up_after(patched);
}

pub fn switch_off(guard: &Guard, module: Option<&Module>, return_address: usize) {
    if !settings::get().patch {
        return;
    }
    let mut patcher = PATCHER.take(guard);
    if !patcher.wants_sites() {
        return;
    }
    let may_return = settings::get().count;
    let site =
        site_before(module, return_address).filter(|_| !(may_return && gate::is_unloading()));
    match site.filter(|site| !may_return || patcher.switched_off.push(*site).is_ok()) {
        Some(site) => {
            // SAFETY: the lock is held and the pages are writable.
            let switched = patcher.while_writable(site.bytes(), || unsafe { site.switch(false) });
            patcher.give_up_after(switched);
        }
        None => patcher.fruitless_calls += 1,
    }
    patcher.tell_hook();
}

pub fn follow_phase(guard: &Guard) {
    let mut patcher = PATCHER.take(guard);
    if is_counting() {
        patcher.switch_all_on();
    }
    patcher.fruitless_calls = 0;
    patcher.tell_hook();
}

pub fn before_unload(guard: &Guard) {
    PATCHER.take(guard).switch_all_on();
}

/// # Safety
/// The caller is the only thread.
pub unsafe fn recover_in_child() {
    // SAFETY: as the caller promised. Each step of a change leaves the patcher usable.
    let (mut patcher, _) = unsafe { PATCHER.take_over() };
    if let Some(pages) = patcher.writable.take() {
        // SAFETY: they are code.
        let _ = unsafe { memory::protect(pages.start, pages.len(), CODE) };
    }
}

impl Patcher {
    fn wants_sites(&self) -> bool {
        let is_idle = !is_counting() && state::phase() != Phase::Stopped;
        settings::get().patch && is_idle && !self.refused && self.fruitless_calls < PATIENCE
    }

    fn tell_hook(&self) {
        QUIET.store(!is_counting() && !self.wants_sites(), SeqCst);
    }

    /// The pages stay executable, as other threads may be in them. Taking the write access away
    /// interrupts those threads' processors, so they all see the change.
    fn while_writable(&mut self, bytes: Range<usize>, write: impl FnOnce()) -> Result {
        let pages = bytes.start & !(PAGE - 1)..bytes.end.next_multiple_of(PAGE);
        self.writable = Some(pages.clone());
        // SAFETY: the pages are code, and end with the access that they had.
        let written = unsafe {
            let opened = memory::protect(pages.start, pages.len(), CODE | libc::PROT_WRITE);
            opened.map(|()| write()).and(memory::protect(pages.start, pages.len(), CODE))
        };
        self.writable = None;
        written
    }

    fn give_up_after(&mut self, outcome: Result) {
        if let Err(error) = outcome {
            self.refused = true;
            warn_once!("cannot patch call sites: {error}; the ordinary hook goes on");
        }
    }

    fn switch_all_on(&mut self) {
        for index in 0..self.switched_off.len() {
            let site = self.switched_off[index];
            if !memory::is_readable(site.bytes().start)
                || !memory::is_readable(site.bytes().end - 1)
            {
                continue;
            }
            // SAFETY: the site is mapped, the lock is held, and the write comes once it is writable.
            unsafe {
                if site.is_off()
                    && let Err(error) = self.while_writable(site.bytes(), || site.switch(true))
                {
                    warn_once!(
                        "cannot switch call sites on again: {error}; their calls are not counted"
                    );
                }
            }
        }
        self.switched_off.truncate(0);
    }
}
