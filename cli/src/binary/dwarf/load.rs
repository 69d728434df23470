//! Loads DWARF sections: of a module, of its `dwz` supplement, and of split DWARF files.
//!
//! What is loaded is never freed. The command keeps every module open until it ends, and `'static`
//! spares the parsed data from borrowing its own owner.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use addr2line::SplitDwarfLoad;
use gimli::{AbbreviationsCacheStrategy, Dwarf, DwarfPackage, EndianSlice, LittleEndian};
use object::{Object, ObjectSection};

use crate::binary::elf::Parsed;
use crate::files;

pub type Slice = EndianSlice<'static, LittleEndian>;

fn parse(path: &Path) -> Option<Parsed<'static>> {
    Parsed::parse(&**Box::leak(Box::new(files::map(path).ok()?))).ok()
}

/// A section that is missing or cannot be unpacked is empty.
fn section(file: &Parsed<'static>, name: Option<&str>) -> gimli::Result<Slice> {
    let data = name.and_then(|name| file.section_by_name(name)?.uncompressed_data().ok());
    let bytes = match data.unwrap_or_default() {
        Cow::Borrowed(bytes) => bytes,
        Cow::Owned(bytes) => bytes.leak(),
    };
    Ok(Slice::new(bytes, LittleEndian))
}

/// Where variables live is a large part of the debug information, and of no use to a profiler.
fn name_if_needed(id: gimli::SectionId) -> Option<&'static str> {
    use gimli::SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro};
    (!matches!(id, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro)).then(|| id.name())
}

pub fn dwarf(path: &Path, supplement: Option<&Path>) -> Option<Arc<Dwarf<Slice>>> {
    let file = parse(path)?;
    let mut dwarf = Dwarf::load(|id| section(&file, name_if_needed(id))).ok()?;
    if let Some(supplement) = supplement.and_then(parse) {
        dwarf.load_sup(|id| section(&supplement, name_if_needed(id))).ok()?;
    }
    dwarf.populate_abbreviations_cache(AbbreviationsCacheStrategy::Duplicates);
    Some(Arc::new(dwarf))
}

/// A `.dwp` file.
pub fn package(path: &Path) -> Option<DwarfPackage<Slice>> {
    let file = parse(path)?;
    DwarfPackage::load(|id| section(&file, id.dwo_name()), Slice::default()).ok()
}

/// A `.dwo` file, if it holds the unit that is wanted.
pub fn split_unit(path: &Path, wanted: &SplitDwarfLoad<Slice>) -> Option<Dwarf<Slice>> {
    let file = parse(path)?;
    let mut dwarf = Dwarf::load(|id| section(&file, id.dwo_name())).ok()?;
    dwarf.make_dwo(&wanted.parent);
    let mut headers = dwarf.units();
    while let Some(header) = headers.next().ok()? {
        if dwarf.unit(header).is_ok_and(|unit| unit.dwo_id == Some(wanted.dwo_id)) {
            return Some(dwarf);
        }
    }
    None
}
