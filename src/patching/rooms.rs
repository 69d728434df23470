//! Counts in the room that `-fpatchable-function-entry` leaves, which are exact on any thread. A count
//! is several instructions, so it is put in or taken out only while no other thread can be there.

use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::code_pages::Direction;
use super::room_counters::RoomCounters;
use super::writer::{Change, Writer};
use crate::arch::prologue::Prologue;
use crate::arch::room;
use crate::modules::Load;
use crate::os::Result;
use crate::store::{Buffer, Interner};
use crate::threads;

/// Set for good once a room has a count.
pub static ARE_IN_USE: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
pub struct Room {
    /// Switches the function's call to the hook off.
    call: Change,
    /// Where the count starts.
    start: usize,
    /// The number, in `Rooms::nops`, of what the count replaces.
    nops: u32,
    counter: u32,
}

pub struct Rooms {
    all: Buffer<Room>,
    nops: Interner,
    pub counters: RoomCounters,
}

/// Chooses a room by its function's call to the hook.
type Choice<'a> = &'a dyn Fn(&Change) -> bool;

impl Room {
    fn code(&self) -> Range<usize> {
        self.start..self.call.end()
    }

    fn is_filled_and(&self, is_chosen: Choice) -> bool {
        self.call.is_applied && is_chosen(&self.call)
    }
}

/// Opens the pages of the due rooms, and visits those that may be written.
fn rewrite(
    writer: &mut Writer,
    (rooms, direction): (&mut [Room], Direction),
    is_due: &dyn Fn(&Room) -> bool,
    visit: impl FnMut(&mut Room),
) -> Result {
    let due = rooms.iter().filter(|room| is_due(room));
    let opened = writer.pages.open(&mut due.map(|room| (room.code(), room.call.load)), direction);
    if opened != Ok(true) {
        return opened.and(writer.pages.close());
    }
    let may_write = |room: &&mut Room| is_due(room) && writer.pages.may_write(room.code());
    rooms.iter_mut().filter(may_write).for_each(visit);
    writer.finish()
}

/// # Safety
/// The place is writable, and no thread is running it.
unsafe fn code_at<'a>(start: usize, length: usize) -> &'a mut [u8] {
    // SAFETY: as the caller promised.
    unsafe { core::slice::from_raw_parts_mut(start as *mut u8, length) }
}

impl Rooms {
    pub const fn new() -> Self {
        Self { all: Buffer::new(), nops: Interner::new(), counters: RoomCounters::new() }
    }

    /// The function's room, if it is large enough for a count.
    pub fn find(&mut self, load: Load, prologue: &Prologue) -> Result<Option<Room>> {
        let Some((start, nops)) = prologue.room_for_count() else { return Ok(None) };
        let call = Change::new(load, prologue.call, prologue.call.switched_off());
        Ok(Some(Room { call, start, nops: self.nops.add(nops)? as u32, counter: 0 }))
    }

    /// Puts counts into these rooms, which are all that one load will have filled.
    ///
    /// # Safety
    /// No other thread runs the module's code, or unloads it, meanwhile.
    pub unsafe fn fill(&mut self, writer: &mut Writer, new: &mut [Room]) -> Result {
        let (Some(first), Some(thread)) = (new.first(), threads::current()) else { return Ok(()) };
        let indexes = self.counters.indexes_for(first.call.load.module.id, new.len())?;
        self.counters.give_own_array(thread)?;
        new.iter_mut().zip(indexes).for_each(|(room, index)| room.counter = index);
        let first_new = self.all.len();
        self.all.extend(new)?;
        ARE_IN_USE.store(true, Relaxed);
        rewrite(writer, (&mut self.all[first_new..], Direction::Apply), &|_| true, |room| {
            let length = self.nops.get(room.nops as usize).len();
            let count = room::count(self.counters.address(room.counter), length);
            // SAFETY: the pages are open, and no thread is running them.
            unsafe {
                code_at(room.start, length).copy_from_slice(count.code());
                room.call.patched.write();
            }
            room.call.is_applied = true;
        })
    }

    /// Gives the chosen functions their `nop`s and their calls to the hook back.
    ///
    /// # Safety
    /// The process has one thread, and their modules are loaded.
    pub unsafe fn empty(&mut self, writer: &mut Writer, is_chosen: Choice) -> Result {
        let is_due = |room: &Room| room.is_filled_and(is_chosen);
        rewrite(writer, (&mut self.all, Direction::Undo), &is_due, |room| {
            let nops = self.nops.get(room.nops as usize);
            let count = room::count(self.counters.address(room.counter), nops.len());
            // SAFETY: the pages are open, no thread is running them, and they hold what we wrote.
            unsafe {
                let code = code_at(room.start, nops.len());
                if code == count.code() && room.call.patched.is_in_memory() {
                    code.copy_from_slice(nops);
                    room.call.original.write();
                    room.call.is_applied = false;
                }
            }
        })
    }

    /// Lets several threads use one counter in the chosen rooms.
    ///
    /// # Safety
    /// Their modules stay loaded meanwhile.
    pub unsafe fn make_atomic(&mut self, writer: &mut Writer, is_chosen: Choice) -> Result {
        let is_due = |room: &Room| room.is_filled_and(is_chosen);
        // SAFETY: the page is open.
        let make_atomic = |room: &mut Room| unsafe { room::make_atomic(room.start) };
        rewrite(writer, (&mut self.all, Direction::Undo), &is_due, make_atomic)
    }

    /// Passes each function's calls since the last time to `visit`.
    pub fn take(&self, mut visit: impl FnMut(&Change, u64)) {
        const AT_A_TIME: usize = 256;
        let runs = self.all.chunk_by(|room, next| room.counter + 1 == next.counter);
        for rooms in runs.flat_map(|run| run.chunks(AT_A_TIME)) {
            let calls = &mut [0; AT_A_TIME][..rooms.len()];
            self.counters.take(rooms[0].counter, calls);
            for (room, calls) in rooms.iter().zip(calls).filter(|(_, calls)| **calls != 0) {
                visit(&room.call, *calls);
            }
        }
    }

    pub fn forget_unloaded(&mut self) {
        self.all.retain(|room| !room.call.load.is_gone());
    }
}
