//! Infers where functions are defined, in a build with line tables only.
//!
//! There, a function's entry has nothing but a bare name, such as `operator()` or `{async_fn#0}`.
//! The first source position of its own code stands in for its definition. Each unit has its own
//! entry for a function, and may have kept other parts of its code. So all units are read at once,
//! and the answer does not depend on which addresses a profile has.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use foldhash::{HashMap, HashSet};
use gimli::{AttributeValue, ColumnType, DebuggingInformationEntry};

use super::load::Slice;
use super::paths::SourcePaths;
use super::units::{Entry, EntryKey, Unit, Units};
use crate::raw::Text;

/// A line and a column.
type Position = (u32, u32);

/// A file's number in its unit, and a position in that file.
type Spot = (u64, Position);

type Die<'a> = DebuggingInformationEntry<'a, 'a, Slice>;

/// A function's file, and its first position there.
pub type Start = (Text, Position);

/// What is known of a function, from one entry or from several.
#[derive(Default)]
struct Function {
    entries: Vec<EntryKey>,
    units: HashSet<usize>,
    positions: BTreeSet<Position>,
}

/// A row of the line table.
struct Row {
    spot: Spot,
    ends_prologue: bool,
    /// The innermost function that it is in.
    owner: Option<Entry>,
}

/// Whether the unit has no types. With full debug information, the search ends within a few entries.
pub fn has_lines_only(unit: Unit) -> bool {
    let search = || -> gimli::Result<bool> {
        let mut entries = unit.entries_raw(None)?;
        while !entries.is_empty() {
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            if abbreviation.attributes().iter().any(|it| it.name() == gimli::DW_AT_type) {
                return Ok(false);
            }
            entries.skip_attributes(abbreviation.attributes())?;
        }
        Ok(true)
    };
    search().unwrap_or(false)
}

/// The start of each function, by the entry that has its name.
pub fn starts(units: &Units, paths: &mut SourcePaths) -> HashMap<EntryKey, Start> {
    // For each entry: its name, and its positions in each file.
    let mut seen = HashMap::<EntryKey, (&[u8], BTreeMap<Text, BTreeSet<Position>>)>::default();
    for unit in units.all().filter(|unit| has_lines_only(*unit)) {
        let (mut spots, mut files) = (Vec::new(), HashMap::default());
        // What was read before any damage is still right.
        let _ = find_spots(units, unit, &mut spots);
        for (entry, spot) in spots {
            let new = || (bare_name(entry).unwrap_or_default(), BTreeMap::new());
            let (_, by_file) = seen.entry(entry.key()).or_insert_with(new);
            let Some((number, position)) = spot.filter(|(_, (line, _))| *line > 0) else {
                continue;
            };
            let path = || Some(paths.tidy(&units.file(unit, number)?));
            if let Some(file) = files.entry(number).or_insert_with(path) {
                by_file.entry(file.clone()).or_default().insert(position);
            }
        }
    }

    let (mut namesakes, mut unplaced) = (HashMap::<_, Vec<Function>>::default(), Vec::new());
    for (key @ (unit, _), (name, by_file)) in seen {
        // Macros may bring in a few positions of other files.
        match by_file.into_iter().max_by_key(|(_, positions)| positions.len()) {
            Some((file, positions)) => namesakes.entry((name, file)).or_default().push(Function {
                entries: vec![key],
                units: HashSet::from_iter([unit]),
                positions,
            }),
            None => unplaced.push((key, name)),
        }
    }
    let mut starts = HashMap::default();
    let mut by_name = HashMap::<&[u8], Vec<Start>>::default();
    for ((name, file), copies) in namesakes {
        for function in join_copies(copies) {
            let start = (file.clone(), function.start());
            starts.extend(function.entries.iter().map(|key| (*key, start.clone())));
            by_name.entry(name).or_default().push(start);
        }
    }
    // An entry whose code has no lines is the one function of its name, if there is just one.
    for (key, name) in unplaced {
        if let Some([only]) = by_name.get(name).map(Vec::as_slice) {
            starts.insert(key, only.clone());
        }
    }
    starts
}

