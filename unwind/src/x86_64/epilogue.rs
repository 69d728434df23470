//! Finds the caller of code that has no unwind information, by following its instructions to a
//! return.
//!
//! Whichever way a function takes, it gives back the same stack space and restores the same
//! registers. So any way will do, and conditions need not be worked out. Nothing is run or written.

use gimli::Register;

use super::calls::calls_before;
use super::instruction::{Effect, RBP, RSP, Sum, decode};
use super::registers::Registers;
use crate::arch::Destination;
use crate::memory::{Code, Memory};

/// The DWARF number of each register, by its number in the encoding.
const DWARF_NUMBERS: [u16; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
/// How many ways are tried that end without a return.
const MOST_WAYS: usize = 6;
const WORD: isize = 8;
/// `pause`, which starts the loop that catches a retpoline's mispredicted return.
const PAUSE: [u8; 2] = [0xf3, 0x90];

/// Whether `pc` is in the last two instructions of a retpoline, the jump that is made of a call and
/// a return. The top word of the stack is then the retpoline's own.
pub fn is_ending_retpoline(pc: usize, memory: &mut impl Memory) -> bool {
    const RETURN: u8 = 0xc3;
    // `mov %REGISTER, (%rsp)`, then `ret`.
    let sets_target = |code: Code| matches!(code, [0x48 | 0x4c, 0x89, mod_rm, 0x24, RETURN, ..] if mod_rm & 0xc7 == 4);
    match memory.code(pc) {
        Some([RETURN, ..]) => memory.code(pc.wrapping_sub(4)).is_some_and(sets_target),
        // `lea 8(%rsp), %rsp`, then `ret`: a return made safe in the same way.
        Some([0x48, 0x8d, 0x64, 0x24, 8, RETURN, ..]) => {
            let before = |length| memory.code(pc.wrapping_sub(length));
            (7..=16).filter_map(before).any(|code| code.starts_with(&PAUSE))
        }
        code => code.is_some_and(sets_target),
    }
}

/// The registers after the function that `callee` is in has returned.
pub fn find_caller(
    callee: &Registers,
    is_in_call: bool,
    memory: &mut impl Memory,
    budget: &mut usize,
) -> Option<Registers> {
    let mut turns = Turns::default();
    (0..MOST_WAYS).find_map(|_| {
        let mut way = Way::new(callee, is_in_call);
        way.follow(memory, &mut turns, budget)?;
        way.registers().filter(|_| !calls_before(way.pc, memory).is_empty())
    })
}

/// For each branch, by a hash of its address: whether it was met an odd number of times. Going the
/// other way at each meeting leaves every loop that has an exit, and makes each try a new one.
#[derive(Default)]
struct Turns([u64; 16]);

impl Turns {
    fn takes(&mut self, pc: usize, target: usize) -> bool {
        let (word, bit) = (&mut self.0[pc / 64 % 16], 1 << (pc % 64));
        *word ^= bit;
        // At first go forward, where the function's end is.
        (*word & bit != 0) == (target > pc)
    }
}

/// The state on one way through the function. `None` is a value that is not known.
struct Way {
    pc: usize,
    values: [Option<usize>; 16],
    /// The latest words that the way has pushed or stored, which memory does not hold yet.
    stores: [(usize, Option<usize>); 16],
    store_count: usize,
    /// The stack pointer at the latest call.
    called_with: Option<usize>,
    is_just_after_call: bool,
}

impl Way {
    fn new(start: &Registers, is_in_call: bool) -> Self {
        Self {
            pc: start.pc(),
            values: DWARF_NUMBERS.map(|number| start.get(Register(number))),
            stores: [(0, None); _],
            store_count: 0,
            called_with: is_in_call.then_some(start.sp()),
            is_just_after_call: is_in_call,
        }
    }

    fn registers(&self) -> Option<Registers> {
        let mut registers = Registers::new(self.pc, self.sum(Sum(RSP, 0))?);
        for (number, value) in DWARF_NUMBERS.into_iter().zip(self.values) {
            if let Some(value) = value {
                registers.set(Register(number), value);
            }
        }
        Some(registers)
    }

    /// Goes on until the function has returned.
    fn follow(
        &mut self,
        memory: &mut impl Memory,
        turns: &mut Turns,
        budget: &mut usize,
    ) -> Option<()> {
        loop {
            *budget = budget.checked_sub(1)?;
            let instruction = decode(&memory.code(self.pc)?, self.pc)?;
            self.pc = instruction.end;
            // `__fentry__` is called before the prologue, with the stack not aligned, and returns.
            let was_after_call = core::mem::take(&mut self.is_just_after_call)
                && self.called_with.is_some_and(|top| top.is_multiple_of(16));
            match instruction.effect {
                // After a call that never returns comes padding, or the next function.
                Effect::Nop if was_after_call && instruction.length() > 1 => return None,
                Effect::Push(Some(RBP)) if was_after_call => return None,
                Effect::Stop | Effect::Jump(Destination::Computed) => return None,
                Effect::Return(arguments) => return self.go_back(arguments, memory),
                Effect::Jump(Destination::Slot(_)) => return self.go_back(0, memory),
                Effect::Call(_) if memory.code(self.pc)?.starts_with(&PAUSE) => {
                    return self.go_back(0, memory);
                }
                Effect::Call(_) => {
                    (self.called_with, self.is_just_after_call) = (self.sum(Sum(RSP, 0)), true)
                }
                Effect::Branch(target) if !turns.takes(self.pc, target) => {}
                Effect::Jump(Destination::Direct(target)) | Effect::Branch(target) => {
                    self.pc = target
                }
                effect => self.apply(effect, memory),
            }
        }
    }

    fn go_back(&mut self, arguments: usize, memory: &mut impl Memory) -> Option<()> {
        let top = self.sum(Sum(RSP, 0))?;
        // A call is made with the stack aligned to 16 bytes, so a return address is not. One that
        // seems to be there means that the way has run on into another function.
        if self.called_with == Some(top) && top.is_multiple_of(16) {
            return None;
        }
        self.pc = self.load(Sum(RSP, 0), memory)?;
        self.set(RSP, self.sum(Sum(RSP, WORD + arguments as isize)));
        Some(())
    }

    fn apply(&mut self, effect: Effect, memory: &mut impl Memory) {
        match effect {
            Effect::Push(source) => {
                self.store(Sum(RSP, -WORD), source.and_then(|it| self.sum(Sum(it, 0))));
                self.set(RSP, self.sum(Sum(RSP, -WORD)));
            }
            Effect::Pop(target) => {
                let value = self.load(Sum(RSP, 0), memory);
                self.set(RSP, self.sum(Sum(RSP, WORD)));
                if let Some(target) = target {
                    self.set(target, value);
                }
            }
            Effect::Leave => {
                self.set(RSP, self.sum(Sum(RBP, 0)));
                self.apply(Effect::Pop(Some(RBP)), memory);
            }
            Effect::Set(target, sum) => self.set(target, self.sum(sum)),
            Effect::Load(target, place) => self.set(target, self.load(place, memory)),
            Effect::Store(source, place) => self.store(place, self.sum(Sum(source, 0))),
            Effect::And(target, mask) => {
                self.set(target, self.sum(Sum(target, 0)).map(|value| value & mask as usize));
            }
            Effect::Overwrite(target) => self.set(target, None),
            _ => {}
        }
    }

    fn sum(&self, Sum(register, constant): Sum) -> Option<usize> {
        Some(self.values[usize::from(register) % 16]?.wrapping_add_signed(constant))
    }

    fn set(&mut self, register: u8, value: Option<usize>) {
        self.values[usize::from(register) % 16] = value;
    }

    /// Only the stack is followed. Other addresses may be of devices, which a read can disturb.
    fn on_stack(&self, place: Sum) -> Option<usize> {
        const LARGEST_FRAME: usize = 1 << 16;
        let is_near = |address: &usize| {
            self.sum(Sum(RSP, 0)).is_some_and(|top| address.abs_diff(top) < LARGEST_FRAME)
        };
        self.sum(place).filter(|address| {
            place.0 == RBP && self.values[usize::from(RSP)].is_none() || is_near(address)
        })
    }

    fn store(&mut self, place: Sum, value: Option<usize>) {
        let Some(address) = self.on_stack(place) else { return };
        let known = self.stores.iter().position(|store| store.0 == address);
        self.stores[known.unwrap_or(self.store_count % 16)] = (address, value);
        self.store_count += usize::from(known.is_none());
    }

    fn load(&self, place: Sum, memory: &mut impl Memory) -> Option<usize> {
        let address = self.on_stack(place)?;
        let stored = self.stores.iter().find(|store| store.0 == address);
        stored.map_or_else(|| memory.word(address), |store| store.1)
    }
}

#[cfg(test)]
mod tests {
    use super::super::registers::FRAME_POINTER;
    use super::*;

    const STACK: usize = 0x1_0000;
    const FRAME: usize = STACK + 0x800;

    /// Has a function at 0. Each word of the stack is its own address, and reads as one after a call.
    struct Function<'a>(&'a [u8]);

    impl Memory for Function<'_> {
        fn word(&mut self, address: usize) -> Option<usize> {
            Some(address)
        }

        fn code(&mut self, address: usize) -> Option<Code> {
            const CALL_RAX: [u8; 2] = [0xff, 0xd0];
            let byte = |at: usize| self.0.get(at).copied().unwrap_or(CALL_RAX[at % 2]);
            Some(core::array::from_fn(|offset| byte(address + offset)))
        }
    }

    #[derive(Debug, PartialEq)]
    enum Saved {
        Unchanged,
        At(usize),
    }

    /// Whether the function finds its return address from the frame pointer, at what offset, and
    /// where its caller's frame pointer is.
    fn of(code: &[u8]) -> Option<(bool, usize, Saved)> {
        let mut callee = Registers::new(0, STACK);
        callee.set(FRAME_POINTER, FRAME);
        let caller = find_caller(&callee, false, &mut Function(code), &mut 100)?;
        let base = if caller.pc() > FRAME { FRAME } else { STACK };
        let saved = match caller.get(FRAME_POINTER)? {
            FRAME if base == STACK => Saved::Unchanged,
            place => Saved::At(place - base),
        };
        Some((base == FRAME, caller.pc() - base, saved))
    }

    #[test]
    fn the_way_to_the_return_gives_the_frame() {
        // je +2; ud2; add rsp, 24; pop rbx; pop rbp; ret
        let code = [0x74, 2, 0x0f, 0x0b, 0x48, 0x83, 0xc4, 24, 0x5b, 0x5d, 0xc3];
        assert_eq!(of(&code), Some((false, 40, Saved::At(32))));
        // leave; ret
        assert_eq!(of(&[0xc9, 0xc3]), Some((true, 8, Saved::At(0))));
        // mov rsp, rbx; ret
        assert_eq!(of(&[0x48, 0x89, 0xdc, 0xc3]), None);
        // jmp to itself
        assert_eq!(of(&[0xeb, 0xfe]), None);
    }
}
