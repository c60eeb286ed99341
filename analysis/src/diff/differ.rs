//! Pairs the kernels of two recordings, compares each pair, and applies the gates.

use std::borrow::Cow;

use rayon::prelude::*;
use rocpmc_core::catalog::Catalogs;
use rocpmc_core::metrics::{Library, Per};

use super::matching::{Match, Matching};
use super::scatter::{self, Batches};
use super::{
    Change, Diff, Error, Gate, GivenPair, Judgement, KernelDiff, Scope, Side, change, launches, outcome, pairing,
};
use crate::recording::{Kernel, Recording};
use crate::report::{Diagnosis, KernelReport, Query, Reporter, Status, names};

/// These metrics take no counter and explain many a change, so they are compared even if a run did not ask for them.
const LAUNCH_METRICS: [&str; 4] = ["workgroups", "vector_registers", "lds_per_workgroup", "scratch_per_item"];

/// A request says what to compare, which kernels to pair by hand, and which changes are failures.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// For both sides. Its `top` is ignored, since no kernel may be dropped.
    pub query: Query,
    pub pairs: Vec<GivenPair>,
    pub gates: Vec<Gate>,
}

/// Works out the details, one pair of kernels at a time.
pub struct Differ<'a> {
    base: Reporter<'a>,
    new: Reporter<'a>,
    pairs: Vec<pairing::Pair>,
}

