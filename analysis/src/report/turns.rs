//! Groups of counters that took turns within a pass, so that each saw only some of a kernel's dispatches.
//!
//! Every dispatch has a size, such as its waves or its duration. What a group missed is taken to have counted at the
//! same rate per size as what it saw. A dispatch that stands for others is a unit of their size together.

use super::launches;
use crate::recording::{Kernel, Run};
use rocpmc_core::measure::{RatioEstimator, Sizes, Variance, weighted_quantile};
use rocpmc_core::metrics::GRID_SIZE;

/// With fewer dispatches, a size may fit their counts by chance.
pub(crate) const ENOUGH_TO_COMPARE: usize = 4;
/// While few dispatches are seen, a ratio is taken to vary by up to this share of itself.
const PRESUMED_SCATTER_OF_RATIO: f64 = 1.0 / 3.0;
/// The times of dispatches that do the same work are mostly within this factor of each other.
const JITTER: f64 = 1.2;
const BUSY_CYCLES: &str = "GRBM_GUI_ACTIVE";

pub(crate) struct Turns {
    /// For each pass in which groups took turns: all its dispatches, with the counters that every group has.
    pub wholes: Vec<Run>,
}

/// A measure of how much work a dispatch was.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Size {
    Counter(&'static str),
    WorkItems,
    Duration,
}

/// The most trusted measure of size comes first.
const SIZES: [Size; 4] = [Size::Counter("SQ_WAVES"), Size::WorkItems, Size::Duration, Size::Counter(BUSY_CYCLES)];

/// How the dispatches of a run stand for all those of its pass, by one measure of size.
pub(crate) struct Scaling<'a> {
    run: &'a Run,
    /// Its sizes are waves or work items, which cycles need not follow.
    pub is_by_launch: bool,
    /// Each of the run's dispatches has one.
    sizes: Vec<f64>,
    all: Sizes,
    /// The variance of the sum of `all`, if not every dispatch of the pass was counted.
    variance_of_all: Variance,
    /// What the run's weighted sums are multiplied by.
    pub of_totals: f64,
    /// The mean size of all dispatches, over that of the run's.
    pub of_means: f64,
    /// The least and the most size of any dispatch, each over the mean size.
    pub extremes: [f64; 2],
}

impl Turns {
    pub(crate) fn of(kernel: &Kernel) -> Self {
        Self { wholes: kernel.by_pass().filter(|runs| runs.len() > 1).map(Run::joined).collect() }
    }

    /// All the dispatches of the pass of `run`. It is `run` itself unless that had only some turns.
    pub(crate) fn whole_of<'a>(&'a self, run: &'a Run) -> &'a Run {
        self.wholes.iter().find(|whole| whole.pass == run.pass).unwrap_or(run)
    }

    /// One for each size that is worth trying, the most trusted first. Empty if `run` saw every dispatch.
    pub(crate) fn scalings<'a>(&'a self, run: &'a Run) -> Vec<Scaling<'a>> {
        let whole = self.whole_of(run);
        if whole.len() == run.len() && run.weights.is_empty() {
            return Vec::new();
        }
        let varies = |sizes: &[f64]| sizes.iter().any(|size| *size != sizes[0]);
        let mut scalings = Vec::new();
        for size in SIZES {
            if let (Some(own), Some(all)) = (size.of(run), size.of(whole))
                && varies(&all)
                && (run.len() >= ENOUGH_TO_COMPARE || !size.is_time() || is_more_than_jitter(&all))
            {
                scalings.push(Scaling { is_by_launch: !size.is_time(), ..Scaling::new(run, own, whole, &all) });
            }
        }
        scalings.push(Scaling::new(run, vec![1.0; run.len()], whole, &vec![1.0; whole.len()]));
        scalings
    }
}

/// Times differ even for the same work, and a first dispatch may be far slower, so the quartiles have to be apart.
fn is_more_than_jitter(times: &[f64]) -> bool {
    let [lower, upper] = [0.25, 0.75].map(|share| weighted_quantile(times.iter().map(|time| (*time, 1.0)), share));
    times.len() >= ENOUGH_TO_COMPARE && upper > lower.map(|lower| JITTER * lower)
}

impl Size {
    fn is_time(self) -> bool {
        matches!(self, Self::Duration | Self::Counter(BUSY_CYCLES))
    }

    /// `None` unless every dispatch has one.
    fn of(self, run: &Run) -> Option<Vec<f64>> {
        let sizes: Vec<f64> = match self {
            Self::Counter(wanted) => run.columns().find(|(name, _)| &***name == wanted)?.1.into(),
            Self::WorkItems => run.launch_field(GRID_SIZE).collect(),
            Self::Duration => run.nanoseconds().collect(),
        };
        if sizes.iter().all(|size| *size > 0.0) { Some(sizes) } else { None }
    }
}

impl<'a> Scaling<'a> {
    fn new(run: &'a Run, sizes: Vec<f64>, whole: &Run, sizes_in_whole: &[f64]) -> Self {
        let mut all = Sizes::default();
        for (size, weight) in sizes_in_whole.iter().zip(whole.weights()) {
            all.add(size * weight);
        }
        let variance_of_all = variance_of_total(whole, sizes_in_whole);
        let of_totals = all.sum / run.total(sizes.iter().copied());
        let of_means = of_totals * run.stands_for() / whole.stands_for();
        let mean = all.sum / whole.stands_for();
        let extremes = range(sizes_in_whole).map(|size| size / mean);
        Self { run, is_by_launch: false, sizes, all, variance_of_all, of_totals, of_means, extremes }
    }

