//! Finds what changed from one recording to another, kernel by kernel.

mod change;
mod gate;
mod launches;
mod matching;
mod pairing;
mod scatter;

use std::borrow::Cow;

pub use change::{Change, MetricChange};
pub use gate::{Gate, MalformedGate};
use indexmap::IndexSet;
pub use launches::Portion;
pub use matching::Scope;
use matching::{Match, Matching};
pub use pairing::{GivenPair, Pairing};
use rayon::prelude::*;
use scatter::Batches;

use crate::recording::{Kernel, Recording};
use crate::report::{Diagnosis, KernelReport, Query, Report, Reporter};
use rocpmc_core::catalog::Catalogs;
use rocpmc_core::metrics::{Library, Per};

/// They take no counter and explain many a change, so they are compared even if a run did not ask for them.
const LAUNCH_METRICS: [&str; 4] = ["workgroups", "vector_registers", "lds_per_workgroup", "scratch_per_item"];

/// Says why two recordings cannot be compared as was asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{1}")]
    Report(Side, crate::report::Error),
    #[error("{matches} kernels of the {side} recording match `{pattern:.80}`")]
    GivenPair { side: Side, pattern: String, matches: usize },
    #[error("no pair of kernels has a value of {0:.80} on both sides")]
    NothingToJudge(String),
}

/// Names one of the two recordings: the base, or the new one that is held against it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Base,
    New,
}

impl std::fmt::Display for Side {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(if *self == Self::Base { "base" } else { "new" })
    }
}

/// A request says what to compare, which kernels to pair by hand, and which changes are failures.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// For both sides. Its `top` is ignored, since no kernel may be dropped.
    pub query: Query,
    pub pairs: Vec<GivenPair>,
    pub gates: Vec<Gate>,
}

/// A comparison has the outline of each recording's report, and their kernels in pairs.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// Their kernels have been moved to `kernels`.
    pub base: Report,
    pub new: Report,
    /// Every kernel of both sides, hottest first.
    pub kernels: Vec<KernelDiff>,
}

/// Holds a pair of kernels, or one that is unpaired, with its change in time and what the gates say of it.
#[derive(Clone, Debug)]
pub struct KernelDiff {
    /// Neither has metrics or a diagnosis. One is absent if the other is unpaired.
    pub base: Option<KernelReport>,
    pub new: Option<KernelReport>,
    pub pairing: Pairing,
    /// This is the time of the average dispatch, in seconds.
    pub time: Change,
    /// Which dispatches the time and the metrics are of.
    pub scope: Scope,
    /// One for each gate that both sides have a value for.
    pub judgements: Vec<Judgement>,
}

/// Holds the part of a pair's comparison that is slow to work out: its metrics and findings.
#[derive(Clone, Debug)]
pub struct Details {
    /// Empty on a side that lacks the kernel.
    pub base: Diagnosis,
    pub new: Diagnosis,
    /// The ids of the findings that only one side has, although the other had the counters for them too.
    pub came: Vec<String>,
    pub went: Vec<String>,
    /// Those that moved most come first.
    pub metrics: Vec<MetricChange>,
}

/// A judgement is what one gate says of one pair of kernels.
#[derive(Clone, Debug)]
pub struct Judgement {
    /// A position in [`Request::gates`].
    pub gate: usize,
    pub change: Change,
    pub passes_threshold: bool,
    /// It does, and the scatter does not explain that.
    pub fails: bool,
    /// It does not fail, but the scatter is too wide to rule the threshold out.
    pub is_undecided: bool,
}

/// Works out the details, one pair of kernels at a time.
pub struct Differ<'a> {
    base: Reporter<'a>,
    new: Reporter<'a>,
    pairs: Vec<pairing::Pair>,
}

/// One entry of one side.
struct Subject<'a> {
    reporter: &'a Reporter<'a>,
    position: usize,
    /// One for each rank.
    kernels: Vec<Cow<'a, Kernel>>,
    /// They have only the dispatches that are compared, or other weights than were recorded.
    is_restated: bool,
}

