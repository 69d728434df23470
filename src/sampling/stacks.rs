//! Every sampled stack with its time: a lock-free tree whose paths are the stacks.
//!
//! A path starts with three nodes that hold the stack's label, and goes on from the outermost
//! frame. A node's children form a binary tree that branches on the bits of a hash.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::*};

use once_cell::race::OnceRef;
use rgmon_common::sample::{Clock, Kernel, Sampling};

use crate::modules::Frame;
use crate::os::{fork::NewChild, memory::Pages};
use crate::store::keep;

pub const MAX_DEPTH: usize = 256;
const LABEL_WORDS: usize = 3;
/// Chunk 0 holds so many nodes. Each later one holds as many as all before it.
const FIRST_CHUNK: u32 = 1 << 10;
const CHUNKS: usize = 11;

pub static STORE: StackStore = StackStore::new(FIRST_CHUNK << (CHUNKS - 1));

/// The innermost node of a stack. 0 is the root, which stands for none.
pub type StackId = u32;

/// The thread that a stack was sampled in, and how.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Label {
    /// Padded with zeros.
    pub name: [u8; 16],
    /// 0 for none.
    pub tid: u32,
    pub sampling: Sampling,
}

impl Label {
    fn to_words(self) -> [u64; LABEL_WORDS] {
        let name = u128::from_le_bytes(self.name);
        let clock = self.sampling.clock.map_or(0, |clock| clock as u64 + 1);
        let kernel = self.sampling.kernel.map_or(0, |kernel| kernel as u64 + 1);
        [name as u64, (name >> 64) as u64, u64::from(self.tid) | clock << 32 | kernel << 40]
    }

    fn from_words([low, high, rest]: [u64; LABEL_WORDS]) -> Self {
        let index = |shift: u32| usize::from((rest >> shift) as u8).wrapping_sub(1);
        let sampling = Sampling {
            clock: Clock::ALL.get(index(32)).copied(),
            kernel: Kernel::ALL.get(index(40)).copied(),
        };
        let name = (u128::from(high) << 64 | u128::from(low)).to_le_bytes();
        Self { name, tid: rest as u32, sampling }
    }
}

struct Node {
    /// A frame, or one word of a label.
    word: AtomicU64,
    /// The time of the stack that ends at this node.
    nanos: AtomicU64,
    parent: AtomicU32,
    /// The first child, which is the root of the binary tree of all children. 0 for none.
    children: AtomicU32,
    /// This node's two branches in the binary tree of its parent's children.
    siblings: [AtomicU32; 2],
}

pub struct StackStore {
    chunks: [OnceRef<'static, Pages>; CHUNKS],
    /// Not counting the root.
    used: AtomicU32,
    limit: u32,
    /// A stack made in advance, which takes a sample's time when not even a shortened stack fits.
    last_resort: AtomicU32,
}

impl StackStore {
    const fn new(limit: u32) -> Self {
        let chunks = [const { OnceRef::new() }; CHUNKS];
        Self { chunks, used: AtomicU32::new(0), limit, last_resort: AtomicU32::new(0) }
    }

    pub fn prepare(&self) {
        let last_resort = self.path(Label::default(), &[Frame::SHORTENED], self.limit);
        self.last_resort.store(last_resort.unwrap_or(0), Relaxed);
    }

    /// Finds or adds a stack, whose frames are innermost first. The flag says that the store had no
    /// room for all of them, so the stack was shortened.
    pub fn intern(&self, label: Label, frames: &[Frame]) -> (StackId, bool) {
        // The last eighth is kept for shortened stacks, so that self time stays right for longer.
        if let Some(whole) = self.path(label, frames, self.limit / 8 * 7) {
            return (whole, false);
        }
        let short = frames
            .first()
            .and_then(|leaf| self.path(label, &[*leaf, Frame::SHORTENED], self.limit));
        (short.unwrap_or(self.last_resort.load(Relaxed)), true)
    }

    pub fn add_time(&self, stack: StackId, nanos: u64) {
        if let Some(node) = self.node(stack).filter(|_| stack != 0) {
            // Release, so that a reader who sees time also sees the path.
            node.nanos.fetch_add(nanos, Release);
        }
    }

    /// Adds time or takes some away, but leaves the stack an eighth of what it had. Returns the
    /// change that was made, which is 0 for no stack.
    pub fn correct_time(&self, stack: StackId, nanos: i64) -> i64 {
        let Some(node) = self.node(stack).filter(|_| stack != 0) else { return 0 };
        let change = nanos.max(-node.nanos.load(Relaxed).cast_signed() / 8 * 7);
        self.add_time(stack, change.cast_unsigned());
        change
    }

    pub fn times(&self) -> impl Iterator<Item = (StackId, u64)> {
        (1..=self.used.load(Relaxed))
            .filter_map(|stack| Some((stack, self.node(stack)?.nanos.load(Acquire))))
            .filter(|(_, nanos)| *nanos != 0)
    }

    pub fn innermost(&self, stack: StackId) -> Frame {
        Frame(self.node(stack).map_or(0, |node| node.word.load(Relaxed)))
    }

    /// A stack's label and its frames, innermost first, which are copied to `room`.
    pub fn read<'a>(&self, mut stack: StackId, room: &'a mut Room) -> (Label, &'a [Frame]) {
        let mut length = 0;
        while let Some((node, place)) =
            self.node(stack).filter(|_| stack != 0).zip(room.0.get_mut(length))
        {
            *place = Frame(node.word.load(Relaxed));
            stack = node.parent.load(Relaxed);
            length += 1;
        }
        match room.0[..length].split_last_chunk() {
            Some((frames, [rest, high, low])) => {
                (Label::from_words([low.0, high.0, rest.0]), frames)
            }
            None => (Label::default(), &[]),
        }
    }

