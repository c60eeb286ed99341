//! How many dispatches each sample of a kernel stands for.
//!
//! What a capture counted stands for the other dispatches of the same shape, and for no other shape.

use std::collections::BTreeMap;

use rocpmc_tool::format::{Sample, Tally, Totals};

use crate::recording::Filter;

/// One tally, with its samples in the order of their launch.
pub(super) struct Sampled<'a> {
    tally: &'a Tally,
    pub counted: Vec<Weighted<'a>>,
    /// Those outside captures.
    pub timed: Vec<Weighted<'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct Weighted<'a> {
    pub sample: &'a Sample,
    pub weight: f64,
}

/// The samples of all kernels of one name on one GPU.
pub(super) struct Weights<'a> {
    pub counted: Vec<Weighted<'a>>,
    /// Samples that stand for all the dispatches. There are none unless some dispatches were outside captures.
    pub all: Vec<Weighted<'a>>,
}

pub(super) fn number_of(sample: &Sample) -> u32 {
    sample.number.try_into().unwrap_or(u32::MAX)
}

impl<'a> Sampled<'a> {
    pub(super) fn new(tally: &'a Tally) -> Self {
        Self { tally, counted: Vec::new(), timed: Vec::new() }
    }

    pub(super) fn add(&mut self, sample: &'a Sample) {
        let kind = if sample.pass.is_some() { &mut self.counted } else { &mut self.timed };
        kind.push(Weighted { sample, weight: sample.stands_for as f64 });
    }

    /// A kill may have come between a sample and the tally's new totals.
    pub(super) fn totals(&self) -> Totals {
        let mut totals = self.tally.totals;
        totals.captured.dispatches = totals.captured.dispatches.max(self.counted.len() as u64);
        totals.outside.dispatches = totals.outside.dispatches.max(self.timed.len() as u64);
        totals
    }

    /// Whether its totals have the time of all its dispatches.
    pub(super) fn is_timed(&self) -> bool {
        let Totals { captured, outside } = self.tally.totals;
        self.totals() == self.tally.totals
            && [captured, outside].iter().all(|total| total.dispatches == 0 || total.nanoseconds > 0)
    }
}

/// Weighs the samples of the dispatches that `filter` wants. `tallies` are those that its region leaves.
pub(super) fn weigh<'a>(tallies: &[Sampled<'a>], filter: &Filter) -> Weights<'a> {
    let dispatches = tallies.iter().fold(0_u64, |sum, tally| sum.saturating_add(tally.totals().dispatches()));
    let has_outside = tallies.iter().any(|tally| !tally.timed.is_empty());
    let mut all = Vec::new();
    // By shape: its counted samples, and how many dispatches it has.
    let mut shapes: BTreeMap<usize, (Vec<Weighted>, f64)> = BTreeMap::new();
    for (position, tally) in tallies.iter().enumerate() {
        let (mut counted, mut timed, totals) = (tally.counted.clone(), tally.timed.clone(), tally.totals());
        // The last turn of a tally is cut short.
        share_out(totals.captured.dispatches, &mut counted);
        share_out(totals.outside.dispatches, &mut timed);
        timed.extend(&counted);
        scale(totals.dispatches() as f64, &mut timed);
        all.extend(timed);
        scale(totals.dispatches() as f64, &mut counted);
        let shape = shapes.entry(tally.tally.shape.unwrap_or(position)).or_default();
        shape.0.extend(counted);
        shape.1 += totals.dispatches() as f64;
    }

    // A range of dispatches cuts through turns, and the counts of some shapes may never have come.
    all.retain(|weighted| filter.wants_number(number_of(weighted.sample)));
    all.sort_by_key(|weighted| weighted.sample.number);
    if filter.dispatches.is_empty() || !filter.needs_ranges() {
        share_out(filter.count_among(dispatches), &mut all);
    }
    if !has_outside {
        return Weights { counted: all, all: Vec::new() };
    }
    let mut counted = Vec::new();
    for (mut of_shape, dispatches) in shapes.into_values() {
        scale(dispatches, &mut of_shape);
        counted.extend(of_shape.into_iter().filter(|weighted| filter.wants_number(number_of(weighted.sample))));
    }
    // It is not known how many of a range of dispatches have each shape.
    if !filter.dispatches.is_empty() {
        counted.iter_mut().for_each(|weighted| weighted.weight = 1.0);
    }
    Weights { counted, all }
}

fn scale(dispatches: f64, samples: &mut [Weighted]) {
    let factor = dispatches / samples.iter().map(|weighted| weighted.weight).sum::<f64>();
    samples.iter_mut().for_each(|weighted| weighted.weight *= factor);
}

/// Makes the weights add up to `dispatches`. Each keeps the one that is itself, and the dispatches that were not sampled
/// go to those that already stand for others. So a slow first dispatch is never taken for several.
fn share_out(dispatches: u64, samples: &mut [Weighted]) {
    let unsampled = dispatches.saturating_sub(samples.len() as u64) as f64;
    let others: f64 = samples.iter().map(|weighted| weighted.weight - 1.0).sum();
    if others > 0.0 {
        for weighted in samples {
            weighted.weight = 1.0 + (weighted.weight - 1.0) * unsampled / others;
        }
        return;
    }
    // The unsampled ones came last, and are most like the later half.
    let first_of_later = samples.len() / 2;
    let each = unsampled / (samples.len() - first_of_later) as f64;
    samples[first_of_later..].iter_mut().for_each(|weighted| weighted.weight += each);
}
