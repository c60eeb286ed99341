//! The change in the average dispatch, and how far it could be off by chance, going by the scatter among the dispatches.

use std::borrow::Cow;

use super::Change;
use super::launches::{self, Launches};
use super::matching::Match;
use crate::recording::Kernel;
use rocpmc_core::measure::Variance;

/// A metric is worked out for at most this many parts of a kernel's dispatches.
const MOST_BATCHES: usize = 8;

#[derive(Clone, Copy, Debug)]
struct Mean {
    value: f64,
    dispatches: f64,
    /// The variance of the mean, or `None` if no launch was repeated.
    variance: Option<Variance>,
}

/// A metric of one side, with its value in each batch of the dispatches.
pub(super) struct Batches {
    dispatches: f64,
    values: Vec<f64>,
}

/// Returns the change in seconds, had only the matches that `may_change` accepts changed. Each match weighs as much as
/// its dispatches in the base.
pub(super) fn change_in_time(matches: &[Match], may_change: fn(&Match) -> bool) -> Change {
    let all: f64 = matches.iter().map(|one| launches::dispatches(&one.base)).sum();
    let (mut base_seconds, mut new_seconds, mut variances) = (0.0, 0.0, Vec::new());
    for one in matches {
        let share = launches::dispatches(&one.base) / all;
        let (base, new) = (mean_time(&one.base), mean_time(&one.new).times(one.split));
        base_seconds += share * base.value;
        if !may_change(one) {
            new_seconds += share * base.value;
            continue;
        }
        new_seconds += share * new.value;
        let mut differences = Vec::new();
        if one.is_in_step() {
            let counterparts = one.base[0].recorded.iter().zip(&one.new[0].recorded);
            differences.extend(counterparts.map(|(base, new)| new.seconds - base.seconds));
        }
        variances.extend(of_difference(base, new, &differences).map(|variance| variance.times(share * share)));
    }
    let known = |seconds: f64| if seconds.is_finite() && !matches.is_empty() { Some(seconds) } else { None };
    let mut change = Change::exact(known(base_seconds), known(new_seconds));
    if change.difference().is_some() && !variances.is_empty() {
        change.variance = Some(variances.into_iter().sum());
    }
    change
}

/// In seconds, or NaN. Launches of different sizes are meant to differ in time, so each is compared only with its like.
fn mean_time(shapes: &[Launches]) -> Mean {
    let dispatches = launches::dispatches(shapes);
    let (mut value, mut variances) = (0.0, Vec::new());
    for mean in shapes.iter().map(mean_time_of_shape) {
        let share = mean.dispatches / dispatches;
        value += share * mean.value;
        variances.extend(mean.variance.map(|variance| variance.times(share * share)));
    }
    let variance = if variances.is_empty() { None } else { Some(variances.into_iter().sum()) };
    Mean { value, dispatches, variance }
}

fn mean_time_of_shape(launches: &Launches) -> Mean {
    let (timed, weight) = (|| launches.timed(), launches.timed_dispatches());
    let value = launches.mean_seconds().unwrap_or(f64::NAN);
    let mut mean = Mean { value, dispatches: launches.dispatches(), variance: None };
    if timed().count() > 1 {
        // Dispatches that stand for unequal numbers of others say as much as fewer equal ones.
        let degrees = weight * weight / timed().map(|dispatch| dispatch.weight.powi(2)).sum::<f64>() - 1.0;
        let squares: f64 = timed().map(|dispatch| dispatch.weight * (dispatch.seconds - value).powi(2)).sum();
        mean.variance = Some(Variance { value: squares / weight / degrees, degrees });
    }
    mean
}

impl Mean {
    fn times(self, factor: f64) -> Self {
        let variance = self.variance.map(|variance| variance.times(factor * factor));
        Self { value: self.value * factor, variance, ..self }
    }
}

impl Batches {
    /// `value_of` works a metric out for the given dispatches of each rank. Doing so for batches of them gives the
    /// scatter of any formula, from whichever passes it is read.
    pub(super) fn of(ranks: &[Cow<Kernel>], value_of: &dyn Fn(&[Cow<Kernel>]) -> Option<f64>) -> Self {
        let batches = ranks.iter().filter_map(|kernel| most_repeats(kernel)).fold(MOST_BATCHES, usize::min);
        let mut values = Vec::new();
        for batch in 0..batches {
            let parts: Vec<Cow<Kernel>> = ranks.iter().map(|kernel| Cow::Owned(kernel.batch(batch, batches))).collect();
            values.push(value_of(&parts).unwrap_or(f64::NAN));
        }
        Self { dispatches: ranks.iter().map(|kernel| kernel.dispatches()).sum::<usize>() as f64, values }
    }

    /// Returns the variance of the change to `new`. With `is_in_step`, its batches are counterparts.
    pub(super) fn variance_of_change(&self, new: &Self, is_in_step: bool) -> Option<Variance> {
        let mut differences = Vec::new();
        if is_in_step {
            differences.extend(self.values.iter().zip(&new.values).map(|(base, new)| new - base));
        }
        of_difference(self.mean(), new.mean(), &differences)
    }

    fn mean(&self) -> Mean {
        let known = without_gaps(&self.values);
        let value = known.iter().sum::<f64>() / known.len() as f64;
        Mean { value, dispatches: self.dispatches, variance: of_mean(&known) }
    }
}

/// How often one run has one shape, at the most.
fn most_repeats(kernel: &Kernel) -> Option<usize> {
    kernel.runs.iter().flat_map(|run| run.rows_by_shape().into_values()).map(|rows| rows.len()).max()
}

pub(super) fn without_gaps(numbers: &[f64]) -> Vec<f64> {
    numbers.iter().copied().filter(|number| !number.is_nan()).collect()
}

fn of_mean(numbers: &[f64]) -> Option<Variance> {
    Some(Variance::among(numbers)?.times(1.0 / numbers.len() as f64))
}

/// The variance of the difference of two means, by Welch's method. A side that has no scatter of its own is taken to have
/// that of the other's dispatches.
///
/// What both runs repeat, such as a slow step in every tenth dispatch, is not chance. It cancels in the `differences`
/// between counterparts, so those are used if they give a narrower interval.
fn of_difference(one: Mean, other: Mean, differences: &[f64]) -> Option<Variance> {
    let lent = |from: Mean, to: Mean| Some(from.variance?.times(1.0 + from.dispatches / to.dispatches));
    let apart: Variance = match (one.variance, other.variance) {
        (Some(one), Some(other)) => [one, other].into_iter().sum(),
        _ => lent(one, other).or(lent(other, one))?,
    };
    match of_mean(&without_gaps(differences)) {
        Some(paired) if paired.error() < apart.error() => Some(paired),
        _ => Some(apart),
    }
}
