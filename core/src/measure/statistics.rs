//! Estimates from a part of the work, and how far off they may be.
//!
//! The work comes in **units**, such as windows or dispatches. Each has a **size** that is known for all of them, such as
//! its busy cycles or its waves, and counts that are known only for those that were **seen**. The unseen units are taken
//! to have counted at the same rate per size, and the scatter of that rate among the seen ones gives the error.

use std::f64::consts::FRAC_2_PI;
use std::iter::Sum;

use serde::{Deserialize, Serialize};

use super::{Counted, Counts, Form, Gap, Measure, Reading};
use crate::catalog::Fact;
use crate::metrics::DispatchField;

/// With fewer degrees of freedom than this, units that agree may do so by chance.
const CONVINCING_DEGREES: f64 = 4.0;
/// Student's distribution is as good as normal beyond these degrees of freedom.
const MOST_DEGREES: f64 = 1000.0;
/// The share by which a count is raised to see what that does to a formula.
const NUDGE: f64 = 1e-6;

/// How many standard deviations a 95% interval reaches to each side, by Student's t distribution. The degrees of
/// freedom may have a fraction, and fewer than one count as one.
pub(crate) fn student_quantile(degrees: f64) -> f64 {
    const OF_FIRST_DEGREES: [f64; 4] = [12.706, 4.303, 3.182, 2.776];
    let degrees = degrees.max(1.0);
    if degrees < 4.0 {
        let (below, above) = (OF_FIRST_DEGREES[degrees as usize - 1], OF_FIRST_DEGREES[degrees as usize]);
        return below + (above - below) * degrees.fract();
    }
    // Fisher's expansion around the normal quantile: Abramowitz and Stegun, 26.7.5.
    let terms = [1.959_964, 2.372_271, 2.822_499, 2.555_850, 1.589_534];
    terms.iter().rev().fold(0.0, |sum, term| sum / degrees + term)
}

/// Holds an estimated variance. Those of independent estimates can be summed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Variance {
    pub value: f64,
    /// The degrees of freedom of its own estimate; infinite if it is known.
    pub degrees: f64,
}

impl Variance {
    /// Takes a variance that is given, and not estimated from a few units.
    pub fn known(value: f64) -> Self {
        Self { value, degrees: f64::INFINITY }
    }

    /// Returns the variance that is presumed of `number` while few units have been `seen`. The number is taken to be off
    /// by all of itself after one unit, and by nothing after a few.
    pub fn presumed(number: f64, seen: f64) -> Self {
        let share = (1.0 - (seen - 1.0) / CONVINCING_DEGREES).clamp(0.0, 1.0);
        Self::known((number * share).powi(2))
    }

    /// Returns the variance of one of `numbers` about their mean. `None` if there are fewer than two.
    pub fn among(numbers: &[f64]) -> Option<Self> {
        if numbers.len() < 2 {
            return None;
        }
        let degrees = (numbers.len() - 1) as f64;
        let mean = numbers.iter().sum::<f64>() / numbers.len() as f64;
        Some(Self { value: numbers.iter().map(|number| (number - mean).powi(2)).sum::<f64>() / degrees, degrees })
    }

    /// Scales the variance itself. For an estimate that is multiplied, give the square of its factor.
    pub fn times(self, factor: f64) -> Self {
        Self { value: self.value * factor, ..self }
    }

    /// Returns half the width of a 95% interval.
    pub fn error(self) -> f64 {
        student_quantile(self.degrees) * self.value.sqrt()
    }

    /// Returns the chance that the estimate is too high by `distance` or more, by Student's t distribution.
    pub fn chance_beyond(self, distance: f64) -> f64 {
        // The series is Abramowitz and Stegun's 26.7.3 and 26.7.4, for whole degrees of freedom.
        let degrees = self.degrees.clamp(1.0, MOST_DEGREES).round() as u32;
        let angle = distance.atan2((self.value * f64::from(degrees)).sqrt());
        let (sine, cosine) = angle.sin_cos();
        let is_odd = degrees % 2 == 1;
        let (mut sum, mut term) = (0.0, if is_odd { cosine } else { 1.0 });
        for power in (degrees % 2..degrees - 1).step_by(2).map(f64::from) {
            sum += term;
            term *= cosine * cosine * (power + 1.0) / (power + 2.0);
        }
        let within = if is_odd { FRAC_2_PI * (angle + sine * sum) } else { sine * sum };
        (1.0 - within) / 2.0
    }
}

impl Sum for Variance {
    /// The degrees of freedom are Welch's and Satterthwaite's.
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        let (mut value, mut spread) = (0.0, 0.0);
        for term in terms.filter(|term| term.value > 0.0) {
            value += term.value;
            spread += term.value * term.value / term.degrees;
        }
        Self { value, degrees: if spread > 0.0 { value * value / spread } else { f64::INFINITY } }
    }
}

