//! Takes over the terminal, and gives it back however the command ends.
//!
//! [`restore`] also runs in signal handlers, so it makes system calls only.

use std::io::{self, Stdout};
use std::mem::ManuallyDrop;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, Event};
use ratatui::{Frame, Terminal};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::stdio::{stdin, stdout};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};

use crate::live::signals;

/// The alternate screen, without and with the cursor.
const ENTER: &[u8] = b"\x1b[?1049h\x1b[?25l";
const LEAVE: &[u8] = b"\x1b[0m\x1b[?1049l\x1b[?25h";

static FIRST_MODES: OnceLock<Termios> = OnceLock::new();
static TAKEN: AtomicBool = AtomicBool::new(false);

/// Never dropped, as a `Terminal` then panics if its terminal has hung up.
pub struct Screen(ManuallyDrop<Terminal<CrosstermBackend<Stdout>>>);

impl Screen {
    pub fn new() -> io::Result<Self> {
        let modes = tcgetattr(stdin())?;
        FIRST_MODES.get_or_init(|| modes);
        let report_panic = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            report_panic(panic);
        }));
        for signal in ending_signals() {
            signals::catch_once(signal, restore_and_end);
        }
        signals::catch_once(libc::SIGTSTP, restore_and_stop);
        Ok(Self(ManuallyDrop::new(Terminal::new(CrosstermBackend::new(io::stdout()))?)))
    }

    /// Takes the terminal first if need be: at the start, and after a suspension.
    pub fn draw(&mut self, render: impl FnOnce(&mut Frame)) -> io::Result<()> {
        if !TAKEN.swap(true, Ordering::SeqCst) {
            let mut modes = tcgetattr(stdin())?;
            modes.make_raw();
            tcsetattr(stdin(), OptionalActions::Now, &modes)?;
            rustix::io::write(stdout(), ENTER)?;
            let area = self.0.size()?.into();
            self.0.resize(area)?;
        }
        self.0.draw(render).map(drop)
    }

    pub fn is_taken(&self) -> bool {
        TAKEN.load(Ordering::SeqCst)
    }

    pub fn next_event(&self, wait: Duration) -> io::Result<Option<Event>> {
        // crossterm spins on a terminal that has hung up, so do the waiting here.
        let mut input = [PollFd::from_borrowed_fd(stdin(), PollFlags::IN)];
        let mut wait_for_input = |wait: Duration| {
            let _ = poll(&mut input, Timespec::try_from(wait).ok().as_ref());
            match input[0].revents().intersects(PollFlags::HUP | PollFlags::ERR) {
                true => Err(io::Error::other("the terminal was closed")),
                false => event::poll(Duration::ZERO),
            }
        };
        let ready = wait_for_input(Duration::ZERO)? || wait_for_input(wait)?;
        ready.then(event::read).transpose()
    }

    /// What Ctrl-Z does outside raw mode.
    pub fn suspend(&self) {
        // SAFETY: `raise` has no preconditions.
        unsafe { libc::raise(libc::SIGTSTP) };
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore();
    }
}

/// Blocks signals in this thread. Were it to handle one, the drawing could go on over the restored
/// screen. A fault can only be handled where it happens.
pub fn leave_signals_to_other_threads() {
    // SAFETY: `sigfillset` initialises the set, and all pointers are valid or null.
    unsafe {
        let mut signals: libc::sigset_t = std::mem::zeroed();
        libc::sigfillset(&mut signals);
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE] {
            libc::sigdelset(&mut signals, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &signals, std::ptr::null_mut());
    }
}

fn restore() {
    if let (true, Some(modes)) = (TAKEN.swap(false, Ordering::SeqCst), FIRST_MODES.get()) {
        // A terminal that refuses these is gone.
        let _ = rustix::io::write(stdout(), LEAVE);
        let _ = tcsetattr(stdin(), OptionalActions::Now, modes);
    }
}

fn ending_signals() -> impl Iterator<Item = i32> {
    use libc::*;
    let others = [SIGKILL, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGCHLD, SIGURG, SIGWINCH];
    (1..=SIGSYS).filter(move |signal| !others.contains(signal)).chain(SIGRTMIN()..=SIGRTMAX())
}

extern "C" fn restore_and_end(signal: i32) {
    restore();
    // SAFETY: `raise` is async-signal-safe.
    unsafe { libc::raise(signal) };
}

extern "C" fn restore_and_stop(signal: i32) {
    // The default action only stops us, so this returns once we are continued.
    restore_and_end(signal);
    signals::catch_once(signal, restore_and_stop);
}
