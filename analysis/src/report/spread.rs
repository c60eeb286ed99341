//! The median of some numbers, with the least and the most.

use rocpmc_core::measure::quantile;
use serde::Serialize;

/// A spread sums up some numbers, such as one value as each rank has it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spread {
    pub least: f64,
    pub median: f64,
    pub most: f64,
}

impl Spread {
    /// Sums up `numbers`, which may be in any order. It returns `None` if there are none.
    pub(crate) fn of(numbers: Vec<f64>) -> Option<Self> {
        let [least, median, most] = [0.0, 0.5, 1.0].map(|share| quantile(numbers.iter().copied(), share));
        Some(Self { least: least?, median: median?, most: most? })
    }
}
