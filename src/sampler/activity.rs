//! How much work a GPU did in an interval, which the windows of all passes tell together.

use std::time::Duration;

use rocpmc_core::measure::{RatioEstimator, Sizes, Variance};

/// One interval has too few windows to show how much a rate scatters, so this many earlier ones are used too.
pub const REMEMBERED_WINDOWS: f64 = 40.0;
/// A GPU that is busy for less of the time than this may have run nothing but the commands that start and read the
/// counters.
pub const IDLE_SHARE: f64 = 0.002;

/// The work of a GPU in one interval, in seconds at the top clock.
pub struct Activity {
    /// The work and the lengths of the windows whose work is known.
    work: Sizes,
    seconds: Sizes,
    /// The lengths of the other windows, and of the changes between passes.
    unknown_seconds: Sizes,
    work_by_time: RatioEstimator,
}

impl Activity {
    pub fn new() -> Self {
        let none = Sizes::default();
        Self { work: none, seconds: none, unknown_seconds: none, work_by_time: RatioEstimator::new(1) }
    }

    pub fn add(&mut self, length: Duration, work: Option<f64>) {
        let seconds = length.as_secs_f64();
        let Some(work) = work else { return self.unknown_seconds.add(seconds) };
        self.work.add(work);
        self.seconds.add(seconds);
        self.work_by_time.add(seconds, &[work]);
    }

    pub fn begin_interval(&mut self) {
        let mut work_by_time = std::mem::take(&mut self.work_by_time);
        work_by_time.fade_to(REMEMBERED_WINDOWS);
        *self = Self { work_by_time, ..Self::new() };
    }

    /// Work per second.
    pub fn busy_share(&self) -> f64 {
        if self.seconds.sum > 0.0 { self.work.sum / self.seconds.sum } else { 0.0 }
    }

    pub fn all_seconds(&self) -> Sizes {
        self.seconds.plus(self.unknown_seconds)
    }

    /// The GPU is taken to have been as busy in the time of which nothing is known.
    pub fn all_work(&self) -> Sizes {
        self.work.plus(self.unknown_seconds.times(self.busy_share()))
    }

    /// The variance of the sum of [`Self::all_work`].
    pub fn variance(&self) -> Variance {
        self.work_by_time.scatter(&[1.0]).times(self.seconds.leverage(self.all_seconds()))
    }
}
