//! How to get from one instruction to its caller, as the module's `.eh_frame` says. Runs in a signal
//! handler.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, Encoding, EndianSlice, Evaluation,
    EvaluationResult, EvaluationStorage, Format, Location, NativeEndian, Piece, Register,
    RegisterRule, UnwindContext, UnwindContextStorage, UnwindExpression, UnwindSection,
    UnwindTableRow, Value,
};

use super::memory::Memory;
use crate::arch::registers::{PRESERVED, RETURN_ADDRESS, Registers, STACK_POINTER};
use crate::modules::Loaded;

/// Bytes in a module that stays loaded for `'g`.
type Bytes<'g> = EndianSlice<'g, NativeEndian>;

/// Gives gimli arrays in place of the heap.
pub struct Fixed;

impl UnwindContextStorage<usize> for Fixed {
    type Rules = [(Register, RegisterRule<usize>); 24];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

impl<'g> EvaluationStorage<Bytes<'g>> for Fixed {
    type Stack = [Value; 16];
    type ExpressionStack = [(Bytes<'g>, Bytes<'g>); 1];
    type Result = [Piece<Bytes<'g>>; 1];
}

pub type Scratch = UnwindContext<usize, Fixed>;

/// Where a value of the caller's is. The CFA is the stack pointer from before the call.
#[derive(Clone, Copy)]
enum Source<'g> {
    Undefined,
    Register(Register, i64),
    Cfa(i64),
    AtCfa(i64),
    Expression(Bytes<'g>),
    AtExpression(Bytes<'g>),
}

#[derive(Clone, Copy)]
pub struct Rule<'g> {
    cfa: Source<'g>,
    preserved: [Source<'g>; PRESERVED.len()],
    pub is_signal_frame: bool,
}

impl<'g> Rule<'g> {
    #[inline(never)]
    pub fn find(module: Loaded<'g>, address: usize, scratch: &mut Scratch) -> Option<Self> {
        let (index, segment) = module.unwind_tables()?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(index.as_ptr() as u64);
        let index = EhFrameHdr::new(index, NativeEndian).parse(&bases, 8).ok()?;
        let start = index.eh_frame_ptr().direct().ok()?;
        let tables = segment.get((start as usize).checked_sub(segment.as_ptr().addr())?..)?;
        let (tables, bases) = (EhFrame::new(tables, NativeEndian), bases.set_eh_frame(start));
        let address = address as u64;
        let entry = index
            .table()?
            .fde_for_address(&tables, &bases, address, EhFrame::cie_from_offset)
            .ok()?;
        let row = entry.unwind_info_for_address(&tables, &bases, scratch, address).ok()?;

        let expression = |expression: &UnwindExpression<usize>,
                          source: fn(Bytes<'g>) -> Source<'g>| {
            expression.get(&tables).map_or(Source::Undefined, |expression| source(expression.0))
        };
        let cfa = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => Source::Register(*register, *offset),
            CfaRule::Expression(code) => expression(code, Source::Expression),
        };
        let preserved = PRESERVED.map(|register| match row.register(register) {
            RegisterRule::Offset(offset) => Source::AtCfa(offset),
            RegisterRule::ValOffset(offset) => Source::Cfa(offset),
            RegisterRule::Register(other) => Source::Register(other, 0),
            RegisterRule::Expression(code) => expression(&code, Source::AtExpression),
            RegisterRule::ValExpression(code) => expression(&code, Source::Expression),
            _ => Source::Undefined,
        });
        Some(Self { cfa, preserved, is_signal_frame: entry.is_signal_trampoline() })
    }

    /// The code that starts a program or a thread says so by leaving its return address undefined.
    pub fn is_outermost(&self) -> bool {
        let mut sources = PRESERVED.into_iter().zip(&self.preserved);
        sources.any(|it| matches!(it, (RETURN_ADDRESS, Source::Undefined)))
    }

    /// `None` if the stack cannot be read.
    pub fn caller(&self, callee: &Registers, memory: &mut Memory) -> Option<Registers> {
        let cfa = self.cfa.value(callee, None, memory)?;
        let mut caller = *callee;
        caller.set(STACK_POINTER, cfa);
        for (register, source) in PRESERVED.into_iter().zip(&self.preserved) {
            match source.value(callee, Some(cfa), memory) {
                Some(value) => caller.set(register, value),
                None if register == RETURN_ADDRESS => return None,
                None => {}
            }
        }
        Some(caller)
    }
}

impl Source<'_> {
    #[inline]
    fn value(
        &self,
        registers: &Registers,
        cfa: Option<usize>,
        memory: &mut Memory,
    ) -> Option<usize> {
        match *self {
            Self::Undefined => None,
            Self::Register(register, offset) => {
                Some(registers.get(register)?.wrapping_add(offset as usize))
            }
            Self::Cfa(offset) => Some(cfa?.wrapping_add(offset as usize)),
            Self::AtCfa(offset) => memory.word(cfa?.wrapping_add(offset as usize)),
            Self::Expression(code) => evaluate(code, registers, cfa, memory),
            Self::AtExpression(code) => {
                evaluate(code, registers, cfa, memory).and_then(|at| memory.word(at))
            }
        }
    }
}

#[inline(never)]
fn evaluate(
    code: Bytes,
    registers: &Registers,
    cfa: Option<usize>,
    memory: &mut Memory,
) -> Option<usize> {
    let encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 4 };
    let mut evaluation = Evaluation::<Bytes, Fixed>::new_in(code, encoding);
    evaluation.set_max_iterations(100);
    if let Some(cfa) = cfa {
        evaluation.set_initial_value(cfa as u64);
    }
    let mut progress = evaluation.evaluate();
    loop {
        progress = match progress.ok()? {
            EvaluationResult::RequiresRegister { register, .. } => {
                evaluation.resume_with_register(Value::Generic(registers.get(register)? as u64))
            }
            EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                evaluation.resume_with_memory(Value::Generic(memory.word(address as usize)? as u64))
            }
            EvaluationResult::Complete => break,
            _ => return None,
        };
    }
    match evaluation.as_result() {
        [Piece { location: Location::Address { address }, .. }] => Some(*address as usize),
        _ => None,
    }
}
