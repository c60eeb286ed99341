//! How far two runs of one program differ by chance. Repeated runs show that; the scatter within a run does not.

use rocpmc_core::measure::{Variance, quantile, weighted_quantile};

use super::Change;
use super::scatter::without_gaps;

/// Fewer kernels than this say nothing about noise.
const ENOUGH_KERNELS: usize = 5;
/// A kernel that moved by this factor against the median kernel has changed, and does not show noise.
const REAL_CHANGE: f64 = 1.25;
/// Four fifths of a normal distribution are within this many standard deviations.
const FOUR_FIFTHS: (f64, f64) = (0.8, 1.2816);
/// Some kernels are far noisier than most, which Student's distribution with so few degrees of freedom allows for.
const DEGREES_OF_NOISE: f64 = 4.0;

/// Holds one number as each run of both sides has it.
#[derive(Clone, Debug, Default)]
pub(super) struct OverRuns {
    /// The change between the first runs, with the scatter within them.
    pub first: Change,
    /// The numbers of the base's runs and of the new ones. A run that lacks the number has NaN.
    pub sides: [Vec<f64>; 2],
}

impl OverRuns {
    /// Returns the change in the mean over the runs. Its variance is that among the runs, if any was repeated.
    /// Otherwise `noise`, a share of the base, adds to the scatter within them.
    pub(super) fn change(&self, noise: Option<f64>) -> Change {
        let sides = self.sides.each_ref().map(|side| without_gaps(side));
        let [base, new] = sides.each_ref().map(|side| mean(side));
        if base.is_none() || new.is_none() {
            return Change::exact(base, new);
        }
        let among_runs = || sides.iter().filter_map(|side| Variance::among(side));
        let degrees: f64 = among_runs().map(|variance| variance.degrees).sum();
        if degrees > 0.0 {
            let pooled = among_runs().map(|variance| variance.value * variance.degrees).sum::<f64>() / degrees;
            let value = sides.iter().map(|side| pooled / side.len() as f64).sum();
            return Change { base, new, variance: Some(Variance { value, degrees }) };
        }
        let between = noise.zip(base).map(|(share, base)| (share * base).powi(2));
        let between = between.map(|value| Variance { value, degrees: DEGREES_OF_NOISE });
        Change { base, new, variance: sum(self.first.variance.into_iter().chain(between)) }
    }

    /// Adds up numbers, each with its weight, run by run. A side that lacks a number altogether adds nothing for it.
    pub(super) fn total(terms: &[(&Self, f64)]) -> Self {
        let variances = terms.iter().filter_map(|(term, weight)| Some(term.first.variance?.times(weight * weight)));
        let mut total = Self { first: Change { variance: sum(variances), ..Change::default() }, ..Self::default() };
        for (term, weight) in terms {
            for (sums, numbers) in total.sides.iter_mut().zip(&term.sides) {
                let Some(usual) = mean(&without_gaps(numbers)) else { continue };
                sums.resize(numbers.len(), 0.0);
                for (sum, number) in sums.iter_mut().zip(numbers) {
                    *sum += weight * if number.is_nan() { usual } else { *number };
                }
            }
        }
        total
    }
}

/// Returns the standard deviation by which kernels' times differ between two runs, as a share. Most kernels of a program
/// are not touched by an edit, so their changes are noise. A change that they all share cannot be told from a real one.
pub(super) fn among_kernels<'a>(times: impl Iterator<Item = &'a Change>) -> Option<f64> {
    let changes: Vec<f64> = times.filter_map(|time| Some(time.relative()?.ln_1p())).collect();
    let median = quantile(changes.iter().copied(), 0.5)?;
    let mut distances: Vec<f64> = changes.iter().map(|change| (change - median).abs()).collect();
    distances.retain(|distance| *distance < REAL_CHANGE.ln());
    let (share, deviations) = FOUR_FIFTHS;
    // An interpolated quantile would let the one changed kernel of a small program pass for noise.
    let usual = weighted_quantile(distances.iter().map(|distance| (*distance, 1.0)), share)?;
    (distances.len() >= ENOUGH_KERNELS).then_some(usual / deviations)
}

fn mean(numbers: &[f64]) -> Option<f64> {
    (!numbers.is_empty()).then(|| numbers.iter().sum::<f64>() / numbers.len() as f64)
}

fn sum(variances: impl Iterator<Item = Variance>) -> Option<Variance> {
    variances.reduce(|one, other| [one, other].into_iter().sum())
}
