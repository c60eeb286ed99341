//! Which dispatches are read: by their place among those of their kernel, and by ROCTx region.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use regex::Regex;

/// A filter says how to read a recording. The default one takes every dispatch, and keeps separate runs apart.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Places among each kernel's dispatches, from 1. With none, all are read.
    pub dispatches: Vec<RangeInclusive<u32>>,
    /// Only what was launched inside a ROCTx region whose message has a match.
    pub region: Option<Regex>,
    /// All the processes are ranks of one run, although their files do not show it.
    pub as_ranks: bool,
    /// The samples of `run --once` stay in their files until they are needed, as they always do in a large recording.
    pub saves_memory: bool,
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
    /// A region without one spans all the threads of its process.
    pub thread: Option<u64>,
    pub start: f64,
    pub end: f64,
    /// The call is a region that the filter asks for.
    pub is_wanted: bool,
}

/// Says when each thread of one process was inside the wanted regions.
#[derive(Default)]
pub(super) struct Regions {
    /// Each thread's are sorted, and apart from each other.
    wanted: HashMap<Option<u64>, Vec<RangeInclusive<f64>>>,
    by_correlation: HashMap<u64, Call>,
}

impl Regions {
    pub(super) fn new(mut calls: Vec<Call>) -> Self {
        calls.sort_by(|a, b| a.start.total_cmp(&b.start));
        let mut regions = Self::default();
        for call in calls {
            if call.is_wanted {
                let wanted = regions.wanted.entry(call.thread).or_default();
                match wanted.last_mut() {
                    Some(last) if last.contains(&call.start) => *last = *last.start()..=call.end.max(*last.end()),
                    _ => wanted.push(call.start..=call.end),
                }
            }
            regions.by_correlation.insert(call.correlation, call);
        }
        regions
    }

    /// A kernel may start after its region has ended. So it goes by the call that launched it, if that was traced.
    pub(super) fn hold(&self, correlation: Option<u64>, thread: Option<u64>, start: f64) -> bool {
        let call = correlation.and_then(|id| self.by_correlation.get(&id));
        let launched = call.map_or(start, |call| call.start);
        let holds = |regions: &Vec<RangeInclusive<f64>>| {
            let after = regions.partition_point(|region| *region.start() <= launched);
            regions[..after].last().is_some_and(|region| region.contains(&launched))
        };
        match thread.or(call.and_then(|call| call.thread)) {
            Some(thread) => [Some(thread), None].iter().filter_map(|owner| self.wanted.get(owner)).any(holds),
            None => self.wanted.values().any(holds),
        }
    }
}