impl<'a> Differ<'a> {
    /// Pairs the kernels and applies the gates. The comparison that it returns has everything but the details.
    pub fn new(
        base: &'a Recording,
        new: &'a Recording,
        request: &Request,
        library: &Library,
        catalogs: &Catalogs,
    ) -> Result<(Self, Comparison), Error> {
        let query = request.query_of_sides();
        let open = |side, recording| {
            Reporter::new(recording, &query, library, catalogs).map_err(|error| Error::Report(side, error))
        };
        let (base, new) = rayon::join(|| open(Side::Base, base), || open(Side::New, new));
        let ((base, mut base_report), (new, mut new_report)) = (base?, new?);
        let [base_kernels, new_kernels] =
            [&mut base_report, &mut new_report].map(|side| std::mem::take(&mut side.kernels));

        let mut pairs = pairing::pair(&pairing::candidates(&base), &pairing::candidates(&new), &request.pairs)?;
        let heat = |pair: &pairing::Pair| {
            let base = pair.base.and_then(|position| base_kernels[position].seconds);
            base.unwrap_or(0.0).max(pair.new.and_then(|position| new_kernels[position].seconds).unwrap_or(0.0))
        };
        pairs.sort_by(|a, b| heat(b).total_cmp(&heat(a)));
        let differ = Self { base, new, pairs };
        let compare = |position| differ.compare(position, &base_kernels, &new_kernels, &request.gates);
        let kernels: Vec<KernelDiff> = (0..differ.pairs.len()).into_par_iter().map(compare).collect();

        // A gate that can never fail would pass for a check that is not made.
        let judged: IndexSet<usize> =
            kernels.iter().flat_map(|kernel| &kernel.judgements).map(|one| one.gate).collect();
        if let Some(idle) = (0..request.gates.len()).find(|gate| !judged.contains(gate)) {
            return Err(Error::NothingToJudge(request.gates[idle].subject().into()));
        }
        Ok((differ, Comparison { base: base_report, new: new_report, kernels }))
    }

    /// Works out the details of the pair at `position` in [`Comparison::kernels`].
    pub fn details(&self, position: usize) -> Details {
        let mut subjects = self.subjects(position);
        if let [Some(base), Some(new)] = &mut subjects {
            let matching = Matching::of(&base.kernels, &new.kernels);
            base.restate(&matching, Side::Base);
            new.restate(&matching, Side::New);
        }
        let [(base_metrics, base), (new_metrics, new)] =
            subjects.each_ref().map(|subject| subject.as_ref().map(Subject::metrics_and_diagnosis).unwrap_or_default());
        let [came, went] = match &subjects {
            [Some(before), Some(after)] => [before.cleared_of(&new, &base), after.cleared_of(&base, &new)],
            _ => Default::default(),
        };
        Details { base, new, came, went, metrics: change::of_metrics(base_metrics, new_metrics) }
    }

    /// Returns the most values that one pair has.
    pub fn values_in_entry(&self) -> usize {
        self.base.values_in_entry() + self.new.values_in_entry()
    }

    fn subjects(&self, position: usize) -> [Option<Subject<'_>>; 2] {
        let pair = &self.pairs[position];
        [(&self.base, pair.base), (&self.new, pair.new)]
            .map(|(reporter, position)| position.map(|position| Subject::new(reporter, position)))
    }

    fn compare(&self, position: usize, bases: &[KernelReport], news: &[KernelReport], gates: &[Gate]) -> KernelDiff {
        let pair = self.pairs[position];
        let mut diff = KernelDiff {
            base: pair.base.map(|position| bases[position].clone()),
            new: pair.new.map(|position| news[position].clone()),
            pairing: pair.pairing,
            time: Change::default(),
            scope: Scope::default(),
            judgements: Vec::new(),
        };
        let (mut base, mut new) = match self.subjects(position) {
            [Some(base), Some(new)] => (base, new),
            unpaired => {
                [diff.time.base, diff.time.new] = unpaired.map(|subject| subject?.mean_seconds());
                return diff;
            }
        };
        let matching = Matching::of(&base.kernels, &new.kernels);
        diff.time = scatter::change_in_time(&matching.matches);
        diff.scope = matching.scope;
        if gates.iter().any(|gate| gate.metric().is_some()) {
            base.restate(&matching, Side::Base);
            new.restate(&matching, Side::New);
        }
        for (position, gate) in gates.iter().enumerate() {
            let judgement = match gate.metric() {
                Some(id) => judge(position, gate, change_in_metric(id, &base, &new, &matching)),
                None => judge_time(position, gate, diff.time, &matching),
            };
            diff.judgements.extend(judgement);
        }
        diff
    }
}

/// `None` if a side has no value.
fn judge(position: usize, gate: &Gate, change: Change) -> Option<Judgement> {
    let passes_threshold = gate.is_passed_by(&change)?;
    let fails = passes_threshold && !gate.excuses(&change);
    let is_undecided = !fails && gate.may_be_passed_by(&change);
    Some(Judgement { gate: position, change, passes_threshold, fails, is_undecided })
}

