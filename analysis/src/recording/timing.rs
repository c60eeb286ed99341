//! What `run --once` knows of all the dispatches of a kernel, whether or not it counted them.

use std::collections::BTreeMap;

use rocpmc_tool::format::{Total, Totals};

use super::run::{Launch, Run};

/// It is empty for a recording whose runs have every dispatch.
#[derive(Clone, Debug, Default)]
pub(crate) struct Timing {
    /// Exact numbers and times, which cover all the dispatches or none. Each comes with the launches that were seen of it.
    pub(super) totals: Vec<(Vec<Launch>, Totals)>,
    /// Dispatches that stand for all, with no counters. It is there only if some were outside captures.
    pub(super) sample: Option<Box<Run>>,
}

impl Timing {
    /// Adds up the dispatches in captures, and those outside.
    pub(crate) fn totals(&self) -> Option<Totals> {
        let add = |one: Total, other: Total| Total {
            dispatches: one.dispatches.saturating_add(other.dispatches),
            nanoseconds: one.nanoseconds.saturating_add(other.nanoseconds),
        };
        let all = self.totals.iter().map(|(_, totals)| *totals);
        all.reduce(|one, other| Totals {
            captured: add(one.captured, other.captured),
            outside: add(one.outside, other.outside),
        })
    }

    /// The parts have no totals if a tally has launches in several of them.
    pub(super) fn split_by<K: Ord>(&self, key_of: impl Fn(&Launch) -> K) -> BTreeMap<K, Self> {
        let mut parts: BTreeMap<K, Self> = BTreeMap::new();
        let only_key = |launches: &[Launch]| {
            let mut keys = launches.iter().map(&key_of);
            keys.next().filter(|first| keys.all(|key| key == *first))
        };
        let keys: Option<Vec<K>> = self.totals.iter().map(|(launches, _)| only_key(launches)).collect();
        for (key, totals) in keys.into_iter().flatten().zip(&self.totals) {
            parts.entry(key).or_default().totals.push(totals.clone());
        }
        if let Some(sample) = &self.sample {
            for (key, rows) in sample.rows_by(&key_of) {
                parts.entry(key).or_default().sample = Some(sample.only(&rows).into());
            }
        }
        parts
    }
}
