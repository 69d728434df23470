//! Finds DWARF entries: by address, along references, which may lead into another unit or file, and
//! up to the namespace, class or function that an entry is declared in.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::sync::Arc;

use addr2line::{Context, FrameIter};
use foldhash::HashMap;
use gimli::{AttributeValue, Dwarf, DwoId, UnitHeader, UnitOffset};

use super::load::Slice;
use super::split::SplitFiles;

pub type Unit = gimli::UnitRef<'static, Slice>;

/// A unit's key and an offset in that unit.
pub type EntryKey = (usize, usize);

/// A debugging information entry.
#[derive(Clone, Copy)]
pub struct Entry {
    pub unit: Unit,
    pub offset: UnitOffset,
}

impl Entry {
    /// Equal for equal entries.
    pub fn key(self) -> EntryKey {
        (unit_key(self.unit), self.offset.0)
    }
}

/// The address of the unit's bytes, which is the same however the unit was reached.
pub fn unit_key(unit: Unit) -> usize {
    let entries = unit.header.range_from(UnitOffset(unit.header.header_size())..);
    entries.map_or(0, |bytes| bytes.slice().as_ptr().addr())
}

pub struct Units {
    context: &'static Context<Slice>,
    pub split: SplitFiles,
    main: File,
    supplement: Option<File>,
    /// With `-gsplit-dwarf`: the units that stay in the module, and hold the list of files.
    skeletons: OnceCell<HashMap<DwoId, Unit>>,
    /// For each unit: its functions, types and namespaces in order, each with the one it is in.
    parents: HashMap<usize, Vec<(UnitOffset, UnitOffset)>>,
}

/// The units of one file, each parsed when it is first needed.
struct File {
    dwarf: &'static Dwarf<Slice>,
    units: Vec<(UnitHeader<Slice>, OnceCell<Option<Unit>>)>,
}

impl File {
    fn new(dwarf: &'static Dwarf<Slice>) -> Self {
        let mut headers = dwarf.units();
        let headers = std::iter::from_fn(|| headers.next().ok()?);
        Self { dwarf, units: headers.map(|header| (header, OnceCell::new())).collect() }
    }

    fn unit(&self, index: usize) -> Option<Unit> {
        let (header, unit) = self.units.get(index)?;
        let parse =
            || Some(Box::leak(Box::new(self.dwarf.unit(*header).ok()?)).unit_ref(self.dwarf));
        *unit.get_or_init(parse)
    }

    fn all(&self) -> impl Iterator<Item = Unit> {
        (0..self.units.len()).filter_map(|index| self.unit(index))
    }

    fn entry(&self, offset: gimli::DebugInfoOffset) -> Option<Entry> {
        let starts_before = |(header, _): &(UnitHeader<Slice>, _)| {
            header.offset().as_debug_info_offset() <= Some(offset)
        };
        let unit = self.unit(self.units.partition_point(starts_before).checked_sub(1)?)?;
        Some(Entry { unit, offset: offset.to_unit_offset(&unit.header)? })
    }
}

impl Units {
    pub fn new(dwarf: Arc<Dwarf<Slice>>, split: SplitFiles) -> Option<Self> {
        let context = Box::leak(Box::new(Context::from_arc_dwarf(dwarf.clone()).ok()?));
        let dwarf: &'static Dwarf<Slice> = Box::leak(Box::new(dwarf));
        let (main, supplement) = (File::new(dwarf), dwarf.sup().map(File::new));
        let (skeletons, parents) = Default::default();
        Some(Self { context, split, main, supplement, skeletons, parents })
    }

    /// The unit that has the code at `address`.
    pub fn unit_at(&self, address: u64) -> Option<Unit> {
        self.split.finish(self.context.find_dwarf_and_unit(address))
    }

