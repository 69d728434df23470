//! Gives each call arc its record, and a slot in a table that has room for it.

use super::library_arcs::{Ends, LibraryArc, LibraryArcs};
use super::records::{self, ArcRecord, FIRST_INDEX, Index};
use super::table::{FIRST_CAPACITY, Search, Table};
use crate::modules::CallArc;
use crate::os::{Result, memory::Pages};

/// How many records are prepared at a time, at least.
const SHORTEST_RUN: Index = 256;
/// What a snapshot needs for one arc: its index and its count.
const SNAPSHOT_BYTES: usize = size_of::<Index>() + size_of::<u64>();

pub struct ArcIndex {
    pub table: Option<&'static Table>,
    /// The index of the first record that is not prepared.
    prepared: Index,
    pub library_arcs: LibraryArcs,
    /// Untouched memory that is large enough for a snapshot of all arcs. It is mapped as the arcs
    /// come, so that a program that runs out of memory later still gets its profile.
    pub snapshot_room: Option<Pages>,
}

impl ArcIndex {
    pub const fn new() -> Self {
        Self {
            table: None,
            prepared: FIRST_INDEX,
            library_arcs: LibraryArcs::new(),
            snapshot_room: None,
        }
    }

    /// Finds the record of an arc within the executable, or adds one.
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
            // The hook on another thread may take the slot first. The record then stays unused.
            if slot.fill(record) {
                return Ok(record);
            }
        }
    }

    /// Finds any other arc, or adds it. The hook cannot count it until it is shown.
    pub fn library_arc(&mut self, arc: CallArc) -> Result<&'static LibraryArc> {
        if let Some(known) = self.library_arcs.get(arc)? {
            return Ok(known);
        }
        loop {
            if let Some(record) = records::take() {
                record.fill(arc);
                return self.library_arcs.add(record);
            }
            self.prepare_records()?;
        }
    }

    pub fn show(&mut self, arc: &'static LibraryArc, ends: Ends) -> Result {
        loop {
            self.make_room_in_table(self.prepared)?;
            if let Some(table) = self.table
                && self.library_arcs.show(table, arc, ends)?
            {
                return Ok(());
            }
            self.grow_table()?;
        }
    }

    fn grow_table(&mut self) -> Result {
        let table = match self.table {
            Some(table) => table.replaced(4 * table.capacity())?,
            None => {
                Table::new(FIRST_CAPACITY.max(8 * (self.prepared as usize).next_power_of_two()))?
            }
        };
        self.library_arcs.move_to(table);
        self.table = Some(table);
        Ok(())
    }

    /// The table always has room for every prepared record, so the hook need not check.
    fn make_room_in_table(&mut self, records: Index) -> Result {
        let Some(table) = self.table else { return Ok(()) };
        // With no memory for a larger table, a crowded one will do. But a search must still end.
        let most_slots_taken = records as usize + self.library_arcs.slots_taken();
        let is_bearable = most_slots_taken < table.capacity() / 8 * 7;
        if is_bearable && records as usize <= table.room() {
            return Ok(());
        }
        self.grow_table().or_else(|error| if is_bearable { Ok(()) } else { Err(error) })
    }

    fn prepare_records(&mut self) -> Result {
        let (start, end_of_chunk) = (self.prepared, records::end_of_chunk(self.prepared));
        let run = SHORTEST_RUN.max(start.next_power_of_two() / 16);
        let end = (start + 1).next_multiple_of(run).min(end_of_chunk);
        self.make_room_in_table(end)?;
        if start > FIRST_INDEX && records::end_of_chunk(start - 1) == start {
            self.snapshot_room = Pages::new(end_of_chunk as usize * SNAPSHOT_BYTES).ok();
        }
        records::prepare(start..end)?;
        self.prepared = end;
        Ok(())
    }

    /// For a child that was forked while another thread was changing this. It gives up the rest of the
    /// chunk of records, and all arcs in libraries, whose state is not known.
    pub fn recover(&mut self) {
        core::mem::forget(self.snapshot_room.take());
        if records::get(self.prepared).is_some() {
            self.prepared = records::end_of_chunk(self.prepared);
        }
        core::mem::forget(core::mem::replace(&mut self.library_arcs, LibraryArcs::new()));
        self.table = self.table.and_then(|table| table.replaced(table.capacity()).ok());
    }
}