/// A reshaped launch may simply do less work, so what it gains cannot make up for what the others lose.
fn judge_time(position: usize, gate: &Gate, time: Change, matching: &Matching) -> Option<Judgement> {
    let of_all = judge(position, gate, time)?;
    if of_all.fails || !matching.scope.is_reshaped || gate.demands_a_change(&time) {
        return Some(of_all);
    }
    let of_like = judge(position, gate, scatter::change_in_time_through_like_launches(&matching.matches))?;
    Some(if of_like.fails || of_like.is_undecided { of_like } else { of_all })
}

fn change_in_metric(id: &str, base: &Subject, new: &Subject, matching: &Matching) -> Change {
    let [before, after] = [base, new].map(|side| Some(side.metric_over(id, &side.kernels)?.value));
    let change = Change::between(before.as_ref(), after.as_ref());
    if change.difference().is_none() {
        return change;
    }
    let [before, after] =
        [base, new].map(|side| Batches::of(&side.kernels, &|kernels| side.metric_over(id, kernels)?.number()));
    let scatter = before.error_of_change(&after, matching.matches.iter().all(Match::is_in_step));
    // Both come from how the dispatches differ, so adding them would count that twice.
    Change { error: change.error.into_iter().chain(scatter).reduce(f64::max), ..change }
}

impl Request {
    fn query_of_sides(&self) -> Query {
        // Two runs may have asked for different denominators.
        let per = Some(self.query.per.unwrap_or(Per::Kernel));
        let mut query = Query { top: None, per, ..self.query.clone() };
        if query.selection.is_empty() && query.counters.is_empty() {
            query.extra.extend(LAUNCH_METRICS.map(Into::into));
        }
        query.extra.extend(self.gates.iter().filter_map(Gate::metric).map(Into::into));
        query
    }
}

impl<'a> Subject<'a> {
    fn new(reporter: &'a Reporter<'a>, position: usize) -> Self {
        Self { reporter, position, kernels: reporter.entries[position].kernels(), is_restated: false }
    }

    fn restate(&mut self, matching: &Matching, side: Side) {
        if let Some(kernels) = matching.restate(side, &self.kernels) {
            self.kernels = kernels;
            self.is_restated = true;
        }
    }

    fn mean_seconds(&self) -> Option<f64> {
        let seconds = scatter::mean_time(&launches::by_shape(&self.kernels)).value;
        if seconds.is_finite() { Some(seconds) } else { None }
    }

    /// The diagnosis is that of all its dispatches, as in a report.
    fn metrics_and_diagnosis(&self) -> (Vec<change::Sided>, Diagnosis) {
        let Self { reporter, position, kernels, is_restated } = self;
        let Some(dispatches) = dispatches_of_rank(kernels) else { return (Vec::new(), reporter.diagnosis(*position)) };
        let (metrics, diagnosis) = if *is_restated {
            (reporter.metrics_over(*position, kernels), reporter.diagnosis(*position))
        } else {
            reporter.metrics_and_diagnosis(*position)
        };
        (metrics.into_iter().map(|metric| change::Sided::new(metric, dispatches)).collect(), diagnosis)
    }

    /// The ids of the findings of the `other` side that this one, whose diagnosis is `own`, was checked for and lacks.
    fn cleared_of(&self, other: &Diagnosis, own: &Diagnosis) -> Vec<String> {
        let mut cleared = Vec::new();
        for id in other.findings.iter().map(|finding| &finding.rule.id) {
            let mut found_or_open = own.findings.iter().map(|finding| &finding.rule).chain(&own.open);
            if self.reporter.has_rule(self.position, id) && !found_or_open.any(|rule| rule.id == *id) {
                cleared.push(id.clone());
            }
        }
        cleared
    }

    fn metric_over(&self, id: &str, kernels: &[Cow<Kernel>]) -> Option<change::Sided> {
        let dispatches = dispatches_of_rank(kernels)?;
        Some(change::Sided::new(self.reporter.metric_over(self.position, id, kernels)?, dispatches))
    }
}

/// Those of the average rank that has any, since a value over ranks is that of one.
fn dispatches_of_rank(kernels: &[Cow<Kernel>]) -> Option<f64> {
    let ranks = kernels.iter().filter(|kernel| !kernel.runs.is_empty()).count();
    let dispatches: usize = kernels.iter().map(|kernel| kernel.dispatches()).sum();
    if ranks > 0 { Some(dispatches as f64 / ranks as f64) } else { None }
}
