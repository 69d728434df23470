//! Reads the loader's list of modules, above all where libc has no `_dl_find_object`.
//!
//! `dl_iterate_phdr` walks the same list under a lock, which the interrupted thread may hold. We
//! take none, so another thread may unlink a node and free it while we read it. Hence no read here
//! can fault, and a node counts only while its neighbour points back at it. The library that is
//! sought is in use, so its own node stays.

use core::ops::Range;
use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering::*};

use libc::{Elf64_Ehdr, Elf64_Phdr};

use super::optional::OPTIONAL;
use crate::arch::{PAGE, valgrind};
use crate::os::elf::{DT_GNU_HASH, DT_HASH};
use crate::os::fork::NewChild;
use crate::os::{Errno, clock, memory, process};

/// Ends a walk that a freed node has sent round in circles.
const MOST_NODES: usize = 1 << 16;
/// Ends the reading of what is no longer a dynamic section.
const MOST_ENTRIES: usize = 1 << 12;
/// How often a walk starts again after the list has changed under it.
const MOST_WALKS: usize = 16;

/// The start of `struct link_map`, which is the same in glibc and musl.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Node {
    pub bias: usize,
    pub name: usize,
    pub dynamic_section: usize,
    next: usize,
    previous: usize,
}

/// By a hash of the address: the node that last held one like it.
static HITS: [AtomicUsize; 61] = [const { AtomicUsize::new(0) }; 61];
/// By page: [`miss_mark`] for a page that was in no library, such as one of generated code.
static MISSES: [AtomicUsize; 127] = [const { AtomicUsize::new(0) }; 127];
static LAST_NODE: AtomicUsize = AtomicUsize::new(0);

static UNLOADS_UNDER_WAY: AtomicU32 = AtomicU32::new(0);
/// The searches that began while no `dlclose` was under way, and so read memory directly.
static DIRECT_READERS: AtomicU32 = AtomicU32::new(0);

/// True while any thread is inside `dlclose`.
pub fn is_unloading() -> bool {
    UNLOADS_UNDER_WAY.load(SeqCst) != 0
}

/// To be called before `dlclose`. It lets the searches that read directly finish, but gives up on
/// one whose thread has been stopped.
pub fn unload_begins() {
    UNLOADS_UNDER_WAY.fetch_add(1, SeqCst);
    for _ in (0..10_000).take_while(|_| DIRECT_READERS.load(SeqCst) != 0) {
        clock::sleep(clock::SECOND / 20_000);
    }
}

pub fn unload_ends() {
    count_down(&UNLOADS_UNDER_WAY);
}

/// The threads that were inside `dlclose` or a search do not exist in a child.
pub fn forget_unloads(_: &NewChild) {
    UNLOADS_UNDER_WAY.store(0, SeqCst);
    DIRECT_READERS.store(0, SeqCst);
}

/// If the thread has forked since it counted up, the child's count is 0 already.
fn count_down(count: &AtomicU32) {
    let _ = count.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
}

/// The addresses and the node of the library that holds `address`.
pub fn find(address: usize) -> Option<(Range<usize>, Node)> {
    let mut reader = Reader::new();
    let (hit, miss) = (&HITS[(address >> 16) % HITS.len()], &MISSES[address / PAGE % MISSES.len()]);
    if let Some(found) = reader.library_holding(address, hit.load(Relaxed)) {
        return Some(found);
    }
    if miss_mark(&mut reader, address, LAST_NODE.load(Relaxed)) == Some(miss.load(Relaxed)) {
        return None;
    }
    let walk = (0..MOST_WALKS).find_map(|_| Walk::along(&mut reader, address))?;
    let mark = miss_mark(&mut reader, address, walk.last);
    for place in [walk.above.1, walk.below.1, walk.loader] {
        if let Some(found) = reader.library_holding(address, place) {
            hit.store(place, Relaxed);
            return Some(found);
        }
    }
    // During an unload, a neighbour may have hidden the library for a moment.
    if reader.is_direct {
        LAST_NODE.store(walk.last, Relaxed);
        miss.store(mark.unwrap_or(0), Relaxed);
    }
    None
}

/// The module that was loaded last: the address of its dynamic section, and the value of the entry
/// that ends that section. `None` if the list changes meanwhile.
pub fn newest() -> Option<(usize, usize)> {
    let mut reader = Reader::new();
    let is_last = |node: &Node| node.next == 0;
    let node = reader.linked_node(LAST_NODE.load(Relaxed)).filter(is_last).or_else(|| {
        let last = Walk::along(&mut reader, 0)?.last;
        LAST_NODE.store(last, Relaxed);
        reader.linked_node(last)
    })?;
    let [_, value] = reader.dynamic_entries(&node).find(|[tag, _]| *tag == 0)?;
    Some((node.dynamic_section, value))
}

