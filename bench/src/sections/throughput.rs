//! Compares servers by the CPU time that each, with its client, has taken for the same work.

use crate::series::Series;
use crate::targets::Targets;
use crate::variant::Variant;

pub const HEADING: &str = "Throughput, of the plain build";

/// A variant, the one that it is held against, and the lowest ratio of throughputs that is a pass.
pub type Target = (Variant, Variant, f64);

pub struct Throughputs<'a> {
    pub server: &'a str,
    /// The first is the plain build.
    pub variants: &'a [Variant],
    /// For each variant, the time of each round.
    pub times: &'a [Vec<f64>],
}

impl Throughputs<'_> {
    /// For the variant at this index: the median and the range.
    pub fn cell(&self, index: usize) -> String {
        let rate = Series::of_ratios(&self.times[0], &self.times[index]);
        format!("{:.2} ({:.2} to {:.2})", rate.median(), rate.least(), rate.most())
    }

    pub fn judge(&self, wanted: &[Target], targets: &mut Targets) {
        let times = |of| Some(&self.times[self.variants.iter().position(|it| *it == of)?]);
        for &(variant, against, least) in wanted {
            if let (Some(own), Some(other)) = (times(variant), times(against)) {
                let what = format!(
                    "{}, throughput: {} / {}",
                    self.server,
                    variant.label(),
                    against.label()
                );
                targets.at_least(what, Series::of_ratios(other, own).median(), least);
            }
        }
    }
}