    /// How badly the sizes foretell these counts, as the squared share by which their total may be off.
    ///
    /// The misfit is infinite if the sizes varied while the counts did not, and the scaling would change their mean.
    pub(crate) fn misfit(&self, counts: &[f64]) -> f64 {
        let ([least, most], [smallest, largest]) = (range(counts), range(&self.sizes));
        if least == most && most > 0.0 && smallest < largest && self.of_means != 1.0 {
            return f64::INFINITY;
        }
        let seen = estimator(self.run, &self.sizes, counts);
        let misfit = seen.scatter(&[1.0]).value / seen.rate(&[1.0]).powi(2);
        if misfit.is_finite() { misfit } else { 0.0 }
    }

    /// The variance of a `value` to which each of the run's dispatches, as part of a total, adds its `effect`.
    pub(crate) fn variance(&self, effects: &[f64], value: f64) -> Variance {
        let seen = estimator(self.run, &self.sizes, effects);
        let leverage = seen.sizes().leverage(self.all) + leverage_within_turns(self.run, &self.sizes);
        let of_rate = seen.scatter(&[1.0]);
        // The effects of a ratio add up to nothing, so a single dispatch would seem to give it exactly.
        let presumed =
            Variance::presumed(value * PRESUMED_SCATTER_OF_RATIO / self.all.sum, seen.sizes().effective_count());
        let of_rate = Variance { value: of_rate.value.max(presumed.value), ..of_rate };
        [of_rate.times(leverage), self.variance_of_all.times(seen.rate(&[1.0]).powi(2))].into_iter().sum()
    }
}

/// Returns the least and the most of `numbers`.
fn range(numbers: &[f64]) -> [f64; 2] {
    [f64::min, f64::max].map(|pick| numbers.iter().copied().fold(f64::NAN, pick))
}

fn estimator(run: &Run, sizes: &[f64], counts: &[f64]) -> RatioEstimator {
    let mut estimator = RatioEstimator::new(1);
    for ((size, count), weight) in sizes.iter().zip(counts).zip(run.weights()) {
        estimator.add(size * weight, &[count * weight]);
    }
    estimator
}

/// Like [`Sizes::leverage`], for the dispatches that the run's own were picked from.
fn leverage_within_turns(run: &Run, sizes: &[f64]) -> f64 {
    sizes.iter().zip(run.weights()).map(|(size, weight)| size * size * weight * (weight - 1.0).max(0.0)).sum()
}

/// Half the width of a 95% interval around the time of these kernels together, unless every dispatch was timed.
pub(crate) fn error_of_seconds(kernels: &[&Kernel]) -> Option<f64> {
    let mut variances = Vec::new();
    let estimated = kernels.iter().filter(|kernel| kernel.timing.totals().is_none());
    let samples = estimated.map(|kernel| kernel.timing_sample().unwrap_or(&kernel.runs));
    for runs in samples.filter(|runs| runs.iter().any(|run| !run.weights.is_empty())) {
        let whole = Run::joined(runs);
        let timed: Vec<usize> = (0..whole.len()).filter(|row| !whole.ends[*row].is_nan()).collect();
        if !timed.is_empty() {
            let timed = whole.only(&timed);
            variances.push(variance_of_total(&timed, &Size::Duration.of(&timed)?));
        }
    }
    if kernels.iter().any(|kernel| kernel.exact_seconds().is_none()) {
        variances.push(launches::variance_of_untimed(kernels.iter().copied()).times(1e18));
    }
    if variances.is_empty() { None } else { Some(variances.into_iter().sum::<Variance>().error() / 1e9) }
}

/// Returns the variance of the weighted sum of `sizes`. Each shape is sampled on its own and its dispatches are counted
/// exactly, so differences between shapes add nothing.
fn variance_of_total(whole: &Run, sizes: &[f64]) -> Variance {
    let weights: Vec<f64> = whole.weights().collect();
    let of_shape = |rows: Vec<usize>| {
        // The dispatches that were not seen are unlike those of the warm-up, which all were.
        let warm_up = rows.iter().position(|row| weights[*row] > 1.0)? / 2;
        let later: Vec<(f64, f64)> = rows[warm_up..].iter().map(|row| (sizes[*row], weights[*row])).collect();
        Some(scatter_within_turns(&later).times(later.iter().map(|(_, weight)| weight * (weight - 1.0).max(0.0)).sum()))
    };
    whole.rows_by_shape().into_values().filter_map(of_shape).sum()
}

/// Returns how the dispatches of one turn differ, going by samples of a size and a weight, in the order of their launch.
/// A turn is a row of neighbours, which differ by more than others do if a kernel alternates between two jobs.
fn scatter_within_turns(samples: &[(f64, f64)]) -> Variance {
    let mut seen = RatioEstimator::new(1);
    for (size, weight) in samples {
        seen.add(*weight, &[size * weight]);
    }
    let of_all = seen.scatter(&[1.0]);
    let (mut squares, mut weights) = (0.0, 0.0);
    for ((before, _), (size, weight)) in samples.iter().zip(&samples[1..]) {
        squares += weight * (size - before).powi(2) / 2.0;
        weights += weight;
    }
    Variance { value: of_all.value.max(squares / weights), ..of_all }
}