    pub fn clear(&self, child: &NewChild) {
        self.chunks.iter().filter_map(OnceRef::get).for_each(|pages| child.wipe(pages));
        self.used.store(0, Relaxed);
        self.prepare();
    }

    fn path(&self, label: Label, frames: &[Frame], limit: u32) -> Option<StackId> {
        self.map_chunk_of(0)?;
        let mut words =
            label.to_words().into_iter().chain(frames.iter().rev().map(|frame| frame.0));
        words.try_fold(0, |parent, word| self.child(parent, word, limit))
    }

    /// Finds or adds the child of `parent` that holds `word`. `None` if it would need an id of
    /// `limit` or more, or memory has run out.
    fn child(&self, parent: StackId, word: u64, limit: u32) -> Option<StackId> {
        let mut link = &self.node(parent)?.children;
        let mut route = word.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut made = None;
        loop {
            let mut next = link.load(Acquire);
            if next == 0 {
                let new = made.or_else(|| self.make(parent, word, limit))?;
                made = Some(new);
                // Release publishes the node's fields.
                match link.compare_exchange(0, new, Release, Acquire) {
                    Ok(_) => return Some(new),
                    Err(rival) => next = rival,
                }
            }
            let node = self.node(next)?;
            if node.word.load(Relaxed) == word {
                return Some(next);
            }
            route = route.rotate_left(1);
            link = &node.siblings[route as usize & 1];
        }
    }

    fn make(&self, parent: StackId, word: u64, limit: u32) -> Option<StackId> {
        let take =
            |used: u32| Some(used + 1).filter(|id| *id < limit && self.map_chunk_of(*id).is_some());
        let id = self.used.fetch_update(Relaxed, Relaxed, take).ok()? + 1;
        let node = self.node(id)?;
        node.word.store(word, Relaxed);
        node.parent.store(parent, Relaxed);
        Some(id)
    }

    fn map_chunk_of(&self, id: StackId) -> Option<&Pages> {
        let (chunk, first) = chunk_of(id);
        let bytes = first.max(FIRST_CHUNK) as usize * size_of::<Node>();
        let map = || keep(Pages::wiped_on_fork(bytes)?).map(|pages| &*pages);
        self.chunks.get(chunk)?.get_or_try_init(map).ok()
    }

    fn node(&self, id: StackId) -> Option<&Node> {
        let (chunk, first) = chunk_of(id);
        let pages = self.chunks.get(chunk)?.get()?;
        // SAFETY: the chunk holds this node, zeros are a valid one, and it is never unmapped.
        Some(unsafe { &*pages.start().cast::<Node>().add((id - first) as usize) })
    }
}

/// The chunk that holds a node, and the id of that chunk's first node.
fn chunk_of(id: StackId) -> (usize, StackId) {
    match (id / FIRST_CHUNK).checked_ilog2() {
        None => (0, 0),
        Some(power) => (power as usize + 1, FIRST_CHUNK << power),
    }
}

/// Enough for any stack that [`StackStore::read`] gives.
pub struct Room([Frame; MAX_DEPTH + LABEL_WORDS]);

impl Room {
    pub fn new() -> Self {
        Self([Frame(0); MAX_DEPTH + LABEL_WORDS])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection::vec, prelude::*};
    use std::collections::BTreeMap;

    const SAMPLING: Sampling = Sampling { clock: Some(Clock::InStep), kernel: Some(Kernel::Fault) };

    type Samples = Vec<(u32, Vec<u64>, u64)>;

    fn samples() -> impl Strategy<Value = Samples> {
        vec((0..3u32, vec(1..6u64, 1..7), 1..1000u64), 1..400)
    }

    /// Three threads add the same samples at once.
    fn filled(limit: u32, samples: &Samples) -> BTreeMap<(u32, Vec<u64>), u64> {
        let store = StackStore::new(limit);
        store.prepare();
        let add_all = || {
            for (tid, words, nanos) in samples {
                let frames: Vec<_> = words.iter().copied().map(Frame).collect();
                let label = Label { name: *b"a-long-name-15c\0", tid: *tid, sampling: SAMPLING };
                store.add_time(store.intern(label, &frames).0, *nanos);
            }
        };
        std::thread::scope(|scope| drop([(); 3].map(|()| scope.spawn(add_all))));
        let mut found = BTreeMap::new();
        for (stack, nanos) in store.times() {
            let mut room = Room::new();
            let (label, frames) = store.read(stack, &mut room);
            let is_whole = label.name == *b"a-long-name-15c\0" && label.sampling == SAMPLING;
            assert!(is_whole || frames == [Frame::SHORTENED]);
            assert!(
                found
                    .insert((label.tid, frames.iter().map(|frame| frame.0).collect()), nanos)
                    .is_none()
            );
        }
        found
    }

    proptest! {
        #![proptest_config(crate::seeded(32))]

        #[test]
        fn each_stack_is_stored_once_with_all_its_time(samples in samples()) {
            let mut expected = BTreeMap::new();
            for (tid, words, nanos) in &samples {
                *expected.entry((*tid, words.clone())).or_insert(0) += 3 * nanos;
            }
            prop_assert_eq!(filled(1 << 16, &samples), expected);
        }

        #[test]
        fn a_full_store_drops_no_time(samples in samples(), limit in 8..200u32) {
            let found = filled(limit, &samples);
            prop_assert!(found.len() < limit as usize);
            prop_assert_eq!(found.values().sum::<u64>(), samples.iter().map(|sample| 3 * sample.2).sum::<u64>());
        }
    }
}
