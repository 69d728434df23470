//! Containers that need no heap.

mod arena;
mod buffer;
mod interner;
mod list;
mod map;

pub use arena::{keep, keep_bytes};
pub use buffer::Buffer;
pub use interner::Interner;
pub use list::List;
pub use map::Map;

/// Scrambles a word, so that each bit of the result depends on all of it.
#[inline(always)]
pub fn mix(word: u64) -> u64 {
    let product = u128::from(word) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}