/// The node at `place`, which may have been freed.
pub fn node_at(place: usize) -> Option<Node> {
    Reader::new().read(place)
}

/// Whether these bytes are at `address`, in a library or its node, which may have been freed.
pub fn holds_bytes(address: usize, bytes: &[u8]) -> bool {
    let (mut reader, mut room) = (Reader::new(), [0; 256]);
    bytes.chunks(room.len()).zip((address..).step_by(room.len())).all(|(chunk, address)| {
        let copy = &mut room[..chunk.len()];
        reader.copy(address, copy).is_some() && copy == chunk
    })
}

/// A hash of the page and of the list's last node, or `None` if `last` is no longer that. New
/// libraries are added at the end, so the page is in none of them while the hash stays the same.
fn miss_mark(reader: &mut Reader, address: usize, last: usize) -> Option<usize> {
    let node = reader.linked_node(last).filter(|node| node.next == 0)?;
    let mix = |hash: usize, word: usize| {
        (hash.rotate_left(23) ^ word).wrapping_mul(0x2545_f491_4f6c_dd1d)
    };
    Some(
        [address / PAGE, last, node.bias, node.dynamic_section, node.previous]
            .into_iter()
            .fold(1, mix),
    )
}

/// Each library holds its own dynamic section, and libraries do not overlap. So an address is in
/// the library whose section is nearest above it, or nearest below it, or in none. The exception is
/// the loader: the kernel leaves the gap between its segments free, and libraries may land there.
struct Walk {
    /// For each of the two: how far away its section is, and where its node is.
    above: (usize, usize),
    below: (usize, usize),
    loader: usize,
    last: usize,
}

impl Walk {
    /// `None` if the list changed on the way.
    fn along(reader: &mut Reader, address: usize) -> Option<Self> {
        let first = reader.first_node;
        let mut walk = Self { above: (usize::MAX, 0), below: (usize::MAX, 0), loader: 0, last: 0 };
        let loader_bias = process::auxiliary(libc::AT_BASE);
        let mut place = first;
        for _ in 0..MOST_NODES {
            if place == 0 {
                return (first == 0 || reader.linked_node(walk.last).is_some()).then_some(walk);
            }
            let node = reader.read::<Node>(place).filter(|node| node.previous == walk.last)?;
            let side =
                if node.dynamic_section > address { &mut walk.above } else { &mut walk.below };
            *side = (*side).min((node.dynamic_section.abs_diff(address), place));
            if node.bias == loader_bias {
                walk.loader = place;
            }
            (walk.last, place) = (place, node.next);
        }
        None
    }
}

/// Reads memory that may have been freed.
struct Reader {
    /// No `dlclose` can run, so a page that is readable stays so.
    is_direct: bool,
    readable_page: usize,
    /// The executable's, which has no node before it.
    first_node: usize,
}

impl Reader {
    fn new() -> Self {
        let interface =
            OPTIONAL.glibc_debugger_interface.or(OPTIONAL.musl_debugger_interface.copied());
        let first_node = interface.map_or(0, |it| it.first_module.load(Relaxed));
        DIRECT_READERS.fetch_add(1, SeqCst);
        let is_direct = !is_unloading();
        if !is_direct {
            count_down(&DIRECT_READERS);
        }
        Self { is_direct, readable_page: 0, first_node }
    }

    /// `T` is a C structure of integers with no padding, and no larger than a page.
    fn read<T: Copy>(&mut self, address: usize) -> Option<T> {
        // SAFETY: any bytes are a valid `T`, and the slice is exactly the value's.
        unsafe {
            let mut value: T = core::mem::zeroed();
            let bytes = core::slice::from_raw_parts_mut((&raw mut value).cast(), size_of::<T>());
            self.copy(address, bytes).map(|()| value)
        }
    }

