//! The parts of the runtime, which are told of each event in this order.

use super::{dumps::Dumps, ending::Ending};
use crate::counting::Counting;
use crate::imports::Imports;
use crate::life_cycle::Part;
use crate::patching::Patching;
use crate::sampling::Sampling;
use crate::signals::Signals;

pub static PARTS: [&dyn Part; 7] =
    [&Signals, &Imports, &Counting, &Patching, &Sampling, &Dumps, &Ending];
