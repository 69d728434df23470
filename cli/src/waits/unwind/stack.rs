//! A copy of another thread's stack.

use std::io;

use foldhash::HashMap;
use rgmon_unwind::Code;

use crate::waits::kernel::Task;

const PAGE_BYTES: u64 = 4096;
/// A read further from the stack pointer than this is on some other stack.
const LARGEST_COPY: u64 = 256 << 10;

/// By address: each page that has been fetched, or `None` if it cannot be read.
type Pages = HashMap<u64, Option<Box<[u8; PAGE_BYTES as usize]>>>;

/// The top of the stack is copied at once. Other pages are fetched if a walk reaches them.
pub struct StackCopy {
    pub task: Task,
    start: u64,
    top: Vec<u8>,
    pages: Pages,
    /// Generated code, which stays the same whether or not the thread runs meanwhile.
    code_pages: Pages,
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
        let (pages, code_pages) = Default::default();
        Ok(Self { task, start, top, pages, code_pages, furthest: 0 })
    }

    pub fn word(&mut self, address: u64) -> Option<u64> {
        let offset = address.wrapping_sub(self.start);
        let bytes = match self.top.get(offset as usize..).and_then(<[u8]>::first_chunk) {
            Some(bytes) => *bytes,
            None => *rest_of_page(&mut self.pages, self.task, address)?.first_chunk()?,
        };
        if offset < LARGEST_COPY {
            self.furthest = self.furthest.max(offset + 8);
        }
        Some(u64::from_ne_bytes(bytes))
    }

    /// Bytes in a following page that cannot be read are zeros.
    pub fn code(&mut self, address: u64) -> Option<Code> {
        let (mut code, mut filled) = (Code::default(), 0);
        while filled < code.len()
            && let Some(rest) =
                rest_of_page(&mut self.code_pages, self.task, address + filled as u64)
        {
            let length = rest.len().min(code.len() - filled);
            code[filled..][..length].copy_from_slice(&rest[..length]);
            filled += length;
        }
        (filled > 0).then_some(code)
    }

    /// Whether any data was read later than the first copy.
    pub fn was_extended(&self) -> bool {
        !self.pages.is_empty()
    }

    /// How large a first copy would have been enough.
    pub fn bytes_needed(&self) -> usize {
        self.furthest as usize
    }
}

fn rest_of_page(pages: &mut Pages, task: Task, address: u64) -> Option<&[u8]> {
    let page = address - address % PAGE_BYTES;
    let bytes = pages.entry(page).or_insert_with(|| task.read_array(page).map(Box::new));
    Some(&bytes.as_ref()?[(address - page) as usize..])
}
