//! How much longer than it needs a call into the SDK took, which is time that a window may have counted unnoticed.

use std::time::Duration;

/// What a call is allowed until it has been timed once.
const FIRST_ALLOWANCE: Duration = Duration::from_millis(1);

/// The times of one kind of call. Releases differ a hundredfold, so the quickest call so far is taken as normal.
pub struct CallTimes {
    quickest: Option<Duration>,
    /// No call needs longer, even if all take longer.
    most_needed: Duration,
}

impl CallTimes {
    /// Some releases take the device lock in each start, before the counters run.
    pub fn of_starts() -> Self {
        Self { quickest: None, most_needed: Duration::from_millis(20) }
    }

    /// A read is reported to take 0.4 ms.
    pub fn of_reads() -> Self {
        Self { quickest: None, most_needed: Duration::from_millis(2) }
    }

    /// Notes a call, and returns how much longer than normal it took.
    pub fn excess(&mut self, took: Duration) -> Duration {
        let needed = self.quickest.unwrap_or(FIRST_ALLOWANCE).min(self.most_needed);
        self.quickest = Some(self.quickest.map_or(took, |quickest| quickest.min(took)));
        took.saturating_sub(needed)
    }
}
