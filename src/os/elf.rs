//! The numbers of ELF's dynamic section and symbol table that the runtime reads.

pub const DT_HASH: usize = 4;
pub const DT_STRTAB: usize = 5;
pub const DT_SYMTAB: usize = 6;
pub const DT_STRSZ: usize = 10;
pub const DT_GNU_HASH: usize = 0x6fff_fef5;
pub const DT_VERSYM: usize = 0x6fff_fff0;

/// The tags that give a table of relocations: its address, and its size. These are `DT_JMPREL` and
/// `DT_PLTRELSZ` for the PLT, and `DT_RELA` and `DT_RELASZ` for the rest.
pub const LINKAGE_RELOCATIONS: [usize; 2] = [23, 2];
pub const OTHER_RELOCATIONS: [usize; 2] = [7, 8];

pub const STT_OBJECT: u8 = 1;
pub const STT_FUNC: u8 = 2;
pub const STT_GNU_IFUNC: u8 = 10;

/// Marks a version that is kept for old programs only.
pub const VERSYM_HIDDEN: u16 = 0x8000;
