//! Runs a command on a pseudo-terminal, and shows the screen as a terminal would.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

use rgmon_tests::{Run, Running};
use rustix::termios::{Winsize, tcgetattr, tcsetwinsize};

pub struct Terminal {
    master: File,
    slave: File,
    emulator: vt100::Parser,
    first_modes: String,
}

impl Terminal {
    pub fn new() -> Self {
        let mut options = File::options();
        options.read(true).write(true).custom_flags(libc::O_NOCTTY | libc::O_NONBLOCK);
        let master = options.open("/dev/ptmx").unwrap();
        // SAFETY: both calls take a descriptor and flags only, and the second makes a new one.
        let slave = unsafe {
            assert_eq!(libc::unlockpt(master.as_raw_fd()), 0);
            let flags = libc::O_RDWR | libc::O_NOCTTY | libc::O_CLOEXEC;
            let slave = libc::ioctl(master.as_raw_fd(), libc::TIOCGPTPEER, flags);
            assert!(slave >= 0);
            File::from_raw_fd(slave)
        };
        let first_modes = modes(&slave);
        let mut terminal = Self { master, slave, emulator: Default::default(), first_modes };
        terminal.resize(30, 110);
        terminal
    }

    pub fn resize(&mut self, rows: u16, columns: u16) {
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        tcsetwinsize(&self.master, size).unwrap();
        self.emulator.screen_mut().set_size(rows.try_into().unwrap(), columns.try_into().unwrap());
    }

    /// The command stays in our session, since an orphaned process group cannot be suspended.
    pub fn spawn(&self, command: Run) -> Running {
        let slave = || self.slave.try_clone().unwrap();
        let command = command.env("TERM", "xterm").configure(|command| {
            command.stdin(slave()).stdout(slave()).stderr(slave());
            // SAFETY: the function makes system calls only.
            unsafe { command.pre_exec(start_afresh) };
        });
        command.spawn()
    }

    pub fn press(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
    }

    #[track_caller]
    fn await_state(&mut self, what: &str, holds: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            let mut output = Vec::new();
            // It ends with "would block".
            let _ = self.master.read_to_end(&mut output);
            self.emulator.process(&output);
            if holds(self) {
                return;
            }
            let screen = self.emulator.screen().contents();
            assert!(Instant::now() < deadline, "never saw {what}:\n{screen}");
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    #[track_caller]
    pub fn await_screen(&mut self, what: &str, holds: impl Fn(&[String]) -> bool) {
        self.await_state(what, |it| holds(&it.emulator.screen().rows(0, 200).collect::<Vec<_>>()));
    }

    #[track_caller]
    pub fn await_text(&mut self, text: &str) {
        self.await_screen(text, |lines| lines.iter().any(|line| line.contains(text)));
    }

    #[track_caller]
    pub fn await_taken(&mut self) {
        self.await_state("the full screen", |it| {
            it.emulator.screen().alternate_screen() && modes(&it.slave) != it.first_modes
        });
    }

    #[track_caller]
    pub fn await_restored(&mut self) {
        self.await_state("the terminal restored", |it| {
            let screen = it.emulator.screen();
            let plain = !screen.alternate_screen() && !screen.hide_cursor() && !screen.inverse();
            plain && modes(&it.slave) == it.first_modes
        });
    }
}

fn modes(terminal: &File) -> String {
    format!("{:?}", tcgetattr(terminal).unwrap())
}

/// Drops the terminal that the tests run on, the signals that a shell has background jobs ignore,
/// and core files.
fn start_afresh() -> std::io::Result<()> {
    // SAFETY: the pointers are valid for the calls.
    unsafe {
        libc::ioctl(
            libc::open(c"/dev/tty".as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC),
            libc::TIOCNOTTY,
        );
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTSTP] {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
    }
    Ok(())
}
