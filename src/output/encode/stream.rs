//! A small buffer between an encoder and its file. A profile of any size passes through it, so that
//! writing one takes hardly any memory, and that memory stays in the processor's cache.

use crate::os::{Result, memory::Pages};

const CAPACITY: usize = 60 << 10;

/// Takes a file's bytes, in order.
pub type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> Result;

pub struct Stream<'a> {
    pages: Pages,
    length: usize,
    sink: Sink<'a>,
}

impl<'a> Stream<'a> {
    pub fn new(sink: Sink<'a>) -> Result<Self> {
        Ok(Self { pages: Pages::new(CAPACITY)?, length: 0, sink })
    }

    /// The place for the next bytes, so many at most.
    #[inline(always)]
    pub fn room(&mut self, most: usize) -> Result<&mut [u8]> {
        if self.length + most > self.pages.len() {
            self.make_room(most)?;
        }
        // SAFETY: the pages are ours, and have this much room.
        Ok(unsafe { core::slice::from_raw_parts_mut(self.pages.start().add(self.length), most) })
    }

    /// Adds so many bytes from the start of [`Self::room`] to the stream.
    #[inline(always)]
    pub fn advance(&mut self, bytes: usize) {
        self.length = (self.length + bytes).min(self.pages.len());
    }

    /// Adds so many bytes to the stream, for the caller to fill in.
    #[inline(always)]
    pub fn append(&mut self, bytes: usize) -> Result<&mut [u8]> {
        self.room(bytes)?;
        self.length += bytes;
        // SAFETY: the pages are ours, and had this much room.
        Ok(unsafe {
            core::slice::from_raw_parts_mut(self.pages.start().add(self.length - bytes), bytes)
        })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result {
        self.append(bytes.len()).map(|room| room.copy_from_slice(bytes))
    }

    #[cold]
    fn make_room(&mut self, bytes: usize) -> Result {
        self.flush()?;
        if bytes > self.pages.len() {
            self.pages = Pages::new(bytes)?;
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Result {
        let length = core::mem::take(&mut self.length);
        // SAFETY: the pages are ours, and hold this many bytes.
        (self.sink)(unsafe { core::slice::from_raw_parts(self.pages.start(), length) })
    }
}

/// All that `encode` writes to its sink.
#[cfg(test)]
pub fn collect(encode: impl FnOnce(Sink) -> Result) -> Vec<u8> {
    let mut file = Vec::new();
    let mut sink = |bytes: &[u8]| {
        file.extend(bytes);
        Ok(())
    };
    encode(&mut sink).unwrap();
    file
}