/// Makes one function of the entries that stand for the same source. All have one name and file.
fn join_copies(mut copies: Vec<Function>) -> Vec<Function> {
    copies.sort_by_key(|copy| (copy.start(), copy.entries[0]));
    let mut functions = Vec::<Function>::new();
    for copy in copies {
        let shares_code = |known: &Function| !known.positions.is_disjoint(&copy.positions);
        // Within one unit, overlapping lines are those of a closure inside another.
        let overlaps = |known: &Function| {
            known.lines().contains(copy.lines().start()) && known.units.is_disjoint(&copy.units)
        };
        let found = functions.iter().rposition(shares_code);
        match found.or_else(|| functions.iter().rposition(overlaps)) {
            Some(index) => {
                functions[index].entries.extend(copy.entries);
                functions[index].units.extend(copy.units);
                functions[index].positions.extend(copy.positions);
            }
            None => functions.push(copy),
        }
    }
    functions
}

impl Function {
    fn start(&self) -> Position {
        self.positions.first().copied().unwrap_or_default()
    }

    fn lines(&self) -> RangeInclusive<u32> {
        self.start().0..=self.positions.last().map_or(0, |(line, _)| *line)
    }
}

/// Without generic arguments, since all instances of a function have its place.
fn bare_name(entry: Entry) -> Option<&'static [u8]> {
    let value = entry.unit.entry(entry.offset).ok()?.attr_value(gimli::DW_AT_name).ok()??;
    entry.unit.attr_string(value).ok()?.slice().split(|byte| *byte == b'<').next()
}

/// Lists each function that has code in `unit`, once with no spot, and once with each spot of its
/// own: the rows of the line table that are in no function inlined into it, and the calls of those.
fn find_spots(
    units: &Units,
    unit: Unit,
    spots: &mut Vec<(Entry, Option<Spot>)>,
) -> gimli::Result<()> {
    let mut rows = rows_of(units.with_lines(unit))?;
    let (mut entries, mut depth) = (unit.entries(), 0);
    let mut entry_address = 0;
    let mut holders: Vec<(isize, Entry)> = Vec::new();
    while let Some((step, die)) = entries.next_dfs()? {
        depth += step;
        if !matches!(die.tag(), gimli::DW_TAG_subprogram | gimli::DW_TAG_inlined_subroutine) {
            continue;
        }
        let origin = die.attr_value(gimli::DW_AT_abstract_origin)?;
        let function = origin.and_then(|origin| units.follow(unit, origin));
        let function = function.unwrap_or(Entry { unit, offset: die.offset() });
        spots.push((function, None));
        while holders.pop_if(|(holder_depth, _)| *holder_depth >= depth).is_some() {}
        spots.extend(holders.last().map(|&(_, holder)| (holder, call_of(die))));
        holders.push((depth, function));

        // An inlined function comes after its holder, and takes its rows from it. It may start
        // with the holder's prologue, though, whose row it leaves.
        let is_inlined = die.tag() == gimli::DW_TAG_inlined_subroutine;
        let mut ranges = unit.die_ranges(die)?;
        while let Some(range) = ranges.next()? {
            if !is_inlined {
                entry_address = range.begin;
            }
            for (&address, row) in rows.range_mut(range.begin..range.end.max(range.begin)) {
                if !is_inlined || address != entry_address || row.ends_prologue {
                    row.owner = Some(function);
                }
            }
        }
    }
    spots.extend(rows.into_values().filter_map(|row| Some((row.owner?, Some(row.spot)))));
    Ok(())
}

/// The line table by address, with no owners yet.
fn rows_of(unit: Unit) -> gimli::Result<BTreeMap<u64, Row>> {
    let mut table = BTreeMap::new();
    let Some(program) = unit.line_program.clone() else { return Ok(table) };
    let (mut rows, mut sequence_start) = (program.rows(), None);
    while let Some((_, row)) = rows.next_row()? {
        // The linker leaves the lines of code that it dropped at address 0.
        let is_dropped = *sequence_start.get_or_insert(row.address()) == 0;
        if row.end_sequence() {
            sequence_start = None;
        } else if !is_dropped {
            let line = row.line().map_or(0, |line| line.get() as u32);
            let column = match row.column() {
                ColumnType::LeftEdge => 0,
                ColumnType::Column(column) => column.get() as u32,
            };
            let spot = (row.file_index(), (line, column));
            table.insert(
                row.address(),
                Row { spot, ends_prologue: row.prologue_end(), owner: None },
            );
        }
    }
    Ok(table)
}

/// Where an inlined function is called.
fn call_of(die: &Die) -> Option<Spot> {
    let number = |name| die.attr(name).ok()??.udata_value()?.try_into().ok();
    let AttributeValue::FileIndex(file) = die.attr_value(gimli::DW_AT_call_file).ok()?? else {
        return None;
    };
    Some((file, (number(gimli::DW_AT_call_line)?, number(gimli::DW_AT_call_column).unwrap_or(0))))
}
