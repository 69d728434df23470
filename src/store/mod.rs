//! Containers that need no heap.

mod arena;
mod buffer;
mod list;
mod map;

pub use arena::{keep, keep_bytes};
pub use buffer::Buffer;
pub use list::List;
pub use map::Map;
