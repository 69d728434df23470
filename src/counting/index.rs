//! Gives each call arc its record, and keeps the records of libraries true across `dlclose`.

use super::records::{self, ArcRecord, FIRST_INDEX, Index};
use super::table::{FIRST_CAPACITY, Search, Table};
use crate::modules::CallArc;
use crate::os::{Result, memory::Pages};
use crate::store::Buffer;

/// How many records are prepared at a time, at least.
const SHORTEST_RUN: Index = 256;
/// What a snapshot needs for one arc: its index and its count.
const SNAPSHOT_BYTES: usize = size_of::<Index>() + size_of::<u64>();

pub struct ArcIndex {
    pub table: Option<&'static Table>,
    /// The index of the first record that is not prepared.
    prepared: Index,
    /// The arcs with an end outside the executable.
    in_libraries: Buffer<&'static ArcRecord>,
    /// Untouched memory that is large enough for a snapshot of all arcs. It is mapped as the arcs
    /// come, so that a program that runs out of memory later still gets its profile.
    pub snapshot_room: Option<Pages>,
}

impl ArcIndex {
    pub const fn new() -> Self {
        Self {
            table: None,
            prepared: FIRST_INDEX,
            in_libraries: Buffer::new(),
            snapshot_room: None,
        }
    }

    /// Finds the arc's record, or adds one.
    pub fn record_of(&mut self, arc: CallArc) -> Result<&'static ArcRecord> {
        loop {
            let slot = match self.table.map(|table| table.search(arc)) {
                Some(Search::Found(record)) => return Ok(record),
                Some(Search::Vacant(slot)) => slot,
                Some(Search::Sealed) | None => {
                    self.grow_table()?;
                    continue;
                }
            };
            let Some(record) = records::take() else {
                self.prepare_records()?;
                continue;
            };
            record.fill(arc);
            if !record.is_in_executable() {
                self.in_libraries.push(record)?;
            }
            // The hook on another thread may take the slot first. The record then stays unused.
            if slot.fill(record) {
                return Ok(record);
            }
        }
    }

    fn grow_table(&mut self) -> Result {
        self.table = Some(self.table.map_or_else(|| Table::new(FIRST_CAPACITY), Table::grown)?);
        Ok(())
    }

    /// The table always has room for every prepared record, so the hook need not check.
    fn prepare_records(&mut self) -> Result {
        let (start, end_of_chunk) = (self.prepared, records::end_of_chunk(self.prepared));
        let run = SHORTEST_RUN.max(start.next_power_of_two() / 16);
        let end = (start + 1).next_multiple_of(run).min(end_of_chunk);
        if let Some(table) = self.table.filter(|table| table.room() < end as usize) {
            // With no memory for a larger table, a crowded one will do. But a search must still end.
            let is_bearable = end as usize <= table.capacity() / 8 * 7;
            self.grow_table().or_else(|error| if is_bearable { Ok(()) } else { Err(error) })?;
        }
        if start > FIRST_INDEX && records::end_of_chunk(start - 1) == start {
            self.snapshot_room = Pages::new(end_of_chunk as usize * SNAPSHOT_BYTES).ok();
        }
        records::prepare(start..end)?;
        self.prepared = end;
        Ok(())
    }

    /// For a child that was forked while another thread was preparing records. It gives up the rest
    /// of that chunk, whose state is not known.
    pub fn recover(&mut self) {
        core::mem::forget(self.snapshot_room.take());
        if records::get(self.prepared).is_some() {
            self.prepared = records::end_of_chunk(self.prepared);
        }
    }

    /// Decides anew for each arc with an end in a library whether it is hidden from the hook.
    pub fn hide_library_arcs(&self, should_hide: impl Fn(&ArcRecord) -> bool) {
        self.in_libraries.iter().for_each(|record| self.set_hidden(record, should_hide(record)));
    }

    pub fn set_hidden(&self, record: &ArcRecord, hidden: bool) {
        self.table.inspect(|table| table.set_hidden(record, hidden));
    }
}
