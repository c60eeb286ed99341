//! The metrics and findings of a kernel in one run, as far as they can be held against another's.

use std::borrow::Cow;

use super::matching::{Match, Matching};
use super::scatter::Batches;
use super::{Change, Side, change, launches};
use crate::recording::Kernel;
use crate::report::{Diagnosis, Reporter, Status};

/// One entry of one run.
pub(super) struct EntryOfSide<'a> {
    reporter: &'a Reporter<'a>,
    position: usize,
    /// There is a kernel for each rank.
    kernels: Vec<Cow<'a, Kernel>>,
    /// The kernels have only the dispatches that are compared, or other weights than were recorded.
    is_restated: bool,
}

impl<'a> EntryOfSide<'a> {
    pub(super) fn new(reporter: &'a Reporter<'a>, position: usize) -> Self {
        Self { reporter, position, kernels: reporter.entries[position].kernels(), is_restated: false }
    }

    /// Leaves this entry of the base and the `new` one with the dispatches that can be compared.
    pub(super) fn match_with(&mut self, new: &mut Self) -> Matching {
        let matching = Matching::of(&launches::by_shape(&self.kernels), &launches::by_shape(&new.kernels));
        for (side, entry) in [(Side::Base, self), (Side::New, new)] {
            if let Some(kernels) = matching.restate(side, &entry.kernels) {
                entry.kernels = kernels;
                entry.is_restated = true;
            }
        }
        matching
    }

    /// Says whether the metric `id` was withheld because its counters did not count.
    pub(super) fn is_not_counting(&self, id: &str) -> bool {
        self.metric_over(id, &self.kernels).is_some_and(|metric| metric.value.status() == Status::NotCounting)
    }

    /// Returns the change in the metric `id` from this entry to the `new` one.
    pub(super) fn change_in_metric(mut self, mut new: Self, id: &str) -> Change {
        let matching = self.match_with(&mut new);
        let [before, after] = [&self, &new].map(|side| Some(side.metric_over(id, &side.kernels)?.value));
        let change = Change::between(before.as_ref(), after.as_ref());
        if change.difference().is_none() {
            return change;
        }
        let [before, after] =
            [&self, &new].map(|side| Batches::of(&side.kernels, &|kernels| side.metric_over(id, kernels)?.number()));
        let scatter = before.variance_of_change(&after, matching.matches.iter().all(Match::is_in_step));
        // Both come from how the dispatches differ, so adding them would count that twice.
        let widest = change.variance.into_iter().chain(scatter).max_by(|a, b| a.error().total_cmp(&b.error()));
        Change { variance: widest, ..change }
    }

    /// The diagnosis is that of all its dispatches, as in a report.
    pub(super) fn metrics_and_diagnosis(&self) -> (Vec<change::MetricOfSide<'a>>, Diagnosis) {
        let Self { reporter, position, kernels, is_restated } = self;
        let Some(dispatches) = dispatches_of_rank(kernels) else { return (Vec::new(), reporter.diagnosis(*position)) };
        let (metrics, diagnosis) = if *is_restated {
            (reporter.metrics_over(*position, kernels), reporter.diagnosis(*position))
        } else {
            reporter.metrics_and_diagnosis(*position)
        };
        (metrics.into_iter().map(|metric| change::MetricOfSide::new(metric, dispatches)).collect(), diagnosis)
    }

    /// The ids of the findings of the `other` side that this one, whose diagnosis is `own`, was checked for and lacks.
    pub(super) fn cleared_of(&self, other: &Diagnosis, own: &Diagnosis) -> Vec<String> {
        let is_cleared = |id: &String| {
            self.reporter.has_rule(self.position, id) && !own.has_finding(id) && !own.open_rules.contains(id)
        };
        other.all_findings().map(|finding| finding.id.clone()).filter(is_cleared).collect()
    }

    fn metric_over(&self, id: &str, kernels: &[Cow<Kernel>]) -> Option<change::MetricOfSide<'a>> {
        let dispatches = dispatches_of_rank(kernels)?;
        Some(change::MetricOfSide::new(self.reporter.metric_over(self.position, id, kernels)?, dispatches))
    }
}

/// Counts the dispatches of the average rank that has any, since a value over ranks is that of one.
fn dispatches_of_rank(kernels: &[Cow<Kernel>]) -> Option<f64> {
    let ranks = kernels.iter().filter(|kernel| !kernel.runs.is_empty()).count();
    let dispatches: usize = kernels.iter().map(|kernel| kernel.dispatches()).sum();
    if ranks > 0 { Some(dispatches as f64 / ranks as f64) } else { None }
}
