//! What the dynamic loader knows, asked without its locks.

use core::ffi::{c_char, c_int};
use core::ops::Range;

use crate::os;

#[repr(C)]
struct LinkMap {
    bias: usize,
    name: *const c_char,
}

#[repr(C)]
struct FoundObject {
    flags: u64,
    start: usize,
    end: usize,
    link_map: *const LinkMap,
    unwind_index: usize,
    reserved: [u64; 7],
}

unsafe extern "C" {
    fn _dl_find_object(address: usize, found: *mut FoundObject) -> c_int;
}

pub struct Library<'a> {
    pub span: Range<usize>,
    pub bias: usize,
    pub name: &'a [u8],
}

/// # Safety
/// A library at this address must stay loaded for `'a`.
pub unsafe fn library_at<'a>(address: usize) -> Option<Library<'a>> {
    // SAFETY: the loader fills in the structure, whose link map lives as long as the library.
    unsafe {
        let mut found: FoundObject = core::mem::zeroed();
        if _dl_find_object(address, &raw mut found) != 0 {
            return None;
        }
        let link_map = found.link_map.as_ref()?;
        Some(Library {
            span: found.start..found.end,
            bias: link_map.bias,
            name: os::bytes_of(link_map.name)?,
        })
    }
}
