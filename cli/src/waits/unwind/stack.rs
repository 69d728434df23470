//! A copy of another thread's stack.

use std::io;

use foldhash::HashMap;

use crate::waits::kernel::Task;

const PAGE_BYTES: u64 = 4096;
/// A read further from the stack pointer than this is on some other stack.
const LARGEST_COPY: u64 = 256 << 10;

/// The top of the stack is copied at once. Other pages are fetched if a walk reaches them.
pub struct StackCopy {
    pub task: Task,
    start: u64,
    top: Vec<u8>,
    pages: HashMap<u64, Option<Box<[u8; PAGE_BYTES as usize]>>>,
    /// The end of the furthest read, in bytes from `start`.
    furthest: u64,
}

impl StackCopy {
    pub fn take(task: Task, start: u64, bytes: usize) -> io::Result<Self> {
        let mut top = vec![0; bytes];
        match task.read_memory(start, &mut top) {
            Ok(length) => top.truncate(length),
            // A thread in `execve` has no stack at its stack pointer.
            Err(error) if error.raw_os_error() == Some(libc::EFAULT) => top.clear(),
            Err(error) => return Err(error),
        }
        Ok(Self { task, start, top, pages: HashMap::default(), furthest: 0 })
    }

    pub fn word(&mut self, address: u64) -> Option<u64> {
        let offset = address.wrapping_sub(self.start);
        let bytes = match self.top.get(offset as usize..).and_then(<[u8]>::first_chunk) {
            Some(bytes) => *bytes,
            None => {
                let (task, page) = (self.task, address - address % PAGE_BYTES);
                let bytes =
                    self.pages.entry(page).or_insert_with(|| task.read_array(page).map(Box::new));
                *bytes.as_ref()?[(address - page) as usize..].first_chunk()?
            }
        };
        if offset < LARGEST_COPY {
            self.furthest = self.furthest.max(offset + 8);
        }
        Some(u64::from_ne_bytes(bytes))
    }

    /// Whether any memory was read later than the first copy.
    pub fn was_extended(&self) -> bool {
        !self.pages.is_empty()
    }

    /// How large a first copy would have been enough.
    pub fn bytes_needed(&self) -> usize {
        self.furthest as usize
    }
}
