//! Which dispatches are read: by their place among those of their kernel, and by ROCTx region.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use regex::Regex;

/// A filter chooses the dispatches to read. The default one takes them all.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Places among each kernel's dispatches, from 1. With none, all are read.
    pub dispatches: Vec<RangeInclusive<u32>>,
    /// Only what was launched inside a ROCTx region whose message has a match.
    pub region: Option<Regex>,
}

impl Filter {
    pub(super) fn is_empty(&self) -> bool {
        self.dispatches.is_empty() && self.region.is_none()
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

/// A ROCTx region or a traced call. Its times are on the clock of the dispatches.
pub(super) struct Call {
    pub correlation: u64,
    pub start: f64,
    pub end: f64,
    /// It is a region that the filter asks for.
    pub is_wanted: bool,
}

/// When one process was inside the wanted regions.
#[derive(Default)]
pub(super) struct Regions {
    /// Sorted, and apart from each other.
    wanted: Vec<RangeInclusive<f64>>,
    start_by_correlation: HashMap<u64, f64>,
}

impl Regions {
    pub(super) fn new(mut calls: Vec<Call>) -> Self {
        calls.sort_by(|a, b| a.start.total_cmp(&b.start));
        let mut regions = Self::default();
        for call in calls {
            regions.start_by_correlation.insert(call.correlation, call.start);
            if !call.is_wanted {
                continue;
            }
            match regions.wanted.last_mut() {
                Some(last) if last.contains(&call.start) => *last = *last.start()..=call.end.max(*last.end()),
                _ => regions.wanted.push(call.start..=call.end),
            }
        }
        regions
    }

    /// A kernel may start after its region has ended. So it goes by the call that launched it, if that was traced.
    pub(super) fn hold(&self, correlation: Option<u64>, start: f64) -> bool {
        let launched = correlation.and_then(|id| self.start_by_correlation.get(&id)).unwrap_or(&start);
        let after = self.wanted.partition_point(|region| region.start() <= launched);
        self.wanted[..after].last().is_some_and(|region| region.contains(launched))
    }
}