/// One entry of one side.
struct EntryOfSide<'a> {
    reporter: &'a Reporter<'a>,
    position: usize,
    /// One for each rank.
    kernels: Vec<Cow<'a, Kernel>>,
    /// The kernels have only the dispatches that are compared, or other weights than were recorded.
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
    ) -> Result<(Self, Diff), Error> {
        let query = request.query_of_sides();
        let [base_path, new_path] = [base, new].map(|side| side.path.to_string_lossy().into());
        let open = |side, recording: &'a Recording| {
            if let runs @ [_, _, ..] = recording.run_names() {
                return Err(Error::SeparateRuns { side, runs: runs.into() });
            }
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
        let kernels: Vec<KernelDiff> =
            (0..differ.pairs.len()).into_par_iter().map(compare).collect::<Result<_, _>>()?;

        // A gate that can never fail would pass for a check that is not made.
        if let Some(idle) = request.gates.iter().find(|gate| kernels.iter().all(|one| one.judgement(gate).is_none())) {
            return Err(Error::NothingToJudge(idle.subject().into()));
        }
        let mut diff = Diff {
            base_path,
            new_path,
            base: base_report,
            new: new_report,
            gates: request.gates.clone(),
            failed: kernels.iter().any(KernelDiff::has_failed),
            warnings: Vec::new(),
            kernels,
        };
        diff.warnings = outcome::warnings(&diff);
        Ok((differ, diff))
    }

    /// Adds the metrics and the diagnoses, which are slow to work out, to the pair at `position` in [`Diff::kernels`].
    pub fn with_details(&self, position: usize, pair: &KernelDiff) -> KernelDiff {
        let mut subjects = self.subjects(position);
        if let [Some(base), Some(new)] = &mut subjects {
            let matching = Matching::of(&base.kernels, &new.kernels);
            base.restate(&matching, Side::Base);
            new.restate(&matching, Side::New);
        }
        let [(base_metrics, base), (new_metrics, new)] = subjects
            .each_ref()
            .map(|subject| subject.as_ref().map(EntryOfSide::metrics_and_diagnosis).unwrap_or_default());
        let [findings_came, findings_went] = match &subjects {
            [Some(before), Some(after)] => [before.cleared_of(&new, &base), after.cleared_of(&base, &new)],
            _ => Default::default(),
        };
        KernelDiff {
            base: pair.base.clone().map(|outline| KernelReport { diagnosis: base, ..outline }),
            new: pair.new.clone().map(|outline| KernelReport { diagnosis: new, ..outline }),
            findings_came,
            findings_went,
            metrics: change::of_metrics(base_metrics, new_metrics),
            ..pair.clone()
        }
    }

    /// Returns the most values that one pair has.
    pub fn values_in_entry(&self) -> usize {
        self.base.values_in_entry() + self.new.values_in_entry()
    }

    fn subjects(&self, position: usize) -> [Option<EntryOfSide<'_>>; 2] {
        let pair = &self.pairs[position];
        [(&self.base, pair.base), (&self.new, pair.new)]
            .map(|(reporter, position)| position.map(|position| EntryOfSide::new(reporter, position)))
    }

    fn compare(
        &self,
        position: usize,
        bases: &[KernelReport<'static>],
        news: &[KernelReport<'static>],
        gates: &[Gate],
    ) -> Result<KernelDiff, Error> {
        let pair = self.pairs[position];
        let (base, new) = (pair.base.map(|position| &bases[position]), pair.new.map(|position| &news[position]));
        let mut diff = KernelDiff {
            name: new.or(base).map(|kernel| kernel.name.clone()).unwrap_or_default(),
            base: base.cloned(),
            new: new.cloned(),
            findings_came: Vec::new(),
            findings_went: Vec::new(),
            metrics: Vec::new(),
            pairing: pair.pairing,
            time: Change::default(),
            scope: Scope::default(),
            judgements: Vec::new(),
        };
        let (mut base, mut new) = match self.subjects(position) {
            [Some(base), Some(new)] => (base, new),
            unpaired => {
                [diff.time.base, diff.time.new] = unpaired.map(|subject| subject?.mean_seconds());
                return Ok(diff);
            }
        };
        let matching = Matching::of(&base.kernels, &new.kernels);
        diff.time = scatter::change_in_time(&matching.matches);
        diff.scope = matching.scope;
        if gates.iter().any(|gate| gate.metric().is_some()) {
            base.restate(&matching, Side::Base);
            new.restate(&matching, Side::New);
        }
        for gate in gates {
            let judgement = match gate.metric() {
                Some(id) => judge(gate, change_in_metric(id, &base, &new, &matching)?),
                None => judge_time(gate, diff.time, &matching),
            };
            diff.judgements.extend(judgement);
        }
        Ok(diff)
    }
}

/// `None` if a side has no value.
fn judge(gate: &Gate, change: Change) -> Option<Judgement> {
    let passes_threshold = gate.is_passed_by(&change)?;
    let failed = passes_threshold && !gate.excuses(&change);
    let is_undecided = !failed && gate.may_be_passed_by(&change);
    Some(Judgement { gate: gate.clone(), change, passes_threshold, failed, is_undecided })
}

/// A reshaped launch may simply do less work, so what it gains cannot make up for what the others lose.
fn judge_time(gate: &Gate, time: Change, matching: &Matching) -> Option<Judgement> {
    let of_all = judge(gate, time)?;
    if of_all.failed || !matching.scope.is_reshaped || gate.demands_a_change(&time) {
        return Some(of_all);
    }
    let of_like = judge(gate, scatter::change_in_time_through_like_launches(&matching.matches))?;
    Some(if of_like.failed || of_like.is_undecided { of_like } else { of_all })
}

/// Counters that did not count are an error, since the gate would otherwise pass on the other kernels alone.
fn change_in_metric(id: &str, base: &EntryOfSide, new: &EntryOfSide, matching: &Matching) -> Result<Change, Error> {
    let [before, after] = [base, new].map(|side| Some(side.metric_over(id, &side.kernels)?.value));
    for (side, value) in [(Side::Base, &before), (Side::New, &after)] {
        if value.as_ref().is_some_and(|value| value.status() == Status::NotCounting) {
            let kernel = names::bare(&new.reporter.entries[new.position].members[0].id.name);
            return Err(Error::NotCounting { side, metric: id.into(), kernel });
        }
    }
    let change = Change::between(before.as_ref(), after.as_ref());
    if change.difference().is_none() {
        return Ok(change);
    }
    let [before, after] =
        [base, new].map(|side| Batches::of(&side.kernels, &|kernels| side.metric_over(id, kernels)?.number()));
    let scatter = before.error_of_change(&after, matching.matches.iter().all(Match::is_in_step));
    // Both come from how the dispatches differ, so adding them would count that twice.
    Ok(Change { error: change.error.into_iter().chain(scatter).reduce(f64::max), ..change })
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

impl<'a> EntryOfSide<'a> {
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
    fn metrics_and_diagnosis(&self) -> (Vec<change::MetricOfSide<'a>>, Diagnosis) {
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
    fn cleared_of(&self, other: &Diagnosis, own: &Diagnosis) -> Vec<String> {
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
