//! Containers that need no heap.

mod arena;
mod buffer;
mod list;
mod lock;
mod map;
mod text;

pub use arena::{keep, keep_bytes};
pub use buffer::Buffer;
pub use list::List;
pub use lock::{Held, Lock};
pub use map::Map;
pub use text::{Path, Text};
