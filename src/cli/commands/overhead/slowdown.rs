//! How much sampling slows a benchmark, from pairs of runs.

use rocpmc_core::measure::Variance;
use serde::Serialize;

use crate::cli::render::Document;

/// The seconds, or the throughput, of two runs that followed each other.
#[derive(Serialize)]
pub struct Pair {
    pub plain: f64,
    pub sampled: f64,
}

#[derive(Serialize)]
pub struct Slowdown {
    mock: bool,
    figure: &'static str,
    pairs: Vec<Pair>,
    /// How much longer the same work takes with sampling, and the ends of the 95% interval of that.
    slowdown_percent: f64,
    low_percent: f64,
    high_percent: f64,
}

impl Slowdown {
    /// The interval is Student's, of the logarithms of the pairs' ratios.
    pub fn of(pairs: Vec<Pair>, is_throughput: bool, mock: bool) -> Self {
        let (figure, sign) = if is_throughput { ("throughput", -1.0) } else { ("seconds", 1.0) };
        let logarithms: Vec<f64> = pairs.iter().map(|pair| sign * (pair.sampled / pair.plain).ln()).collect();
        let count = pairs.len() as f64;
        let mean = logarithms.iter().sum::<f64>() / count;
        let error = Variance::among(&logarithms).map_or(f64::INFINITY, |one| one.times(1.0 / count).error());
        let [slowdown_percent, low_percent, high_percent] =
            [mean, mean - error, mean + error].map(|logarithm| 100.0 * logarithm.exp_m1());
        Self { mock, figure, pairs, slowdown_percent, low_percent, high_percent }
    }

    pub fn document(&self) -> Document {
        let Self { figure, slowdown_percent, low_percent, high_percent, .. } = self;
        let mut document = Document::default();
        let row = |(number, pair): (u32, &Pair)| {
            [number.to_string(), format!("{:.3}", pair.plain), format!("{:.3}", pair.sampled)]
        };
        let [plain, sampled] = ["Without", "With"].map(|side| format!("{side} sampling ({figure})"));
        document.table(&["Pair", &plain, &sampled], (1..).zip(&self.pairs).map(row));
        document.heading(format!(
            "Slowdown: {slowdown_percent:+.1}% (95% interval: {low_percent:+.1}% to {high_percent:+.1}%)"
        ));
        if *low_percent < 0.0 && *high_percent > 0.0 {
            document.text("The interval includes zero. More --pairs, or a longer benchmark, narrow it.");
        }
        if self.mock {
            document.text("The GPUs are mock, so this says nothing of real ones.");
        }
        document
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_covers_a_known_slowdown_through_noise_and_drift() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut is_covered = || {
            let mut noisy = |seconds: f64| seconds * (0.95 + 0.1 * random.f64());
            let usual = (0..6).map(|number| 10.0 + f64::from(number));
            let pairs = usual.map(|seconds| Pair { plain: noisy(seconds), sampled: noisy(1.12 * seconds) }).collect();
            let slowdown = Slowdown::of(pairs, false, false);
            (slowdown.low_percent..slowdown.high_percent).contains(&12.0)
        };
        let covered = (0..1000).filter(|_| is_covered()).count();
        assert!((925..975).contains(&covered), "{covered}");
    }
}
