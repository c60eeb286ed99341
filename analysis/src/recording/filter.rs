//! Which dispatches are read: by their place among those of their kernel, and by ROCTx region.

use std::ops::RangeInclusive;

use regex::Regex;

/// A filter says how to read a recording. The default one takes every dispatch, and keeps separate runs apart.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Places among each kernel's dispatches, from 1. With none, all are read.
    pub dispatches: Vec<RangeInclusive<u32>>,
    /// Only what was launched inside a ROCTx region whose message has a match.
    pub region: Option<Regex>,
    /// A kernel's dispatches are kept apart by the ranges in which they were launched.
    pub by_region: bool,
    /// All the processes are ranks of one run, although their files do not show it.
    pub as_ranks: bool,
    /// The samples of `run --once` stay in their files until they are needed, as they always do in a large recording.
    pub saves_memory: bool,
}

impl Filter {
    pub(super) fn is_empty(&self) -> bool {
        self.dispatches.is_empty() && self.region.is_none()
    }

    pub(super) fn needs_ranges(&self) -> bool {
        self.region.is_some() || self.by_region
    }

    pub(super) fn wants_number(&self, number: u32) -> bool {
        self.dispatches.is_empty() || self.dispatches.iter().any(|range| range.contains(&number))
    }

    /// How many of a kernel's dispatches it wants, if there are so many in all.
    pub(super) fn count_among(&self, dispatches: u64) -> u64 {
        if self.dispatches.is_empty() {
            return dispatches;
        }
        let mut ranges = self.dispatches.clone();
        ranges.sort_by_key(|range| *range.start());
        let (mut count, mut counted_to) = (0, 0);
        for range in ranges {
            let last = if *range.end() == u32::MAX { dispatches } else { dispatches.min((*range.end()).into()) };
            count += last.saturating_sub(counted_to.max(u64::from(*range.start()).saturating_sub(1)));
            counted_to = counted_to.max(last);
        }
        count
    }
}
