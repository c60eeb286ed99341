//! Notices when a GPU gives nothing but windows that must be dropped, although its worker is well.

use std::time::Duration;

use super::Gap;
use super::window::Slot;

/// A change of clock or a slow call costs fewer windows than this, or less time than that.
const FEWEST_WINDOWS: u32 = 5;
const SHORTEST_RUN: Duration = Duration::from_secs(1);

/// The windows since the last sound one.
#[derive(Default)]
pub struct DroppedWindows {
    count: u32,
    length: Duration,
    /// Why they are dropped, once there are too many.
    pub trouble: Option<Gap>,
}

impl DroppedWindows {
    pub fn note(&mut self, gpu: u32, slot: &Slot) {
        let Err(why) = slot.outcome else {
            if self.trouble.is_some() {
                tracing::info!(gpu, "values are given again");
            }
            *self = Self::default();
            return;
        };
        self.count = self.count.saturating_add(1);
        self.length += slot.end.saturating_sub(slot.start);
        if self.trouble.is_none() && self.count >= FEWEST_WINDOWS && self.length >= SHORTEST_RUN {
            tracing::warn!(gpu, "values are withheld: {}", why.detail);
            self.trouble = Some(why.clone());
        }
    }
}
