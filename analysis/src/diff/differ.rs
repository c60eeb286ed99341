//! Pairs the kernels of two sides, compares each pair, and applies the gates.

use indexmap::IndexMap;
use rayon::prelude::*;
use rocpmc_core::catalog::Catalogs;
use rocpmc_core::metrics::{Library, Per};

use super::entry::EntryOfSide;
use super::noise::{self, OverRuns};
use super::pairing::{self, Pair};
use super::runs::{self, ComparedRun, PairInRuns, RunEntry};
use super::timing::Timing;
use super::{Change, Diff, Error, Gate, GivenPair, Judgement, KernelDiff, RegionDiff, Side, change, outcome};
use crate::recording::Recording;
use crate::report::{KernelReport, Query};

/// These metrics take no counter and explain many a change, so they are compared even if a run did not ask for them.
const LAUNCH_METRICS: [&str; 4] = ["workgroups", "vector_registers", "lds_per_workgroup", "scratch_per_item"];
/// A rate changes with the time too, so these are compared as well, to show whether the work itself changed.
const AMOUNTS: [&str; 3] = ["flop_count", "hbm_read_bytes", "hbm_write_bytes"];

/// A request says what to compare, which kernels to pair by hand, and which changes are failures.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The query is for both sides. Its `top` is ignored, since no kernel may be dropped.
    pub query: Query,
    pub pairs: Vec<GivenPair>,
    pub gates: Vec<Gate>,
}

/// Works out the details, one pair of kernels at a time.
pub struct Differ<'a> {
    /// The runs of the base, and those of the new side.
    sides: [Vec<ComparedRun<'a>>; 2],
    pairs: Vec<Pair>,
}

impl<'a> Differ<'a> {
    /// Pairs the kernels and applies the gates. Each side is one or more runs of one program. The comparison that it
    /// returns has everything but the details.
    ///
    /// # Panics
    /// If a side has no run.
    pub fn new(
        base: &'a [Recording],
        new: &'a [Recording],
        request: &Request,
        library: &Library,
        catalogs: &Catalogs,
    ) -> Result<(Self, Diff), Error> {
        let query = request.query_of_sides();
        let [base_path, new_path] = [base, new].map(|side| side[0].path.to_string_lossy().into());
        let open = |side, recordings| runs::open(side, recordings, &query, library, catalogs);
        let (base, new) = rayon::join(|| open(Side::Base, base), || open(Side::New, new));
        let ((base, base_reports), (new, new_reports)) = (base?, new?);
        let warnings = outcome::warnings_of_runs(&base_reports, &new_reports);
        let mut reports = [base_reports, new_reports].map(|mut side| side.swap_remove(0));
        let [base_kernels, new_kernels] = reports.each_mut().map(|side| std::mem::take(&mut side.kernels));
        let outlines = |pair: &Pair| [pair.base.map(|at| &base_kernels[at]), pair.new.map(|at| &new_kernels[at])];
        let heat = |pair: &Pair| outlines(pair).iter().filter_map(|side| (*side)?.seconds).fold(0.0, f64::max);

        let [base_candidates, new_candidates] = [&base, &new].map(|side| pairing::candidates(&side[0].reporter));
        let mut pairs = pairing::pair(&base_candidates, &new_candidates, &request.pairs)?;
        pairs.sort_by(|a, b| heat(b).total_cmp(&heat(a)));
        let sides = [base, new];
        let timings: Vec<Timing> = pairs.par_iter().map(|pair| Timing::of(&PairInRuns::new(&sides, *pair))).collect();
        let noise = if is_repeated(&sides) {
            None
        } else {
            noise::among_kernels(timings.iter().map(|timing| &timing.time.first))
        };

        let all_heat: f64 = pairs.iter().map(heat).sum();
        let compare = |(pair, timing): (&Pair, &Timing)| {
            let share = if all_heat > 0.0 { heat(pair) / all_heat } else { 1.0 / pairs.len() as f64 };
            let judge = |gate: &Gate| match gate.metric() {
                Some(id) => judge_metric(gate, id, &PairInRuns::new(&sides, *pair), share),
                None => timing.judge(gate, noise, share),
            };
            let [base, new] = outlines(pair);
            KernelDiff {
                name: new.or(base).map(|kernel| kernel.name.clone()).unwrap_or_default(),
                base: base.cloned(),
                new: new.cloned(),
                findings_came: Vec::new(),
                findings_went: Vec::new(),
                metrics: Vec::new(),
                pairing: pair.pairing,
                time: timing.time.change(noise),
                scope: timing.scope,
                judgements: request.gates.iter().filter_map(judge).collect(),
            }
        };
        let kernels: Vec<KernelDiff> = pairs.par_iter().zip(&timings).map(compare).collect();

        let recorded_time = Change::exact(runs::recorded_seconds(&sides[0]), runs::recorded_seconds(&sides[1]));
        let total = total_of(&timings, noise);
        let [base, new] = reports;
        let diff = Diff {
            base_path,
            new_path,
            base_runs: sides[0].len(),
            new_runs: sides[1].len(),
            base,
            new,
            gates: request.gates.clone(),
            outcome: None,
            outcome_sentence: String::new(),
            failed: false,
            recorded_time,
            total_judgements: request.gates.iter().filter_map(|gate| judge_total(gate, total, recorded_time)).collect(),
            noise,
            regions: changed_regions(&kernels, &timings, &request.gates, noise, total),
            warnings,
            kernels,
        };
        Ok((Self { sides, pairs }, outcome::conclude(diff)?))
    }

