//! How to get from one instruction to its caller, as a row of `.eh_frame` says.

use arrayvec::ArrayVec;
use gimli::{
    CfaRule, Encoding, EndianSlice, Evaluation, EvaluationResult, EvaluationStorage, Format,
    Location, NativeEndian, Piece, Register, RegisterRule, UnwindContextStorage, UnwindExpression,
    UnwindTableRow, Value,
};

use crate::arch::Arch;
use crate::error::Error;
use crate::memory::Memory;
use crate::native::{Native, Registers};

/// In bytes. Those of compilers, glibc and OpenSSL have under 20.
const LONGEST_EXPRESSION: usize = 128;
const MOST_OPERATIONS: u32 = 100;

pub type Bytes<'a> = EndianSlice<'a, NativeEndian>;

/// Gives gimli arrays in place of the heap.
pub struct Fixed;

impl UnwindContextStorage<usize> for Fixed {
    type Rules = [(Register, RegisterRule<usize>); 24];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

impl<'a> EvaluationStorage<Bytes<'a>> for Fixed {
    type Stack = [Value; 16];
    type ExpressionStack = [(Bytes<'a>, Bytes<'a>); 1];
    type Result = [Piece<Bytes<'a>>; 1];
}

/// The unwind information of a process's modules, by run-time address.
pub trait RuleSource: Memory {
    /// Finding a rule takes many times as long as applying it, so this should keep what it finds.
    fn rule(&mut self, address: usize) -> Option<Rule>;

    /// The `.eh_frame` in which the rule for `address` was found.
    fn eh_frame(&mut self, address: usize) -> Option<&[u8]>;
}

/// Where a value of the caller's is. The CFA is the stack pointer from before the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Source {
    /// The rule does not say. A register then keeps its value.
    Undefined,
    Register(Register, i32),
    Cfa(i32),
    AtCfa(i32),
    /// The value of the DWARF expression at this place in `.eh_frame`, or the word at that address.
    Expression {
        offset: u32,
        length: u8,
        is_address: bool,
    },
}

/// It is small, and holds no reference to its module, so it can be kept from one stack to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    cfa: Source,
    preserved: [Source; Native::PRESERVED.len()],
    is_outermost: bool,
    is_signal_frame: bool,
}

impl Rule {
    /// `None` if an offset is too large to be real.
    pub(crate) fn new(row: &UnwindTableRow<usize, Fixed>, is_signal_frame: bool) -> Option<Self> {
        let cfa = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                Source::Register(register, offset.try_into().ok()?)
            }
            CfaRule::Expression(code) => Source::expression(code, false)?,
        };
        let mut preserved = [Source::Undefined; _];
        for (source, &register) in preserved.iter_mut().zip(Native::PRESERVED) {
            *source = match row.register(register) {
                RegisterRule::Offset(offset) => Source::AtCfa(offset.try_into().ok()?),
                RegisterRule::ValOffset(offset) => Source::Cfa(offset.try_into().ok()?),
                RegisterRule::Register(other) => Source::Register(other, 0),
                RegisterRule::Expression(code) => Source::expression(code, true)?,
                RegisterRule::ValExpression(code) => Source::expression(code, false)?,
                _ => Source::Undefined,
            };
        }
        let is_outermost = row.register(Native::PROGRAM_COUNTER) == RegisterRule::Undefined;
        Some(Self { cfa, preserved, is_outermost, is_signal_frame })
    }

    /// The code that starts a program or a thread says so by leaving its return address undefined.
    pub fn is_outermost(&self) -> bool {
        self.is_outermost
    }

    pub fn is_signal_frame(&self) -> bool {
        self.is_signal_frame
    }

    /// Applies the rule, which is that for `address`.
    pub(crate) fn caller(
        &self,
        address: usize,
        callee: &Registers,
        process: &mut impl RuleSource,
    ) -> Result<Registers, Error> {
        let mut frame = Frame { address, registers: callee, cfa: None, process };
        let cfa = frame.value(&self.cfa)?;
        frame.cfa = Some(cfa);
        let mut caller = *callee;
        caller.set(Native::STACK_POINTER, cfa);
        for (source, &register) in self.preserved.iter().zip(Native::PRESERVED) {
            if matches!(source, Source::Undefined) {
                continue;
            }
            match frame.value(source) {
                Ok(value) => caller.set(register, value),
                Err(error) if register == Native::PROGRAM_COUNTER => return Err(error),
                Err(_) => caller.forget(register),
            }
        }
        Ok(caller)
    }
}

impl Source {
    fn expression(code: UnwindExpression<usize>, is_address: bool) -> Option<Self> {
        let (offset, length) = (code.offset.try_into().ok()?, code.length.try_into().ok()?);
        Some(Self::Expression { offset, length, is_address })
    }
}

/// The frame to which a rule is being applied.
struct Frame<'a, P> {
    address: usize,
    registers: &'a Registers,
    /// `None` while it is being worked out.
    cfa: Option<usize>,
    process: &'a mut P,
}

impl<P: RuleSource> Frame<'_, P> {
    #[inline(always)]
    fn value(&mut self, source: &Source) -> Result<usize, Error> {
        let plus = |base: usize, offset: i32| base.wrapping_add_signed(offset as isize);
        match (*source, self.cfa) {
            (Source::Register(register, offset), _) => Ok(plus(self.register(register)?, offset)),
            (Source::Cfa(offset), Some(cfa)) => Ok(plus(cfa, offset)),
            (Source::AtCfa(offset), Some(cfa)) => self.word(plus(cfa, offset)),
            (Source::Expression { offset, length, is_address }, _) => {
                let value = self.evaluate(offset as usize, length.into())?;
                if is_address { self.word(value) } else { Ok(value) }
            }
            _ => Err(Error::BadExpression),
        }
    }

    #[inline(always)]
    fn register(&self, register: Register) -> Result<usize, Error> {
        self.registers.get(register).ok_or(Error::UnknownRegister(register))
    }

    #[inline(always)]
    fn word(&mut self, address: usize) -> Result<usize, Error> {
        self.process.word(address).ok_or(Error::CouldNotReadStack)
    }

    #[inline(never)]
    fn evaluate(&mut self, offset: usize, length: usize) -> Result<usize, Error> {
        // A copy leaves the process free for the expression to read.
        let code: ArrayVec<u8, LONGEST_EXPRESSION> = (self.process.eh_frame(self.address))
            .and_then(|section| section.get(offset..offset + length)?.try_into().ok())
            .ok_or(Error::BadExpression)?;
        let encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 4 };
        let mut evaluation =
            Evaluation::<Bytes, Fixed>::new_in(Bytes::new(&code, NativeEndian), encoding);
        evaluation.set_max_iterations(MOST_OPERATIONS);
        if let Some(cfa) = self.cfa {
            evaluation.set_initial_value(cfa as u64);
        }
        let mut progress = evaluation.evaluate();
        loop {
            progress = match progress {
                Ok(EvaluationResult::RequiresRegister { register, .. }) => {
                    evaluation.resume_with_register(Value::Generic(self.register(register)? as u64))
                }
                Ok(EvaluationResult::RequiresMemory { address, size: 8, .. }) => {
                    let word = self.word(address as usize)?;
                    evaluation.resume_with_memory(Value::Generic(word as u64))
                }
                Ok(EvaluationResult::Complete) => break,
                _ => return Err(Error::BadExpression),
            };
        }
        match evaluation.as_result() {
            [Piece { location: Location::Address { address }, .. }] => Ok(*address as usize),
            _ => Err(Error::BadExpression),
        }
    }
}
