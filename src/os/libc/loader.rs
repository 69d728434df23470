//! Which library holds an address. The answer takes no lock, so a signal handler may ask.

use core::ffi::c_char;
use core::ops::Range;

use super::link_map::{self, Node};
pub use super::link_map::{forget_unloads, is_unloading, unload_begins, unload_ends};
use super::optional::OPTIONAL;
use crate::os;

/// What `_dl_find_object` fills in.
#[repr(C)]
struct FoundObject {
    flags: u64,
    start: usize,
    end: usize,
    node: *const Node,
    unwind_index: usize,
    reserved: [u64; 7],
}

pub struct Library<'a> {
    pub span: Range<usize>,
    pub bias: usize,
    pub name: &'a [u8],
}

/// # Safety
/// A library at this address must stay loaded for `'a`.
pub unsafe fn library_at<'a>(address: usize) -> Option<Library<'a>> {
    let (span, node) = match OPTIONAL.find_object {
        // SAFETY: the loader fills in the structure, whose node lives as long as the library.
        Some(find_object) => unsafe {
            let mut found: FoundObject = core::mem::zeroed();
            if find_object(address, (&raw mut found).cast()) != 0 {
                return None;
            }
            (found.start..found.end, *found.node.as_ref()?)
        },
        None => link_map::find(address)?,
    };
    // SAFETY: the name, too, lives as long as the library.
    let name = unsafe { os::bytes_of(node.name as *const c_char) }?;
    Some(Library { span, bias: node.bias, name })
}
