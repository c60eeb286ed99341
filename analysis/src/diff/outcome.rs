//! What the gates came to, and what a comparison could not look at.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};

use super::{Change, Diff, Error, Gate, Judgement, KernelDiff, Outcome, Portion};
use crate::report::Report;
use crate::text::{count, joined, percent};
use crate::warning::CodedWarning;

/// A gate passes only if its threshold is ruled out for this share of the time.
const NEARLY_ALL: f64 = 0.95;
/// A recording with one of these warnings lacks dispatches, which may be the slow ones.
const MISSING_DISPATCHES: [&str; 3] = ["MISSING_RANKS", "SKIPPED_FILE", "INCOMPLETE"];

/// A warning says what a comparison or a gate could not look at. A variant's name is its stable code.
#[derive(Debug, thiserror::Error, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Warning {
    #[error("launches of sizes that only one side has are left out of the time of {0}")]
    UnmatchedLaunches(Subset),
    #[error("the number of dispatches changed for {0}; the time of one dispatch does not show that")]
    DispatchCountChanged(Subset),
    #[error("{0} was not judged for {1}; one side lacks the kernel, or a value for it")]
    NotJudged(Gate, Subset),
    #[error("{0} cannot be judged for {1}, whose counters did not count; `rocpmc report` says why")]
    GateNotCounting(Gate, Subset),
    #[error("{0} is neither shown nor ruled out for {1}; record more runs")]
    ScatterTooWide(Gate, Subset),
    #[error("one run a side cannot show how runs differ by chance; record both with `rocpmc run --repeat 3`")]
    NoRepeats,
}

/// Some of a comparison's kernels.
#[derive(Debug, thiserror::Error)]
#[error("{}{}", count(*kernels, "kernel"), share.map_or(String::new(), with_share))]
pub struct Subset {
    kernels: usize,
    /// Their share of the time of both recordings, if all was timed.
    share: Option<f64>,
}

impl Subset {
    fn of(diff: &Diff, is_counted: impl Fn(&KernelDiff) -> bool) -> Self {
        let seconds =
            |kernel: &KernelDiff| kernel.base.iter().chain(&kernel.new).map(|side| side.seconds).sum::<Option<f64>>();
        let counted = || diff.kernels.iter().filter(|kernel| is_counted(kernel));
        let (own, all): (Option<f64>, Option<f64>) =
            (counted().map(seconds).sum(), diff.kernels.iter().map(seconds).sum());
        Self { kernels: counted().count(), share: own.zip(all).map(|(own, all)| own / all) }
    }
}

fn with_share(share: f64) -> String {
    // An empty sum is a negative zero.
    format!(", with {} of the time", percent(share.abs()))
}

/// Returns the warnings of all runs, each once.
pub(super) fn warnings_of_runs(base: &[Report], new: &[Report]) -> Vec<CodedWarning> {
    let [base, new] = [base, new].map(|runs| {
        IndexSet::<_>::from_iter(runs.iter().flat_map(|run| &run.warnings).map(|one| (one.code, &one.message)))
    });
    let with_side = |warning @ &(code, message): &(&'static str, &String)| {
        let side = match (base.contains(warning), new.contains(warning)) {
            (true, true) => "both",
            (true, false) => "base",
            (false, _) => "new",
        };
        CodedWarning { code, message: format!("{side}: {message}") }
    };
    base.union(&new).map(with_side).collect()
}

/// Adds the outcome and the warnings to a comparison whose kernels have been judged.
pub(super) fn conclude(mut diff: Diff) -> Result<Diff, Error> {
    let mut clauses = Vec::new();
    for gate in &diff.gates {
        clauses.push(outcome_of(&diff, gate)?);
    }
    let is_among = |outcome: &Outcome| clauses.iter().any(|(own, _)| own == outcome);
    diff.outcome = [Outcome::Failed, Outcome::Undecided, Outcome::Passed].into_iter().find(is_among);
    if let Some(outcome) = diff.outcome {
        let decisive = clauses.iter().filter(|(own, _)| *own == outcome).map(|(_, clause)| clause);
        diff.outcome_sentence = format!("{outcome}: {}.", joined(decisive, "; "));
        diff.failed = outcome == Outcome::Failed;
    }
    diff.warnings.extend(warnings(&diff));
    Ok(diff)
}

