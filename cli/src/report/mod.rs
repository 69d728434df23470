//! `rgmon report`: views of a profile as text.

mod heading;

use std::io::{self, Write};

use crate::model::Profile;
use crate::text::{printable, units};

pub use heading::{caveats, heading};

/// Prints the heading, the busiest functions and any caveats on standard error.
pub fn print_summary(profile: &Profile) {
    for function in profile.functions.iter().take(10) {
        let share = units::percent(profile.share(function.self_nanos));
        let _ = writeln!(io::stderr(), "{share:>6}  {}", printable(&function.name));
    }
}
