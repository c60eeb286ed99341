//! Notices when a GPU gives nothing but windows that must be dropped, although its worker is well.

use std::time::Duration;

use super::Gap;
use super::window::ClosedWindow;

/// A passing fault costs fewer windows, or less time, than these limits.
const FEWEST_WINDOWS: u32 = 5;
const SHORTEST_RUN: Duration = Duration::from_secs(1);

/// The windows since the last valid one.
#[derive(Default)]
pub struct DroppedWindows {
    count: u32,
    length: Duration,
    /// Why they are dropped, once there are too many.
    pub failure: Option<Gap>,
}

impl DroppedWindows {
    pub fn note(&mut self, gpu: u32, closed: &ClosedWindow) {
        let Err(why) = closed.outcome else {
            if self.failure.is_some() {
                tracing::info!(gpu, "values are given again");
            }
            *self = Self::default();
            return;
        };
        self.count = self.count.saturating_add(1);
        self.length += closed.end.saturating_sub(closed.start);
        if self.failure.is_none() && self.count >= FEWEST_WINDOWS && self.length >= SHORTEST_RUN {
            tracing::warn!(gpu, "values are withheld: {}", why.detail);
            self.failure = Some(why.clone());
        }
    }
}