    pub fn frames_at(&self, address: u64) -> Option<FrameIter<'static, Slice>> {
        self.split.finish(self.context.find_frames(address)).ok()
    }

    /// Every unit of the module, with its split unit in place of each skeleton.
    pub fn all(&self) -> impl Iterator<Item = Unit> {
        self.main.all().filter_map(|unit| {
            if unit.dwo_id.is_none() {
                return Some(unit);
            }
            // The linker leaves code that it dropped at address 0.
            let mut ranges = unit.unit_ranges().ok()?;
            let code = std::iter::from_fn(|| ranges.next().ok()?).find(|it| it.begin > 0)?;
            self.unit_at(code.begin)
        })
    }

    /// The entry that an attribute in `unit` refers to.
    pub fn follow(&self, unit: Unit, reference: AttributeValue<Slice>) -> Option<Entry> {
        match reference {
            AttributeValue::UnitRef(offset) => Some(Entry { unit, offset }),
            AttributeValue::DebugInfoRefSup(offset) => self.supplement.as_ref()?.entry(offset),
            AttributeValue::DebugInfoRef(offset) => {
                let mut files = self.supplement.iter().chain([&self.main]);
                files.find(|file| std::ptr::eq(file.dwarf, unit.dwarf))?.entry(offset)
            }
            _ => None,
        }
    }

    /// The namespace, type or function that holds `entry`.
    pub fn parent(&mut self, entry: Entry) -> Option<Entry> {
        let parents = self.parents.entry(unit_key(entry.unit)).or_insert_with(|| {
            let mut parents = Vec::new();
            // What was read before any damage is still right.
            let _ = find_parents(entry.unit, &mut parents);
            parents
        });
        let index = parents.binary_search_by_key(&entry.offset, |(child, _)| *child).ok()?;
        Some(Entry { offset: parents[index].1, ..entry })
    }

    /// The path of the source file that has this number in `unit`.
    pub fn file(&self, unit: Unit, number: u64) -> Option<String> {
        let unit = self.with_lines(unit);
        let header = unit.line_program.as_ref()?.header();
        let file = header.file(number)?;
        // Folder 0 is the compiler's own.
        let folder = file.directory(header).filter(|_| file.directory_index() != 0);
        let parts = folder.into_iter().chain([file.path_name()]);
        let parts = unit.comp_dir.into_iter().chain(parts.flat_map(|it| unit.attr_string(it)));
        let path: PathBuf = parts.map(|part| part.to_string_lossy().into_owned()).collect();
        path.into_os_string().into_string().ok()
    }

    /// The unit that holds the line table of `unit`.
    pub fn with_lines(&self, unit: Unit) -> Unit {
        unit.dwo_id.and_then(|id| self.skeleton(id)).unwrap_or(unit)
    }

    fn skeleton(&self, id: DwoId) -> Option<Unit> {
        let by_id = || self.main.all().filter_map(|unit| Some((unit.dwo_id?, unit))).collect();
        self.skeletons.get_or_init(by_id).get(&id).copied()
    }
}

fn find_parents(unit: Unit, parents: &mut Vec<(UnitOffset, UnitOffset)>) -> gimli::Result<()> {
    let mut entries = unit.entries_raw(None)?;
    let mut open_scopes: Vec<(isize, UnitOffset)> = Vec::new();
    while !entries.is_empty() {
        let (depth, offset) = (entries.next_depth(), entries.next_offset());
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        entries.skip_attributes(abbreviation.attributes())?;
        while open_scopes.pop_if(|(scope_depth, _)| *scope_depth >= depth).is_some() {}
        if matches!(
            abbreviation.tag(),
            gimli::DW_TAG_subprogram
                | gimli::DW_TAG_namespace
                | gimli::DW_TAG_class_type
                | gimli::DW_TAG_structure_type
                | gimli::DW_TAG_union_type
        ) {
            parents.extend(open_scopes.last().map(|&(_, parent)| (offset, parent)));
            open_scopes.push((depth, offset));
        }
    }
    Ok(())
}