/// Sums up the sizes of some units of work, such as windows or dispatches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sizes {
    pub sum: f64,
    sum_of_squares: f64,
}

impl Sizes {
    /// Counts one more unit.
    pub fn add(&mut self, size: f64) {
        self.sum += size;
        self.sum_of_squares += size * size;
    }

    /// Returns the sizes of the units of both together.
    pub fn plus(self, other: Self) -> Self {
        Self { sum: self.sum + other.sum, sum_of_squares: self.sum_of_squares + other.sum_of_squares }
    }

    /// Returns the sizes as if each unit were this many times as large.
    pub fn times(self, factor: f64) -> Self {
        Self { sum: self.sum * factor, sum_of_squares: self.sum_of_squares * factor * factor }
    }

    /// How many units of one size would say as much.
    pub fn effective_count(self) -> f64 {
        if self.sum > 0.0 { self.sum * self.sum / self.sum_of_squares } else { 0.0 }
    }

    /// Returns what turns the scatter of a rate into the variance of a total over `all` units, of which these were
    /// seen. The seen units' rate is off by chance, and so is each unseen unit's own.
    pub fn leverage(self, all: Self) -> f64 {
        let unseen = (all.sum - self.sum).max(0.0);
        unseen * unseen / self.effective_count() + (all.sum_of_squares - self.sum_of_squares).max(0.0)
    }
}

/// Says what the seen units say about the rates of some counters that were counted together.
///
/// A formula's error comes from that of a weighted sum of the counters, with its [`Slope`]s for `weights`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RatioEstimator {
    units: f64,
    sizes: Sizes,
    totals: Vec<f64>,
    /// For each pair of counters, the sum of the product of their counts over the size.
    products: Vec<f64>,
}

impl RatioEstimator {
    /// Starts with no unit seen. Each will have a count for so many counters.
    pub fn new(counters: usize) -> Self {
        Self { totals: vec![0.0; counters], products: vec![0.0; counters * counters], ..Self::default() }
    }

    /// Takes a seen unit, with a count for each counter. One of no size has no rate, and is left out.
    pub fn add(&mut self, size: f64, counts: &[f64]) {
        if size <= 0.0 {
            return;
        }
        self.units += 1.0;
        self.sizes.add(size);
        for (row, count) in counts.iter().enumerate() {
            self.totals[row] += count;
            for (column, other) in counts.iter().enumerate() {
                self.products[row * counts.len() + column] += count * other / size;
            }
        }
    }

    /// Lets the units so far weigh no more than this many, so that later ones take over.
    pub fn fade_to(&mut self, units: f64) {
        if self.units <= units {
            return;
        }
        let share = units / self.units;
        let sums = [&mut self.units, &mut self.sizes.sum, &mut self.sizes.sum_of_squares];
        for sum in sums.into_iter().chain(&mut self.totals).chain(&mut self.products) {
            *sum *= share;
        }
    }

    /// Returns the sizes of the units that were seen.
    pub fn sizes(&self) -> Sizes {
        self.sizes
    }

    /// Returns the weighted sum of the counters, per size. Times the size of all units, it estimates their total.
    pub fn rate(&self, weights: &[f64]) -> f64 {
        weights.iter().zip(&self.totals).map(|(weight, total)| weight * total).sum::<f64>() / self.sizes.sum
    }

    /// Returns the variance of that rate from unit to unit. Until a few units have been seen, it is taken to vary by as
    /// much as the rate itself.
    pub fn scatter(&self, weights: &[f64]) -> Variance {
        let (rate, count) = (self.rate(weights), self.sizes.effective_count());
        let mut squares = -rate * rate * self.sizes.sum;
        for (row, weight) in weights.iter().enumerate() {
            for (column, other) in weights.iter().enumerate() {
                squares += weight * other * self.products[row * weights.len() + column];
            }
        }
        let degrees = (count - 1.0).max(0.0);
        let seen = if degrees > 1e-6 { squares.max(0.0) / self.sizes.sum * count / degrees } else { 0.0 };
        Variance { value: seen + Variance::presumed(rate, count).value, degrees: degrees.max(CONVINCING_DEGREES) }
    }

    /// Returns the variance of the estimated total over `all` units, the seen ones among them.
    pub fn variance(&self, weights: &[f64], all: Sizes) -> Variance {
        self.scatter(weights).times(self.sizes.leverage(all))
    }
}

/// Says how a formula's value follows one of its inputs, as one pass counted it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slope {
    pub pass: usize,
    pub input: usize,
    /// What `Counts` gave for it, summed over instances or dispatches.
    pub count: f64,
    /// What one more count adds to the value.
    pub per_count: f64,
}

