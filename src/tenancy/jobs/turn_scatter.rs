//! How far a value may be off because the turns of a duty cycle stand for its rests.
//!
//! The samples of one turn are alike, so each whole turn is one unit of a random sample of the job's time.

use rocpmc_core::measure::RatioEstimator;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TurnScatter {
    turns: RatioEstimator,
    /// The value at the end of the last turn.
    before: WeightedSum,
}

/// A value so far, as a sum over its weight. A count is such a sum over its seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WeightedSum {
    pub sum: f64,
    pub weight: f64,
}

impl TurnScatter {
    pub fn new() -> Self {
        Self { turns: RatioEstimator::new(1), before: WeightedSum::default() }
    }

    pub fn end_turn(&mut self, so_far: WeightedSum) {
        self.turns.add(so_far.weight - self.before.weight, &[so_far.sum - self.before.sum]);
        self.before = so_far;
    }

    /// Half the width of a 95% interval around the sum per weight, if the turns were this share of the time.
    pub fn error(&self, counted_share: f64) -> Option<f64> {
        let turns = self.turns.sizes().effective_count();
        (turns > 0.0).then(|| self.turns.scatter(&[1.0]).times((1.0 - counted_share) / turns).error())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_error_covers_the_truth_of_a_job_with_phases() {
        let mut random = fastrand::Rng::with_seed(1);
        for periods in [2, 5, 20, 100] {
            let is_covered = |_: &u32| {
                let (mut scatter, mut so_far, mut truth, mut rate) =
                    (TurnScatter::new(), WeightedSum::default(), 0.0, 1.0);
                for _ in 0..periods {
                    let turn = random.usize(..12);
                    for place in 0..12 {
                        if random.f64() < 0.3 {
                            rate = [0.1, 1.0, 2.0, 3.0][random.usize(..4)];
                        }
                        truth += rate / (12.0 * f64::from(periods));
                        if place == turn {
                            so_far = WeightedSum { sum: so_far.sum + rate, weight: so_far.weight + 1.0 };
                            scatter.end_turn(so_far);
                        }
                    }
                }
                (so_far.sum / so_far.weight - truth).abs() <= scatter.error(1.0 / 12.0).unwrap()
            };
            let covered = (0..1000).filter(is_covered).count();
            assert!(covered >= 900, "{covered} of 1000 with {periods} turns");
        }
    }
}
