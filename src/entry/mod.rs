//! Where the program and the kernel come in, apart from the libc wrappers in `wrap`.

mod api;
mod hook;
mod loading;
mod signal;