impl Measure {
    /// Returns a slope for each input of each pass that `field` is read from, or none if it has no value.
    pub fn slopes(&self, field: usize, reading: &Reading, counts: &dyn Counts) -> Vec<Slope> {
        let mut slopes: Vec<Slope> = Vec::new();
        let Some(value) = self.evaluate(field, reading, counts, &[]).number() else { return slopes };
        for part in &reading.parts {
            for &input in &part.inputs {
                let pass = part.pass;
                if slopes.iter().any(|slope| slope.pass == pass && slope.input == input) {
                    continue;
                }
                let Ok(Counted { numbers, .. }) = counts.counter(pass, input, Form::Totals) else { continue };
                let count: f64 = numbers.numbers.iter().sum();
                // No factor would move a count of zero.
                let added = if count == 0.0 { 1.0 } else { 0.0 };
                let step = count * NUDGE + added * numbers.numbers.len() as f64;
                let nudged = self.evaluate(field, reading, &Nudged { counts, pass, input, added }, &[]);
                let per_count = nudged.number().map_or(0.0, |nudged| (nudged - value) / step);
                slopes.push(Slope { pass, input, count, per_count });
            }
        }
        slopes
    }
}

/// Counts of which one input of one pass is a little higher.
struct Nudged<'a> {
    counts: &'a dyn Counts,
    pass: usize,
    input: usize,
    added: f64,
}

impl Counts for Nudged<'_> {
    fn counter(&self, pass: usize, input: usize, form: Form) -> Result<Counted<'_>, Gap> {
        let mut counted = self.counts.counter(pass, input, form)?;
        if pass == self.pass && input == self.input {
            counted.numbers = counted.numbers.map(|count| count * (1.0 + NUDGE) + self.added);
        }
        Ok(counted)
    }

    fn dispatch(&self, pass: usize, field: DispatchField, form: Form) -> Result<Counted<'_>, Gap> {
        self.counts.dispatch(pass, field, form)
    }

    fn fact(&self, fact: &Fact) -> Option<f64> {
        self.counts.fact(fact)
    }

    fn pair_up(&self, one: usize, other: usize) -> bool {
        self.counts.pair_up(one, other)
    }

    fn coverage(&self, pass: usize) -> f64 {
        self.counts.coverage(pass)
    }

    fn scale_of_sums(&self, pass: usize) -> f64 {
        self.counts.scale_of_sums(pass)
    }

    fn weights(&self, pass: usize) -> &[f64] {
        self.counts.weights(pass)
    }

    fn gives_single_numbers(&self, form: Form) -> bool {
        self.counts.gives_single_numbers(form)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_are_those_of_the_tables() {
        for (degrees, expected) in [(1.0, 12.706), (3.0, 3.182), (4.0, 2.776), (10.0, 2.228), (f64::INFINITY, 1.960)] {
            assert!((student_quantile(degrees) - expected).abs() < 2e-3, "{degrees}");
            assert!((Variance { value: 4.0, degrees }.chance_beyond(2.0 * expected) - 0.025).abs() < 2e-4, "{degrees}");
        }
    }

    #[test]
    fn units_of_one_size_give_the_textbook_variance_of_a_total() {
        let (mut seen, mut all) = (RatioEstimator::new(1), Sizes::default());
        [2.0, 4.0, 4.0, 6.0, 9.0].iter().for_each(|count| seen.add(1.0, &[*count]));
        (0..20).for_each(|_| all.add(1.0));
        let variance = seen.variance(&[1.0], all);
        // N² (1 - n/N) s² / n, where s² is 7.
        assert!((variance.value - 420.0).abs() < 1e-9 && variance.degrees == 4.0, "{variance:?}");
        assert_eq!(seen.variance(&[1.0], seen.sizes()).value, 0.0);
    }

    #[test]
    fn counters_that_move_together_cancel_in_a_difference() {
        let mut seen = RatioEstimator::new(2);
        (1..10).map(f64::from).for_each(|count| seen.add(1.0, &[count + 3.0, count]));
        assert!(seen.scatter(&[1.0, -1.0]).value < 1e-9 && seen.scatter(&[1.0, 1.0]).value > 29.0);
    }

    #[test]
    fn the_error_covers_the_truth_however_few_units_are_seen() {
        let mut random = fastrand::Rng::with_seed(1);
        for seen_units in [1, 2, 3, 5, 20] {
            let is_covered = |_: &u32| {
                let (mut seen, mut all, mut truth) = (RatioEstimator::new(1), Sizes::default(), 0.0);
                for unit in 0..8 * seen_units {
                    let size = 0.1 + random.f64();
                    let count = size * [1.0, 2.0, 3.0, 5.0][random.usize(..4)];
                    all.add(size);
                    truth += count;
                    if unit < seen_units {
                        seen.add(size, &[count]);
                    }
                }
                (seen.rate(&[1.0]) * all.sum - truth).abs() <= seen.variance(&[1.0], all).error()
            };
            let covered = (0..1000).filter(is_covered).count();
            assert!(covered >= 900, "{covered} of 1000 with {seen_units} units");
        }
    }
}
