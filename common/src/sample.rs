//! How a stack's CPU time was sampled: the labels `clock` and `kernel` of `rgmon.pb`.

/// What was sampling the thread at the time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Clock {
    /// The fine clock, with the kernel's tick for the time in the kernel.
    Fine,
    /// The tick alone.
    Tick,
    /// The tick, while the thread's work was in step with it. Such samples favour some steps of the
    /// work, and miss others.
    InStep,
}

/// Why the thread was in the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kernel {
    Call,
    Fault,
}

impl Clock {
    pub const LABEL: &str = "clock";
    /// In the order of their numbers.
    pub const ALL: [Self; 3] = [Self::Fine, Self::Tick, Self::InStep];

    pub fn name(self) -> &'static str {
        match self {
            Self::Fine => "fine",
            Self::Tick => "tick",
            Self::InStep => "in_step",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|clock| clock.name() == name)
    }
}

impl Kernel {
    pub const LABEL: &str = "kernel";
    /// In the order of their numbers.
    pub const ALL: [Self; 2] = [Self::Call, Self::Fault];

    pub fn name(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::Fault => "fault",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kernel| kernel.name() == name)
    }
}

/// Both labels of one stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Sampling {
    /// `None` for waiting, and in a profile that does not tell time in the kernel apart.
    pub clock: Option<Clock>,
    /// `None` for the program's own instructions.
    pub kernel: Option<Kernel>,
}
