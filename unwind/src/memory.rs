//! Access to the memory of the process whose stack is walked.

/// Enough bytes for any instruction.
pub type Code = [u8; 16];

/// Any address may be asked for, as registers and stacks can hold anything.
pub trait Memory {
    fn word(&mut self, address: usize) -> Option<usize>;

    /// Bytes that cannot be read are zeros, unless the first is one of them.
    fn code(&mut self, address: usize) -> Option<Code>;
}
