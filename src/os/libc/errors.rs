//! Words for errors. `strerror` may allocate, and only newer glibcs have a safe form of it.

use libc::*;

use crate::os::Errno;

/// Covers what files, memory, timers and sockets can fail with.
pub fn error_text(error: Errno) -> Option<&'static str> {
    Some(match error.0 {
        EPERM => "Operation not permitted",
        ENOENT => "No such file or directory",
        EINTR => "Interrupted system call",
        EIO => "Input/output error",
        ENXIO => "No such device or address",
        EBADF => "Bad file descriptor",
        EAGAIN => "Resource temporarily unavailable",
        ENOMEM => "Cannot allocate memory",
        EACCES => "Permission denied",
        EBUSY => "Device or resource busy",
        EEXIST => "File exists",
        ENOTDIR => "Not a directory",
        EISDIR => "Is a directory",
        EINVAL => "Invalid argument",
        ENFILE => "Too many open files in system",
        EMFILE => "Too many open files",
        ETXTBSY => "Text file busy",
        EFBIG => "File too large",
        ENOSPC => "No space left on device",
        EROFS => "Read-only file system",
        EPIPE => "Broken pipe",
        ENAMETOOLONG => "File name too long",
        ENOSYS => "Function not implemented",
        ELOOP => "Too many levels of symbolic links",
        EOPNOTSUPP => "Operation not supported",
        ENOLCK => "No locks available",
        ETIMEDOUT => "Timed out",
        ECONNREFUSED => "Connection refused",
        ESTALE => "Stale file handle",
        EDQUOT => "Disk quota exceeded",
        _ => return None,
    })
}
