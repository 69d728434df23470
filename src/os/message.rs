//! Warnings on standard error.

use core::fmt::{self, Write};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Text, file};

/// Prints one line, the first time that this place is reached.
macro_rules! warn_once {
    ($($message:tt)*) => {{
        static SAID: core::sync::atomic::AtomicBool = core::sync::atomic::AtomicBool::new(false);
        if !SAID.swap(true, core::sync::atomic::Ordering::Relaxed) {
            $crate::os::message::warn(format_args!($($message)*));
        }
    }};
}

/// Device and inode of descriptor 2 at start-up.
static STDERR: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

pub fn remember_stderr() {
    if let Ok(status) = file::status_of_open(file::standard_error()) {
        STDERR[0].store(status.st_dev, Relaxed);
        STDERR[1].store(status.st_ino, Relaxed);
    }
}

/// A daemon may have closed descriptor 2, and have one of its own files there now.
fn stderr_was_replaced() -> bool {
    file::status_of_open(file::standard_error()).is_ok_and(|status| {
        [status.st_dev, status.st_ino] != STDERR.each_ref().map(|part| part.load(Relaxed))
    })
}

#[inline(never)]
pub fn warn(message: fmt::Arguments) {
    if stderr_was_replaced() || file::would_block(file::standard_error()) {
        return;
    }
    let mut line = Text::<1024>::new();
    let _ = write!(line, "rgmon: {message}");
    line.truncate(1000);
    line.push(b"\n");
    let _ = file::write_all(file::standard_error(), line.bytes());
}

/// Shows a path, without its middle if it would crowd the rest out of a message.
pub struct Brief<'a>(pub &'a [u8]);

impl fmt::Display for Brief<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        const END: usize = 200;
        match self.0.len().checked_sub(END).filter(|tail| *tail > END) {
            Some(tail) => {
                write!(formatter, "{}...{}", Lossy(&self.0[..END]), Lossy(&self.0[tail..]))
            }
            None => Lossy(self.0).fmt(formatter),
        }
    }
}

/// Shows bytes as one line of text.
pub struct Lossy<'a>(pub &'a [u8]);

impl fmt::Display for Lossy<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for letter in chunk.valid().chars() {
                formatter.write_char(if letter.is_control() { '?' } else { letter })?;
            }
            if !chunk.invalid().is_empty() {
                formatter.write_char('?')?;
            }
        }
        Ok(())
    }
}