    /// Adds the metrics and the diagnoses of the first runs, which are slow to work out, to the pair at `position` in
    /// [`Diff::kernels`].
    pub fn with_details(&self, position: usize, pair: &KernelDiff) -> KernelDiff {
        let in_runs = PairInRuns::new(&self.sides, self.pairs[position]);
        let mut subjects = in_runs.first().map(|entry| entry.map(counted));
        if let [Some(base), Some(new)] = &mut subjects {
            base.match_with(new);
        }
        let [(base_metrics, base), (new_metrics, new)] = subjects
            .each_ref()
            .map(|subject| subject.as_ref().map(EntryOfSide::metrics_and_diagnosis).unwrap_or_default());
        let [findings_came, findings_went] = match &subjects {
            [Some(before), Some(after)] => [before.cleared_of(&new, &base), after.cleared_of(&base, &new)],
            _ => Default::default(),
        };
        let scatter_of_time = match pair.time.error().zip(pair.time.base) {
            Some((error, base)) if pair.time.is_within_scatter() => error / base,
            _ => 0.0,
        };
        let mut metrics = change::of_metrics(base_metrics, new_metrics, scatter_of_time);
        // The values are those of the first runs, but only all the runs can tell a change from chance.
        if is_repeated(&self.sides) {
            for metric in metrics.iter_mut().filter(|metric| metric.has_moved) {
                metric.has_moved = !change_over_runs(&metric.id, &in_runs).is_within_scatter();
            }
            metrics.sort_by_key(|metric| !metric.has_moved);
        }
        KernelDiff {
            base: pair.base.clone().map(|outline| KernelReport { diagnosis: base, ..outline }),
            new: pair.new.clone().map(|outline| KernelReport { diagnosis: new, ..outline }),
            findings_came,
            findings_went,
            metrics,
            ..pair.clone()
        }
    }

    /// Returns the most values that one pair has.
    pub fn values_in_entry(&self) -> usize {
        self.sides.iter().map(|runs| runs[0].reporter.values_in_entry()).sum()
    }
}

fn is_repeated(sides: &[Vec<ComparedRun>; 2]) -> bool {
    sides.iter().any(|runs| runs.len() > 1)
}

fn total_of<'t>(timings: impl IntoIterator<Item = &'t Timing>, noise: Option<f64>) -> Change {
    OverRuns::total(&Vec::from_iter(timings.into_iter().map(|timing| (&timing.time, timing.dispatches)))).change(noise)
}

/// A library may split or fuse kernels, and then only their sum says what became of the operator.
fn changed_regions(
    kernels: &[KernelDiff],
    timings: &[Timing],
    gates: &[Gate],
    noise: Option<f64>,
    total: Change,
) -> Vec<RegionDiff> {
    let mut members: IndexMap<&str, Vec<(&KernelDiff, &Timing)>> = IndexMap::new();
    for (kernel, timing) in kernels.iter().zip(timings).filter(|(kernel, _)| !kernel.region().is_empty()) {
        members.entry(kernel.region()).or_default().push((kernel, timing));
    }
    members.retain(|_, members| members.iter().any(|(kernel, _)| !kernel.is_paired()));
    let heat = |time: Change| Some(time.base?.max(time.new?));
    let compare = |(region, members): (&str, Vec<(&KernelDiff, &Timing)>)| {
        let time = total_of(members.iter().map(|(_, timing)| *timing), noise);
        let share = heat(time)? / heat(total)?;
        let judgements = gates.iter().filter(|gate| gate.limits_total()).filter_map(|gate| gate.judge(time, share));
        Some(RegionDiff { region: region.into(), time, judgements: judgements.collect() })
    };
    members.into_iter().filter_map(compare).collect()
}

fn counted(entry: RunEntry) -> EntryOfSide {
    EntryOfSide::new(entry.reporter, entry.position)
}

/// Counters that did not count, in any run, give a judgement with no values.
fn judge_metric(gate: &Gate, id: &str, pair: &PairInRuns, share: f64) -> Option<Judgement> {
    if pair.0.iter().flatten().flatten().any(|entry| counted(*entry).is_not_counting(id)) {
        return Some(gate.undecided(Change::default()));
    }
    gate.judge(change_over_runs(id, pair), share)
}

fn change_over_runs(id: &str, pair: &PairInRuns) -> Change {
    pair.measure(|base, new| counted(base).change_in_metric(counted(new), id)).change(None)
}

/// The `total` has the base's number of dispatches for each pair, and no outliers. More dispatches may be more work,
/// and an outlier may be chance, so those keep the gate from passing but cannot fail it.
fn judge_total(gate: &Gate, total: Change, recorded: Change) -> Option<Judgement> {
    if !gate.limits_total() {
        return None;
    }
    let judgement = gate.judge(total, 1.0)?;
    let is_cleared = !judgement.failed && !judgement.is_undecided;
    Some(if is_cleared && gate.is_passed_by(&recorded) == Some(true) { gate.undecided(recorded) } else { judgement })
}

impl Request {
    fn query_of_sides(&self) -> Query {
        // Two runs may have asked for different denominators.
        let per = Some(self.query.per.unwrap_or(Per::Kernel));
        let mut query = Query { top: None, per, ..self.query.clone() };
        if query.selection.is_empty() && query.counters.is_empty() {
            query.extra.extend(LAUNCH_METRICS.into_iter().chain(AMOUNTS).map(Into::into));
        }
        query.extra.extend(self.gates.iter().filter_map(Gate::metric).map(Into::into));
        query
    }
}
