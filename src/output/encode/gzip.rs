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

/// Undoes [`wrap`] in place, and returns the content. `None` if the file is damaged, or was written
/// by anything else.
pub fn unwrap(file: &mut [u8]) -> Option<&[u8]> {
    let (mut next, mut length) = (file.starts_with(&HEADER).then_some(HEADER.len())?, 0);
    loop {
        let block: [u8; 5] = *file.get(next..)?.first_chunk()?;
        next += block.len();
        if block == EMPTY_LAST_BLOCK {
            break;
        }
        let [0, low, high, ..] = block else { return None };
        let size = usize::from(u16::from_le_bytes([low, high]));
        if block[3..] != [!low, !high] || next + size > file.len() {
            return None;
        }
        file.copy_within(next..next + size, length);
        (next, length) = (next + size, length + size);
    }
    let trailer = [crc32fast::hash(&file[..length]), length as u32].map(u32::to_le_bytes);
    (file[next..] == *trailer.as_flattened()).then(|| &file[..length])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use std::io::Read;

    proptest! {
        #![proptest_config(crate::seeded(32))]

        #[test]
        fn a_real_decoder_and_ours_give_the_content_back_and_ours_notices_damage(blocks in 0..3usize, extra in 0..3usize, seed: u8) {
            let length = (blocks * 65535 + extra).saturating_sub(1);
            let content: Vec<u8> = (0..length).map(|index| (index * 31 / 7) as u8 ^ seed).collect();
            let mut decoded = Vec::new();
            let (first, second) = content.split_at(length.min(seed.into()));
            let file = super::super::stream::collect(|sink| super::wrap(sink, |sink| sink(first).and(sink(second))));
            flate2::read::GzDecoder::new(&file[..]).read_to_end(&mut decoded).unwrap();
            prop_assert!(decoded == content);

            prop_assert!(super::unwrap(&mut file.clone()) == Some(&content[..]));
            let place = usize::from(seed) * 521 % file.len();
            prop_assert!(super::unwrap(&mut file.clone()[..place]).is_none());
            let mut changed = file;
            changed[place] ^= 1;
            prop_assert!(super::unwrap(&mut changed).is_none());
        }
    }
}
