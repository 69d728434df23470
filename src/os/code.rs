//! What it takes to change code while it runs.

use super::Result;

/// Whether the page of this address can be written. It asks the kernel, so it never faults.
pub fn is_writable(address: usize) -> bool {
    // This futex operation atomically adds 0 to a word, or gives EFAULT. It wakes no thread that waits
    // on our own word, and one on the page's only if that holds the value that is compared with.
    const ADD_ZERO: u32 = (libc::FUTEX_OP_ADD as u32) << 28 | 0xabc;
    let (own_word, operation) = (0u32, libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG);
    // SAFETY: the call leaves both words as they are.
    unsafe { syscall!(SYS_futex, &raw const own_word, operation, 0, 0, address & !3, ADD_ZERO) }
        .is_ok()
}

/// Tells the kernel that this process, and its forked children, will call [`serialise_all_threads`].
pub fn prepare_to_serialise() -> Result {
    const REGISTER_PRIVATE_EXPEDITED_SYNC_CORE: i32 = 1 << 6;
    // SAFETY: the call touches no memory.
    unsafe { syscall!(SYS_membarrier, REGISTER_PRIVATE_EXPEDITED_SYNC_CORE, 0, 0) }.map(drop)
}

/// Makes every thread of the process drop the instructions that it has fetched, before this returns.
pub fn serialise_all_threads() -> Result {
    const PRIVATE_EXPEDITED_SYNC_CORE: i32 = 1 << 5;
    // SAFETY: the call touches no memory.
    unsafe { syscall!(SYS_membarrier, PRIVATE_EXPEDITED_SYNC_CORE, 0, 0) }.map(drop)
}
