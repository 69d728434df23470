//! The page's numbers for functions and source lines.

use foldhash::HashMap;

use super::listings::Line;
use crate::model::{Frame, FunctionId, Profile, SourceLine};

/// Functions are numbered by name. A report breaks ties that way, and namesakes are then neighbours.
pub struct Numbering {
    /// The model's functions, in the page's order.
    pub functions: Vec<FunctionId>,
    /// Sorted by the page's numbers for their functions.
    pub lines: Vec<Line>,
    function_numbers: Vec<usize>,
    line_numbers: HashMap<(FunctionId, SourceLine), usize>,
}

impl Numbering {
    pub fn new(profile: &Profile, mut lines: Vec<Line>) -> Self {
        let mut functions: Vec<FunctionId> = (0..profile.functions.len()).collect();
        functions.sort_by_key(|&id| (&profile.functions[id].name, profile.functions[id].module));
        let mut function_numbers = vec![0; functions.len()];
        functions.iter().enumerate().for_each(|(number, &id)| function_numbers[id] = number);
        lines.sort_by_key(|line| function_numbers[line.function]);
        let line_numbers = lines.iter().map(|line| (line.function, line.place)).zip(0..).collect();
        Self { functions, lines, function_numbers, line_numbers }
    }

    pub fn function(&self, id: FunctionId) -> usize {
        self.function_numbers[id]
    }

    pub fn line(&self, frame: &Frame) -> Option<usize> {
        self.line_numbers.get(&(frame.function, frame.source?)).copied()
    }
}
