//! A loaded ELF module, read from memory or from its file. Nothing here takes a lock or allocates, so
//! all of it may run in a signal handler.

mod file;
mod image;
mod symbols;

pub use file::File;
pub use image::{DT_GNU_HASH, DT_HASH, Image, LINKAGE_RELOCATIONS, OTHER_RELOCATIONS};
pub use symbols::{STT_FUNC, STT_OBJECT, Symbols};
