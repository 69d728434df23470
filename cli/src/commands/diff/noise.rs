//! Tells a change from the noise between runs.
//!
//! This is Yuen's test: Welch's, after the slowest and the fastest fifth of the runs have been
//! set aside. So one run that met a busy machine neither makes a change nor hides one.

/// Student's t for 95% confidence, by degrees of freedom from 1. Beyond, the last will do.
const CRITICAL_T: [f64; 12] =
    [12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23, 2.20, 2.18];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Slower,
    Faster,
    WithinNoise,
    NotJudged,
}

/// A figure for a typical run, before and after.
#[derive(Clone, Copy, Debug, Default)]
pub struct Change {
    pub old: f64,
    pub new: f64,
    /// The largest difference that chance would explain.
    pub noise: f64,
    /// Either figure is from work in step with the tick, and may be off by any amount.
    pub is_estimate: bool,
}

struct Estimate {
    mean: f64,
    /// The square of the mean's standard error.
    variance: f64,
    freedom: f64,
}

impl Estimate {
    fn of(runs: &[f64]) -> Self {
        let mut sorted = runs.to_vec();
        sorted.sort_by(f64::total_cmp);
        let cut = sorted.len() / 5;
        let kept = &sorted[cut..sorted.len() - cut];
        let mean_of = |values: &[f64]| values.iter().sum::<f64>() / values.len().max(1) as f64;
        let (mean, count) = (mean_of(kept), kept.len() as f64);
        let &[lowest, .., highest] = kept else {
            return Self { mean, variance: 0.0, freedom: 1.0 };
        };
        let clamped: Vec<f64> = sorted.iter().map(|run| run.clamp(lowest, highest)).collect();
        let centre = mean_of(&clamped);
        let squares: f64 = clamped.iter().map(|run| (run - centre).powi(2)).sum();
        Self { mean, variance: squares / (count * (count - 1.0)), freedom: count - 1.0 }
    }
}

impl Change {
    /// Takes one figure a run. Single runs show no noise; see [`Self::with_noise_of_at_least`].
    pub fn between(old: &[f64], new: &[f64]) -> Self {
        let (old, new) = (Estimate::of(old), Estimate::of(new));
        let variance = old.variance + new.variance;
        let freedom = variance.powi(2)
            / (old.variance.powi(2) / old.freedom + new.variance.powi(2) / new.freedom);
        let critical = CRITICAL_T[(freedom.round() as usize).clamp(1, CRITICAL_T.len()) - 1];
        Self { old: old.mean, new: new.mean, noise: critical * variance.sqrt(), is_estimate: false }
    }

    pub fn with_noise_of_at_least(self, floor: f64) -> Self {
        Self { noise: self.noise.max(floor), ..self }
    }

    pub fn difference(self) -> f64 {
        self.new - self.old
    }

    /// The difference in percent of the old figure; infinite if that was 0.
    pub fn percent(self) -> f64 {
        if self.old == self.new { 0.0 } else { 100.0 * self.difference() / self.old }
    }

    pub fn noise_percent(self) -> f64 {
        if self.noise == 0.0 { 0.0 } else { 100.0 * self.noise / self.old }
    }

    pub fn verdict(self) -> Verdict {
        match self.difference() {
            _ if self.is_estimate => Verdict::NotJudged,
            difference if difference > self.noise => Verdict::Slower,
            difference if difference < -self.noise => Verdict::Faster,
            _ => Verdict::WithinNoise,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_samples_get_welchs_margin() {
        // Both variances are 1, so the standard error is √(2/3), at four degrees of freedom.
        let change = Change::between(&[9.0, 10.0, 11.0], &[11.0, 12.0, 13.0]);
        assert!((change.noise - 2.78 * (2.0f64 / 3.0).sqrt()).abs() < 1e-9, "{change:?}");
        assert_eq!(change.verdict(), Verdict::WithinNoise);
    }

    #[test]
    fn one_wild_run_neither_makes_nor_hides_a_change() {
        let steady = [1.0, 1.01, 0.99, 1.02, 1.0];
        let disturbed = [1.0, 1.01, 0.99, 1.02, 3.0];
        assert_eq!(Change::between(&steady, &disturbed).verdict(), Verdict::WithinNoise);
        let slower = steady.map(|seconds| seconds * 1.3);
        assert_eq!(Change::between(&disturbed, &slower).verdict(), Verdict::Slower);
        assert_eq!(Change::between(&slower, &disturbed).verdict(), Verdict::Faster);
    }
}
