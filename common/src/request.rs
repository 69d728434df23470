//! How the command asks a running process for something.
//!
//! The command listens on the abstract stream socket [`Request::socket_name`], and queues a signal
//! with [`Request::to_word`] as its value. The runtime connects, checks that the listener belongs
//! to the user who sent the signal, acts, sends a [`Reply`] and closes. A successful dump's reply
//! carries a memfd that holds an `rgmon.pb`.
//!
//! [`Action::Follow`] is a dump that leaves word. When the process, or a child that it forks later,
//! ends or is about to `exec`, it sends one more such reply to the socket [`follower_name`].
//!
//! The kernel merges a signal with one that is pending, and a busy runtime drops requests, so the
//! command repeats the signal until it is answered. The runtime answers each nonce once.
//!
//! The process may `exec` at any moment, and the request must not harm the next program:
//!
//! - The signal is SIGURG, which is ignored by default.
//! - If every thread blocks SIGURG, it is libc's cancellation signal, which none can block. The
//!   command then listens on [`marker_name`] from before it looks at the process. A runtime that
//!   finds that socket just before an `exec` makes the next program ignore the signal.

/// The version of this exchange. `asm/glue.c` puts it in the runtime's ELF note.
pub const VERSION: u32 = 2;

const MAGIC: u64 = 0xa6d;
const NONCE_BITS: u32 = 48;
const NONCE_MASK: u64 = (1 << NONCE_BITS) - 1;
/// In a request to follow, the nonce's upper half is the follower's id.
const HALF_BITS: u32 = NONCE_BITS / 2;
const HALF_MASK: u64 = (1 << HALF_BITS) - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Dump = 1,
    Pause = 2,
    Resume = 3,
    Reset = 4,
    Follow = 5,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    pub action: Action,
    nonce: u64,
}

impl Request {
    /// Keeps the low 48 bits of `random` as the nonce.
    pub fn new(action: Action, random: u64) -> Self {
        Self { action, nonce: random & NONCE_MASK }
    }

    /// `follower` is from [`follower_id`].
    pub fn follow(follower: u32, random: u64) -> Self {
        Self::new(Action::Follow, u64::from(follower) << HALF_BITS | random & HALF_MASK)
    }

    pub fn follower(self) -> u32 {
        (self.nonce >> HALF_BITS) as u32
    }

    pub fn to_word(self) -> u64 {
        (MAGIC << 4 | self.action as u64) << NONCE_BITS | self.nonce
    }

    /// `None` for a value that the program queued for its own purposes.
    pub fn from_word(word: u64) -> Option<Self> {
        [Action::Dump, Action::Pause, Action::Resume, Action::Reset, Action::Follow]
            .into_iter()
            .map(|action| Self::new(action, word))
            .find(|request| request.to_word() == word)
    }

    /// The socket's name, without the leading NUL of the abstract namespace.
    pub fn socket_name(self) -> [u8; 18] {
        name_ending_in(*b"rgmon-000000000000", self.nonce)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reply {
    /// 0 or an `errno`.
    pub status: i32,
    /// A secret that a followed process tells its follower, and repeats when it ends. Otherwise 0.
    pub token: u64,
}

impl Reply {
    pub const BYTES: usize = 12;

    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        bytes[..4].copy_from_slice(&self.status.to_ne_bytes());
        bytes[4..].copy_from_slice(&self.token.to_ne_bytes());
        bytes
    }

    pub fn from_bytes([a, b, c, d, token @ ..]: [u8; Self::BYTES]) -> Self {
        Self { status: i32::from_ne_bytes([a, b, c, d]), token: u64::from_ne_bytes(token) }
    }
}

/// Makes a follower's id, which is never 0.
pub fn follower_id(random: u64) -> u32 {
    (random & HALF_MASK | 1) as u32
}

pub fn follower_name(id: u32) -> [u8; 27] {
    name_ending_in(*b"rgmon-follower-000000000000", id.into())
}

/// The name of the socket that says that the process with this id may be about to get a request.
pub fn marker_name(pid: u32) -> [u8; 25] {
    name_ending_in(*b"rgmon-asking-000000000000", pid.into())
}

/// Replaces the last twelve bytes with hexadecimal digits.
pub(crate) fn name_ending_in<const LENGTH: usize>(
    mut name: [u8; LENGTH],
    number: u64,
) -> [u8; LENGTH] {
    for (place, digit) in name.iter_mut().rev().take(12).enumerate() {
        *digit = b"0123456789abcdef"[(number >> (4 * place)) as usize & 15];
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_survives_the_signal_and_names_its_socket() {
        let request = Request::new(Action::Reset, 0xffff_0123_4567_89ab);
        assert_eq!(Request::from_word(request.to_word()), Some(request));
        assert_eq!(&request.socket_name(), b"rgmon-0123456789ab");
    }

    #[test]
    fn numbers_and_pointers_are_not_requests() {
        for word in [0, 1, u64::MAX, 0x7ffc_1234_5678] {
            assert_eq!(Request::from_word(word), None);
        }
    }
}
