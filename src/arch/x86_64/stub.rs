//! The code that a hot call site jumps to. It knows its callee and that one's usual callers, so it
//! needs no hash, and leaves any other caller to the hook.
//!
//! ```text
//!         mov  %rax, -8(%rsp)
//!         mov  CALLER, %rax
//!         cmp  KEY(%rip), %rax         \
//!         jne  1f                      |
//!         mov  %fs:COUNTERS, %rax      |
//!         test %rax, %rax              | once for
//!         jz   1f                      | each caller
//!         incq OFFSET(%rax)            |
//!         mov  -8(%rsp), %rax          |
//!         jmp  SITE_END                /
//! 1:      mov  -8(%rsp), %rax
//!         call *HOOK(%rip)
//!         jmp  SITE_END
//! ```
//!
//! A thread with no counters goes on with 0 in `%rax`, which matches no key.

use arrayvec::ArrayVec;

use super::{hook, hook::Hook, hook_layout as layout};

pub const MAX_CALLERS: usize = 12;

const RESTORE_RAX: &[u8] = b"\x48\x8b\x44\x24\xf8";

pub struct Caller {
    /// The address of the word that holds the caller's address.
    pub key: usize,
    /// Which of the thread's counters is its own.
    pub counter: usize,
}

struct Code(ArrayVec<u8, 1024>);

impl Code {
    fn push(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend(bytes.iter().copied());
        self
    }

    fn bytes(&self) -> &[u8] {
        &self.0
    }
}

pub struct Stub {
    start: usize,
    code: Code,
}

impl Stub {
    /// The site and the keys are within 2 GiB of `start`.
    pub fn new(
        start: usize,
        hook: Hook,
        site_end: usize,
        callers: impl Iterator<Item = Caller>,
    ) -> Self {
        let mut stub = Self { start, code: Code(ArrayVec::new()) };
        let counters = (hook::local_offset() + layout::HOOK_LOCAL_COUNTERS as isize) as i32;
        stub.code.push(b"\x48\x89\x44\x24\xf8").push(match hook {
            Hook::Mcount => b"\x48\x8b\x45\x08",
            Hook::Fentry => b"\x48\x8b\x04\x24",
        });
        for caller in callers {
            stub.relative(b"\x48\x3b\x05", caller.key);
            stub.code.push(b"\x75\x1f\x64\x48\x8b\x04\x25").push(&counters.to_le_bytes());
            stub.code
                .push(b"\x48\x85\xc0\x74\x11\x48\xff\x80")
                .push(&(8 * caller.counter as u32).to_le_bytes());
            stub.code.push(RESTORE_RAX);
            stub.relative(b"\xe9", site_end);
        }
        stub.code.push(RESTORE_RAX).push(b"\xff\x15\x05\0\0\0");
        stub.relative(b"\xe9", site_end);
        stub.code.push(&hook.entries()[0].to_le_bytes());
        stub
    }

    fn relative(&mut self, opcode: &[u8], target: usize) {
        let end = self.start + self.code.push(opcode).bytes().len() + 4;
        self.code.push(&(target.wrapping_sub(end) as u32).to_le_bytes());
    }

    pub fn bytes(&self) -> &[u8] {
        self.code.bytes()
    }
}
