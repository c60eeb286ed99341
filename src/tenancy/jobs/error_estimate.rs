//! How far a job's value may be off, from the errors of its samples and the work that they missed.

use std::time::Duration;

use rocpmc_core::measure::{RatioEstimator, Sizes};
use serde::{Deserialize, Serialize};

use crate::sampler::{Contribution, Value, Work};

/// The job's value is taken to be the sum of the samples' if it is a count, and else their weighted mean.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ErrorEstimate {
    pub weights: f64,
    /// The sum of the squares of the weighted errors, which are taken to be independent.
    squares: f64,
    /// The weighted values of the samples that saw work, by that work.
    seen: RatioEstimator,
    /// The work of the samples that missed it.
    missed: Sizes,
}

impl ErrorEstimate {
    pub fn new() -> Self {
        Self { weights: 0.0, squares: 0.0, seen: RatioEstimator::new(1), missed: Sizes::default() }
    }

    pub fn add(&mut self, value: &Value, contribution: &Contribution, length: Duration) {
        let weight = if value.label.is_count {
            1.0
        } else if contribution.is_rate() {
            length.as_secs_f64()
        } else {
            contribution.weight_in_ratio
        };
        match (contribution.work(), value.outcome.number()) {
            (Work::Missed(work), _) => self.missed.add(work),
            (Work::Seen(work), Some(number)) => self.seen.add(work, &[number * weight]),
            (Work::Idle, Some(_)) => {}
            // The sample divides by zero, and so does not affect the job's value.
            (_, None) => return,
        }
        self.weights += weight;
        self.squares += (value.outcome.error.unwrap_or(0.0) * weight).powi(2);
    }

    /// Half the width of a 95% interval around the job's `value`. `None` if that is exact.
    pub fn of_value(&self, value: f64, is_count: bool) -> Option<f64> {
        let mut of_sum = self.squares.sqrt();
        if self.missed.sum > 0.0 {
            let seen = self.seen.sizes();
            // The value's parts saw work in different samples, which leaves no scatter to go by.
            if seen.sum == 0.0 {
                return Some(value.abs());
            }
            let all = seen.plus(self.missed);
            of_sum = (of_sum * all.sum / seen.sum).hypot(self.seen.variance(&[1.0], all).error());
        } else if of_sum == 0.0 {
            return None;
        }
        Some(if is_count { of_sum } else { of_sum / self.weights })
    }
}