    /// Fills `room`, which is neither empty nor larger than a page.
    fn copy(&mut self, address: usize, room: &mut [u8]) -> Option<()> {
        if address < PAGE {
            return None;
        }
        // Valgrind would report our own read of a node that has been freed.
        if !self.is_direct && !super::is_single_threaded() || valgrind::is_running() {
            // A sandbox or an emulator may refuse the call. We then have to take the risk.
            match memory::copy_through_kernel(address, room) {
                Ok(()) => return Some(()),
                Err(Errno::BAD_ADDRESS) => return None,
                Err(_) => self.readable_page = 0,
            }
        }
        for page in [address, address.checked_add(room.len() - 1)?].map(|it| it & !(PAGE - 1)) {
            (page == self.readable_page || memory::is_readable(page)).then_some(())?;
            self.readable_page = page;
        }
        // SAFETY: it is readable, and is not in `room`.
        unsafe { room.as_mut_ptr().copy_from_nonoverlapping(address as *const u8, room.len()) };
        Some(())
    }

    /// The node at `place`, if it is in the list. It is read again if its neighbour has just gone.
    fn linked_node(&mut self, place: usize) -> Option<Node> {
        (0..MOST_WALKS).find_map(|_| {
            let node: Node = self.read(place)?;
            (place == self.first_node || self.read::<Node>(node.previous)?.next == place)
                .then_some(node)
        })
    }

    fn library_holding(&mut self, address: usize, place: usize) -> Option<(Range<usize>, Node)> {
        let node = self.linked_node(place)?;
        // The ELF header is at the bias, unless the library was linked for some address. Then it
        // is in the same page as the hash table.
        let span = self.span(&node, node.bias, address).or_else(|| {
            let hash_table = self.hash_table(&node)?;
            let starts = [hash_table, hash_table.wrapping_add(node.bias)];
            starts.into_iter().find_map(|start| self.span(&node, start & !(PAGE - 1), address))
        })?;
        (self.linked_node(place)?.bias == node.bias).then_some((span, node))
    }

    /// The entries of a dynamic section, which go on past the one that ends it.
    fn dynamic_entries(&mut self, node: &Node) -> impl Iterator<Item = [usize; 2]> {
        (0..MOST_ENTRIES)
            .map_while(|index| self.read(node.dynamic_section.wrapping_add(16 * index)))
    }

    fn hash_table(&mut self, node: &Node) -> Option<usize> {
        let tables = self.dynamic_entries(node).take_while(|[tag, _]| *tag != 0);
        tables.filter(|[tag, _]| [DT_HASH, DT_GNU_HASH].contains(tag)).map(|[_, at]| at).min()
    }

    /// The addresses of the library, if the ELF header at `start` is that of `node`, and one of its
    /// segments holds `address`.
    fn span(&mut self, node: &Node, start: usize, address: usize) -> Option<Range<usize>> {
        let file =
            self.read::<Elf64_Ehdr>(start).filter(|it| it.e_ident.starts_with(b"\x7fELF"))?;
        let (mut end, mut is_its_own, mut holds_address) = (start, false, false);
        for index in 0..usize::from(file.e_phnum) {
            let offset = (file.e_phoff as usize).wrapping_add(index * size_of::<Elf64_Phdr>());
            let segment: Elf64_Phdr = self.read(start.wrapping_add(offset))?;
            let place = node.bias.wrapping_add(segment.p_vaddr as usize);
            match segment.p_type {
                libc::PT_LOAD => {
                    let addresses = place..place.wrapping_add(segment.p_memsz as usize);
                    holds_address |= addresses.contains(&address);
                    end = end.max(addresses.end);
                }
                libc::PT_DYNAMIC => is_its_own = place == node.dynamic_section,
                _ => {}
            }
        }
        (is_its_own && holds_address).then_some(start..end)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if self.is_direct {
            count_down(&DIRECT_READERS);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::loader::library_at;
    use super::*;

    #[test]
    fn it_agrees_with_glibcs_own_search_whichever_way_it_reads() {
        let heap = Box::new(0);
        let functions = [libc::getauxval as *const (), libc::qsort as _, find as _];
        let others = [process::auxiliary(libc::AT_BASE), process::auxiliary(libc::AT_SYSINFO_EHDR)];
        let outside = [0, 1, (&raw const *heap).addr(), usize::MAX];
        let addresses = [&functions.map(|it| it.addr())[..], &others, &outside].concat();
        // The second round is answered from the caches, and the third through the kernel.
        for round in 0..3 {
            if round == 2 {
                unload_begins();
            }
            for &address in &addresses {
                // SAFETY: no library is unloaded during the test.
                let expected = unsafe { library_at(address) }.map(|it| (it.span.start, it.bias));
                assert_eq!(expected.is_none(), outside.contains(&address));
                assert_eq!(find(address).map(|(span, node)| (span.start, node.bias)), expected);
            }
        }
        unload_ends();
    }
}
