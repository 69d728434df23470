//! Tells the forms of `-pg` code apart.

use object::{
    Object, ObjectKind, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget,
};
use regex::bytes::{Regex, RegexBuilder};

use super::elf::{Elf, HOOKS};
use super::x86_64;

/// With `-mcmodel=large` a call is a `movabs`, which loads the target or an offset from the global
/// offset table, and then one of: `call *%reg`; `add %r11,%r10; call *%r10`; `call *(%reg,%reg)`.
const LARGE_CALL: &str =
    r"[\x48\x49][\xb8-\xbf](.{8})(?:\x4d\x01\xda)?[\x40-\x43]?\xff[\xd0-\xd7\x14\x54]";

/// What `-mnop-mcount` puts in place of the call.
const NOP: &str = r"\x0f\x1f\x44\x00\x00";
/// `push %rbp; mov %rsp,%rbp`, further pushes, and `sub $n,%rsp`.
const PROLOGUE: &str =
    r"\x55\x48\x89\xe5(?:\x53|\x41[\x54-\x57])*(?:\x48\x83\xec.|\x48\x81\xec.{4})?";

/// Room for a count, which takes 19 bytes after the first no-op. gcc's no-ops are single bytes. Those
/// of clang are long, and differ from an assembler's padding in their operands.
const GCC_ROOM: &str = r"\x90{20}";
const CLANG_NOP: &str = r"[\x2e\x66]*\x0f\x1f(?:\x84\x00\x00\x02\x00\x00|\x80\x00\x02\x00\x00|\x44\x00\x08|\x40\x08|\x00)";
const COUNT_BYTES: usize = 19;

/// A call through a pointer, or a direct call that the linker has made of one.
const SIX_BYTE_CALL: &str = r"(?:\xff\x15|\x67\xe8).{4}";

fn pattern(bytes: &str) -> Regex {
    let mut builder = RegexBuilder::new(bytes);
    builder.unicode(false).dot_matches_new_line(true).build().expect("a valid expression")
}

/// Each stretch of code with its address. An object file has sections but no segments.
fn code(file: &Elf) -> Vec<(u64, &[u8])> {
    let parsed = file.parsed();
    if parsed.kind() != ObjectKind::Relocatable {
        return file.code_segments().collect();
    }
    let text = parsed.sections().filter(|section| section.kind() == object::SectionKind::Text);
    text.filter_map(|section| Some((0, section.data().ok()?))).collect()
}

/// The operand of the `movabs` in each call of the large code model.
pub fn large_call_operands(file: &Elf) -> Vec<u64> {
    let call = pattern(LARGE_CALL);
    let calls = code(file).into_iter().flat_map(|(_, code)| call.captures_iter(code));
    calls.filter_map(|call| Some(u64::from_le_bytes(call[1].try_into().ok()?))).collect()
}

/// Whether code of the large model calls `target`, which is in the same file.
pub fn has_large_call_of(file: &Elf, target: u64) -> bool {
    let parsed = file.parsed();
    let table = [".got.plt", ".got"].iter().find_map(|name| parsed.section_by_name(name));
    let table = file.address_of("_GLOBAL_OFFSET_TABLE_").or(table.map(|it| it.address()));
    // The slots that hold the target: the linker fills one in, or leaves that to the loader.
    let relocations = parsed.dynamic_relocations().into_iter().flatten();
    let mut places: Vec<u64> =
        relocations.filter(|(_, it)| it.addend() as u64 == target).map(|(slot, _)| slot).collect();
    if let Some(slots) = parsed.section_by_name(".got") {
        let words = slots.data().unwrap_or_default().as_chunks().0.iter();
        let holders = (0..).zip(words).filter(|(_, word)| **word == target.to_le_bytes());
        places.extend(holders.map(|(index, _): (u64, _)| slots.address().wrapping_add(8 * index)));
    }
    places.push(target);
    large_call_operands(file).into_iter().any(|operand| {
        operand == target || table.is_some_and(|it| places.contains(&it.wrapping_add(operand)))
    })
}

/// Whether the code has the no-ops of `-mnop-mcount`, which only fixed-address code can have.
pub fn has_nops_for_hook(file: &Elf) -> bool {
    let (nop, after_prologue) = (pattern(NOP), pattern(&format!("{PROLOGUE}{NOP}")));
    // The assembler pads with the same no-op, but then it ends at an aligned address.
    let has_one = |(address, code): (u64, &[u8])| {
        let ends_unaligned = |end: usize| !address.wrapping_add(end as u64).is_multiple_of(8);
        // With this prefix it is a longer no-op, which linkers use.
        let is_longer = |start: usize| code[..start].ends_with(&[0x66]);
        nop.find_iter(code).any(|it| ends_unaligned(it.end()) && !is_longer(it.start()))
            || file.imports(&["__monstartup"]) && after_prologue.is_match(code)
    };
    file.parsed().kind() != ObjectKind::Dynamic && code(file).into_iter().any(has_one)
}

/// Whether `-fpatchable-function-entry` has left enough room for the runtime to count there.
pub fn has_room_for_counts(file: &Elf) -> bool {
    let (gcc, clang) = (pattern(GCC_ROOM), pattern(&format!("{CLANG_NOP}((?:{CLANG_NOP})+)")));
    let has_room = |(_, code): (u64, &[u8])| {
        gcc.is_match(code) || clang.captures_iter(code).any(|room| room[1].len() >= COUNT_BYTES)
    };
    code(file).into_iter().any(has_room)
}

/// Whether the calls of the hook are long enough for an increment to take their place.
pub fn has_six_byte_hook_calls(file: &Elf) -> bool {
    let parsed = file.parsed();
    let names_hook = |target: RelocationTarget| {
        let RelocationTarget::Symbol(index) = target else { return false };
        let symbol = parsed.dynamic_symbol_table().and_then(|it| it.symbol_by_index(index).ok());
        symbol.is_some_and(|it| it.name().is_ok_and(|name| HOOKS.contains(&name)))
    };
    let relocations = parsed.dynamic_relocations().into_iter().flatten();
    let slots = relocations.filter(|(_, it)| names_hook(it.target())).map(|(slot, _)| slot);
    // The runtime leaves a direct call of `__fentry__` alone, as it is a function's first instruction.
    let targets: Vec<u64> = slots.chain(file.address_of("mcount")).collect();
    let call = pattern(SIX_BYTE_CALL);
    let calls_hook = |(address, code): (u64, &[u8])| {
        let operand =
            |end: usize| x86_64::call_operand(&code[..end], address.wrapping_add(end as u64));
        call.find_iter(code).filter_map(|it| operand(it.end())).any(|it| targets.contains(&it))
    };
    file.code_segments().any(calls_hook)
}
