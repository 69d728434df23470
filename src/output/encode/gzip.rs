//! A gzip wrapper with stored blocks. It is there for its checksum: compressing would take a heap,
//! and would lengthen the stop of the thread that writes.

use super::stream::Sink;
use crate::os::Result;

const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3];
const EMPTY_LAST_BLOCK: [u8; 5] = [1, 0, 0, 0xff, 0xff];

/// Passes on all that `write_content` writes, wrapped.
pub fn wrap(sink: Sink, write_content: impl FnOnce(Sink) -> Result) -> Result {
    let (mut checksum, mut length) = (crc32fast::Hasher::new(), 0u32);
    sink(&HEADER)?;
    write_content(&mut |content| {
        checksum.update(content);
        length = length.wrapping_add(content.len() as u32);
        content.chunks(u16::MAX.into()).try_for_each(|block| {
            let [low, high] = (block.len() as u16).to_le_bytes();
            sink(&[0, low, high, !low, !high])?;
            sink(block)
        })
    })?;
    let mut trailer = [0; 13];
    trailer[..5].copy_from_slice(&EMPTY_LAST_BLOCK);
    trailer[5..9].copy_from_slice(&checksum.finalize().to_le_bytes());
    trailer[9..].copy_from_slice(&length.to_le_bytes());
    sink(&trailer)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use std::io::Read;

    proptest! {
        #![proptest_config(crate::seeded(32))]

        #[test]
        fn a_real_decoder_gives_the_content_back(blocks in 0..3usize, extra in 0..3usize, seed: u8) {
            let length = (blocks * 65535 + extra).saturating_sub(1);
            let content: Vec<u8> = (0..length).map(|index| (index * 31 / 7) as u8 ^ seed).collect();
            let mut decoded = Vec::new();
            let (first, second) = content.split_at(length.min(seed.into()));
            let file = super::super::stream::collect(|sink| super::wrap(sink, |sink| sink(first).and(sink(second))));
            flate2::read::GzDecoder::new(&file[..]).read_to_end(&mut decoded).unwrap();
            prop_assert!(decoded == content);
        }
    }
}
