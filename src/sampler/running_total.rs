//! The total of a value over many samples, for a reader to whom it must never fall.
//!
//! A rate is summed over time. A ratio of work is summed over the work, in seconds at the top clock.

use super::Contribution;

/// Work that a pass missed is estimated from the last work that the pass saw, or else from the next.
#[derive(Clone, Default)]
pub struct RunningTotal {
    total: f64,
    /// The samples since the last that saw work, and the total before them.
    stretch: Option<Contribution>,
    before_stretch: f64,
}

impl RunningTotal {
    /// Returns the total so far.
    pub fn add(&mut self, sample: &Contribution) -> f64 {
        if let Some(stretch) = &mut self.stretch
            && stretch.is_of_same_value(sample)
            && !(stretch.totals.has_seen_work() && sample.totals.has_seen_work())
        {
            stretch.totals.add(&sample.totals);
            stretch.weight_in_ratio += sample.weight_in_ratio;
        } else {
            self.stretch = Some(sample.clone());
            self.before_stretch = self.total;
        }
        if let Some(stretch) = &self.stretch
            && let Some(number) = stretch.evaluate(&stretch.totals).number()
        {
            let amount = if stretch.is_count() { number } else { number * stretch.weight_in_ratio };
            self.total = self.total.max(self.before_stretch + amount);
        }
        self.total
    }
}