/// Returns the outcome of one gate, with a clause that says what it rests on.
fn outcome_of(diff: &Diff, gate: &Gate) -> Result<(Outcome, String), Error> {
    let judgements = || diff.kernels.iter().filter_map(|kernel| kernel.judgement(gate));
    let total = diff.total_judgements.iter().find(|judgement| judgement.gate == *gate);
    // A gate that can never fail would pass for a check that is not made.
    if judgements().next().or(total).is_none() {
        return Err(Error::NothingToJudge(gate.subject().into()));
    }
    let failures = judgements().filter(|judgement| judgement.failed).count();
    if failures > 0 {
        return Ok((Outcome::Failed, format!("{gate} in {}", count(failures, "kernel"))));
    }
    let of_regions = diff.regions.iter().flat_map(|region| &region.judgements);
    if let failures @ 1.. = of_regions.filter(|judgement| judgement.gate == *gate && judgement.failed).count() {
        return Ok((Outcome::Failed, format!("{gate} in {}", count(failures, "region"))));
    }
    if total.is_some_and(|total| total.failed) {
        return Ok((Outcome::Failed, format!("{gate} in the total time")));
    }
    let share = cleared_share(diff, gate);
    let obstacle = if judgements().any(is_not_counting) {
        ", but counters did not count"
    } else if diff.warnings.iter().any(|warning| MISSING_DISPATCHES.contains(&warning.code)) {
        ", but a recording is incomplete"
    } else if share >= NEARLY_ALL && total.is_some_and(|total| total.is_undecided) {
        ", but not for the total time"
    } else {
        ""
    };
    let outcome = if share >= NEARLY_ALL && obstacle.is_empty() { Outcome::Passed } else { Outcome::Undecided };
    Ok((outcome, format!("{gate} is ruled out for {} of the time{obstacle}", percent(share.abs()))))
}

/// Returns the share of the time for which `gate` is ruled out. Without times, each kernel weighs the same.
fn cleared_share(diff: &Diff, gate: &Gate) -> f64 {
    let is_cleared = |kernel: &KernelDiff| kernel.judgement(gate).is_some_and(|judgement| !judgement.is_undecided);
    let by_time = || {
        let seconds = |portion: Option<Portion>| portion.map_or(Some(0.0), |portion| portion.seconds);
        let (mut cleared, mut all) = (0.0, 0.0);
        let mut rests: IndexMap<&str, (f64, f64)> = IndexMap::new();
        for kernel in &diff.kernels {
            let (base_rest, new_rest) = rests.entry(kernel.region()).or_default();
            *base_rest += seconds(kernel.scope.only_in_base)?;
            *new_rest += seconds(kernel.scope.only_in_new)?;
            if kernel.is_paired() {
                let own = kernel.time.base?.max(kernel.time.new?) * kernel.scope.base_dispatches as f64;
                all += own;
                cleared += if is_cleared(kernel) { own } else { 0.0 };
            }
        }
        // A region's kernels and shapes that have no counterpart are judged together, by their total time.
        for (base, new) in rests.into_values() {
            all += base.max(new);
            if gate.metric().is_none() && !gate.is_passed_by(&Change::exact(Some(base), Some(new)))? {
                cleared += base.max(new);
            }
        }
        Some(cleared / all)
    };
    by_time().unwrap_or_else(|| Subset::of(diff, is_cleared).kernels as f64 / diff.kernels.len() as f64)
}

fn is_not_counting(judgement: &Judgement) -> bool {
    judgement.change.difference().is_none()
}

/// Returns what the comparison and the gates could not look at.
fn warnings(diff: &Diff) -> Vec<CodedWarning> {
    let mut warnings = Vec::new();
    let mut warn = |is_counted: &dyn Fn(&KernelDiff) -> bool, warning: &dyn Fn(Subset) -> Warning| {
        let subset = Subset::of(diff, is_counted);
        if subset.kernels > 0 {
            warnings.push(CodedWarning::of(&warning(subset)));
        }
    };
    warn(
        &|one| one.is_paired() && one.scope.only_in_base.or(one.scope.only_in_new).is_some(),
        &Warning::UnmatchedLaunches,
    );
    warn(&|one| one.has_other_count() && !one.scope.is_by_total, &Warning::DispatchCountChanged);
    for gate in &diff.gates {
        let is_open = |judgement: &Judgement| judgement.is_undecided && !is_not_counting(judgement);
        let judged = diff.regions.iter().filter(|region| region.judgements.iter().any(|one| one.gate == *gate));
        let judged_regions: HashSet<&str> = judged.map(|region| region.region.as_str()).collect();
        warn(&|one| one.judgement(gate).is_none() && !judged_regions.contains(one.region()), &|subset| {
            Warning::NotJudged(gate.clone(), subset)
        });
        warn(&|one| one.judgement(gate).is_some_and(is_not_counting), &|subset| {
            Warning::GateNotCounting(gate.clone(), subset)
        });
        warn(&|one| one.judgement(gate).is_some_and(is_open), &|subset| Warning::ScatterTooWide(gate.clone(), subset));
    }
    if diff.gates.iter().any(|gate| gate.metric().is_none()) && (diff.base_runs, diff.new_runs) == (1, 1) {
        warnings.push(CodedWarning::of(&Warning::NoRepeats));
    }
    warnings
}
