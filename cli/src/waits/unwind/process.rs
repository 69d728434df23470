//! What the unwinder may ask of a watched process: its stack from a copy, and its code and unwind
//! rules from the modules' files.

use std::ops::Range;

use rgmon_unwind::{Code, FrameSize, Memory, Process, Rule, RuleSource};

use super::layout::Layout;
use super::module::{ModuleId, Modules};
use super::stack::StackCopy;

/// Valid for one look. All addresses are those of run time.
pub struct Watched<'a> {
    pub layout: &'a Layout,
    pub modules: &'a mut Modules,
    pub stack: &'a mut StackCopy,
}

impl Watched<'_> {
    /// The module and link-time address of a run-time address.
    pub fn locate(&self, address: usize) -> Option<(ModuleId, usize)> {
        let region = self.layout.region_at(address as u64)?;
        Some((region.module, address.wrapping_sub(region.bias as usize)))
    }

    /// The extent of the function, or of the part of one, that has `address`.
    pub fn function_at(&mut self, address: usize) -> Option<Range<usize>> {
        let (module, linked) = self.locate(address)?;
        let function = self.modules.function_at(module, linked)?;
        let start = address.wrapping_sub(linked - function.start);
        Some(start..start.saturating_add(function.len()))
    }

    pub fn frame_size(&mut self, address: usize) -> Option<FrameSize> {
        let (module, linked) = self.locate(address)?;
        self.modules.frame_size(module, linked)
    }

    /// The code as it was compiled. In memory, the runtime may have patched its calls.
    pub fn compiled_code(&self, start: usize, length: usize) -> Option<&[u8]> {
        let (module, linked) = self.locate(start)?;
        self.modules.all()[module].code(linked, length)
    }
}

impl Memory for Watched<'_> {
    fn word(&mut self, address: usize) -> Option<usize> {
        self.stack.word(address as u64).map(|word| word as usize)
    }

    fn code(&mut self, address: usize) -> Option<Code> {
        match self.compiled_code(address, size_of::<Code>()) {
            Some(code) => code.try_into().ok(),
            None => self.stack.code(address as u64),
        }
    }
}

impl RuleSource for Watched<'_> {
    fn rule(&mut self, address: usize) -> Option<Rule> {
        let (module, linked) = self.locate(address)?;
        self.modules.rule(module, linked)
    }

    fn eh_frame(&mut self, address: usize) -> Option<&[u8]> {
        let (module, _) = self.locate(address)?;
        Some(self.modules.all()[module].tables().eh_frame())
    }
}

impl Process for Watched<'_> {
    /// The program does not wait for this walk, so it may take longer than a sample's.
    const INSTRUCTIONS_PER_STACK: usize = 20_000;

    fn is_in_module(&mut self, address: usize) -> bool {
        self.locate(address).is_some()
    }

    fn entry_point(&self) -> usize {
        self.layout.entry_point as usize
    }
}
