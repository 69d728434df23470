//! A gzip wrapper with stored blocks. It is there for its checksum: compressing would take a heap,
//! and would lengthen the stop of the thread that writes.

use crate::os::Result;
use crate::store::Buffer;

const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3];
const EMPTY_LAST_BLOCK: [u8; 5] = [1, 0, 0, 0xff, 0xff];

pub fn wrap(content: &[u8]) -> Result<Buffer<u8>> {
    let mut file = Buffer::new();
    file.extend(&HEADER)?;
    for block in content.chunks(u16::MAX.into()) {
        let [low, high] = (block.len() as u16).to_le_bytes();
        file.extend(&[0, low, high, !low, !high])?;
        file.extend(block)?;
    }
    file.extend(&EMPTY_LAST_BLOCK)?;
    file.extend(&crc32fast::hash(content).to_le_bytes())?;
    file.extend(&(content.len() as u32).to_le_bytes())?;
    Ok(file)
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
            flate2::read::GzDecoder::new(&super::wrap(&content).unwrap()[..]).read_to_end(&mut decoded).unwrap();
            prop_assert!(decoded == content);
        }
    }
}
