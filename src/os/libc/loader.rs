//! Which library holds an address. The answer takes no lock, so a signal handler may ask.

use core::ffi::c_char;
use core::ops::Range;

use super::link_map::{self, Node};
pub use super::link_map::{
    forget_unloads, holds_bytes, is_unloading, newest, unload_begins, unload_ends,
};
use super::optional::OPTIONAL;
use crate::arch::PAGE;
use crate::os::{self, code, elf::Image, fork::NewChild};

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
    // SAFETY: the node lives as long as the library.
    let (span, node) = find(address, |node| unsafe { node.as_ref().copied() })?;
    // SAFETY: and so does the name.
    let name = unsafe { os::bytes_of(node.name as *const c_char) }?;
    Some(Library { span, bias: node.bias, name })
}

/// The library that `dlopen` has given a handle for, or `None` if that is null.
///
/// # Safety
/// The library stays loaded for `'a`.
pub(super) unsafe fn image_of<'a>(handle: usize) -> Option<Image<'a>> {
    // A handle is the library's node.
    let span = span_at(link_map::node_at(handle)?.dynamic_section)?;
    // SAFETY: as the caller promised.
    unsafe { Image::at(span.start) }
}

/// Whether this library is loaded. Other threads may load and unload libraries meanwhile.
pub fn is_loaded(span: &Range<usize>, name: &[u8]) -> bool {
    find(span.start, |node| link_map::node_at(node.addr())).is_some_and(|(found, node)| {
        found == *span && holds_bytes(node.name, name) && holds_bytes(node.name + name.len(), b"\0")
    })
}

/// The addresses of the module that holds `address`. Other threads may unload it meanwhile.
pub fn span_at(address: usize) -> Option<Range<usize>> {
    find(address, |node| link_map::node_at(node.addr())).map(|(span, _)| span)
}

fn find(
    address: usize,
    read: impl Fn(*const Node) -> Option<Node>,
) -> Option<(Range<usize>, Node)> {
    let Some(find_object) = OPTIONAL.find_object else { return link_map::find(address) };
    // SAFETY: zeros are a valid structure, which the loader fills in.
    let found = unsafe {
        let mut found: FoundObject = core::mem::zeroed();
        (find_object(address, (&raw mut found).cast()) == 0).then_some(found)?
    };
    Some((found.start..found.end, read(found.node)?))
}

/// `address` is that of running code.
pub fn is_in_shared_libc(address: usize) -> bool {
    // SAFETY: the name is read at once, and the library is in use.
    unsafe { library_at(address) }.is_some_and(|library| library.name.ends_with(b"/libc.so.6"))
}

/// Whether the loader has finished a module that it lists. glibc lists one before it relocates it.
/// Afterwards it makes a part read-only, and last of all lets `_dl_find_object` know of it.
pub fn is_known_to_be_relocated(module: &Image) -> bool {
    if OPTIONAL.find_object.is_some() {
        return span_at(module.span().start).is_some();
    }
    let is_sealed = |part: Range<usize>| {
        part.start % PAGE + part.len() >= PAGE && !code::is_writable(part.start)
    };
    super::is_musl() || module.read_only_after_relocation().is_some_and(is_sealed)
}

/// Whether another thread of the parent may have held the loader's lock when this child was forked.
/// musl takes that lock around a fork.
pub fn lock_may_be_stuck(_: &NewChild) -> bool {
    !super::is_musl() && !super::is_single_threaded()
}
