//! How soon something that failed may be tried again, and how often a card's worker may start.

use std::time::Duration;

use super::Gap;

/// Each start queues work on the card and is reported to pause its queues, so there is a budget of starts.
const BURST: u32 = 6;
const SPACING: Duration = Duration::from_secs(5);

/// A wait that doubles with each failure in a row.
#[derive(Clone, Debug, Default)]
pub struct Backoff {
    pub failures: u32,
    until: Duration,
    pub cause: Option<Gap>,
}

impl Backoff {
    /// Returns when the wait ends.
    pub fn fail(&mut self, cause: Gap, now: Duration, first: Duration, longest: Duration) -> Duration {
        self.until = now + (first * (1 << self.failures.min(16))).min(longest);
        self.failures += 1;
        self.cause = Some(cause);
        self.until
    }

    /// Why to wait, if it is too soon.
    pub fn waiting(&self, now: Duration) -> Option<&Gap> {
        self.cause.as_ref().filter(|_| now < self.until)
    }
}

/// A few starts at once, and then one in each `SPACING`.
#[derive(Default)]
pub struct RestartBudget {
    /// When the whole budget is available again.
    settled: Duration,
}

impl RestartBudget {
    pub fn allows(&self, starts: u32, now: Duration) -> bool {
        self.settled <= now + SPACING * (BURST - starts)
    }

    pub fn spend(&mut self, now: Duration) {
        self.settled = self.settled.max(now) + SPACING;
    }
}
