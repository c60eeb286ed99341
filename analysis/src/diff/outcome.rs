//! What the gates came to, and what a comparison could not look at.

use super::{Diff, Gate, KernelDiff, Portion};
use crate::text::{count, joined, percent};
use crate::warning::CodedWarning;

/// With less of the time cleared than this, it would mislead to speak of passing at all.
const SHARE_TO_PASS_IN_PART: f64 = 0.5;
/// First dispatches that differ by more than this factor are not the same warm-up.
const UNLIKE_FIRST_FACTOR: f64 = 1.2;

/// A standing says how a comparison fared at its gates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Passed,
    PassedInPart,
    Undecided,
    Failed,
}

/// An outcome is a standing, with a sentence that says what it rests on.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub standing: Standing,
    pub sentence: String,
}

/// A warning says what a comparison or a gate could not look at. A variant's name is its stable code.
#[derive(Debug, thiserror::Error, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Warning {
    #[error("launches of sizes that only one side has are left out of {0}")]
    UnmatchedLaunches(Subset),
    #[error("a first dispatch whose time changed is left out of {0}")]
    FirstDispatchChanged(Subset),
    #[error("the number of dispatches changed for {0}; the time of one dispatch does not show that")]
    DispatchCountChanged(Subset),
    #[error("{0} was not judged for {1}; one side lacks the kernel, or a value for it")]
    NotJudged(Gate, Subset),
    #[error("the scatter is too wide to tell {0} for {1}; record more dispatches")]
    ScatterTooWide(Gate, Subset),
}

/// Some of a comparison's kernels.
#[derive(Debug, thiserror::Error)]
#[error("{}{}", count(*kernels, "kernel"), self.with_share())]
pub struct Subset {
    kernels: usize,
    /// Of the time of both recordings. `None` unless all was timed.
    share: Option<f64>,
}

impl Subset {
    /// Of the kernels that `is_counted` accepts, with the time that `seconds` gives for each.
    fn of(diff: &Diff, is_counted: impl Fn(&KernelDiff) -> bool, seconds: fn(&KernelDiff) -> Option<f64>) -> Self {
        let counted = || diff.kernels.iter().filter(|kernel| is_counted(kernel));
        let own: Option<f64> = counted().map(seconds).sum();
        let all: Option<f64> = diff.kernels.iter().map(all_seconds).sum();
        // An empty sum is a negative zero, and rounding may leave less.
        Self { kernels: counted().count(), share: own.zip(all).map(|(own, all)| (own / all).abs()) }
    }

    fn with_share(&self) -> String {
        self.share.map_or(String::new(), |share| format!(", with {} of the time", percent(share)))
    }
}

/// Of both sides together.
fn all_seconds(kernel: &KernelDiff) -> Option<f64> {
    kernel.base.iter().chain(&kernel.new).map(|side| side.seconds).sum()
}

fn unmatched_seconds(kernel: &KernelDiff) -> Option<f64> {
    let scope = kernel.scope;
    scope.only_in_base.iter().chain(&scope.only_in_new).map(|portion| portion.seconds).sum()
}

fn first_seconds(kernel: &KernelDiff) -> Option<f64> {
    let scope = kernel.scope;
    scope.first_in_base.iter().chain(&scope.first_in_new).map(|first| first.seconds).sum()
}

fn compared_seconds(kernel: &KernelDiff) -> Option<f64> {
    Some(all_seconds(kernel)? - unmatched_seconds(kernel)? - first_seconds(kernel)?)
}

/// Whether leaving out the first dispatches hid a change in them.
fn has_unlike_first_dispatches(kernel: &KernelDiff) -> bool {
    let scope = kernel.scope;
    let mean = |first: Option<Portion>| Some(first?.seconds? / first?.dispatches as f64);
    let (Some(base), Some(new)) = (mean(scope.first_in_base), mean(scope.first_in_new)) else { return false };
    base.max(new) > UNLIKE_FIRST_FACTOR * base.min(new)
}

fn has_unmatched_launches(kernel: &KernelDiff) -> bool {
    kernel.scope.only_in_base.is_some() || kernel.scope.only_in_new.is_some()
}

impl Diff {
    /// Returns what the gates came to, or `None` if there are no gates.
    pub fn outcome(&self) -> Option<Outcome> {
        if self.gates.is_empty() {
            return None;
        }
        if self.failed {
            return Some(Outcome { standing: Standing::Failed, sentence: failures(self) });
        }
        let hides_a_change = |kernel| has_unmatched_launches(kernel) || has_unlike_first_dispatches(kernel);
        let (mut is_whole, mut is_most) = (!self.kernels.iter().any(hides_a_change), true);
        let mut clauses = Vec::new();
        for gate in &self.gates {
            let is_cleared = |kernel: &KernelDiff| kernel.judgement(gate).is_some_and(|one| !one.is_undecided);
            let cleared = Subset::of(self, is_cleared, compared_seconds);
            is_whole &= cleared.kernels == self.kernels.len();
            is_most &=
                cleared.share.unwrap_or(cleared.kernels as f64 / self.kernels.len() as f64) >= SHARE_TO_PASS_IN_PART;
            let all = count(self.kernels.len(), "kernel");
            clauses.push(format!("{gate} is ruled out for {} of {all}{}", cleared.kernels, cleared.with_share()));
        }
        let (standing, words) = if is_whole && is_most {
            (Standing::Passed, "Passed")
        } else if is_most {
            (Standing::PassedInPart, "Passed in part")
        } else {
            (Standing::Undecided, "Undecided")
        };
        Some(Outcome { standing, sentence: format!("{words}: {}.", joined(clauses, "; ")) })
    }
}

/// Such as `Failed: time>+5% in 2 kernels.`
fn failures(diff: &Diff) -> String {
    let mut clauses = Vec::new();
    for gate in &diff.gates {
        match diff.kernels.iter().filter(|kernel| kernel.judgement(gate).is_some_and(|one| one.failed)).count() {
            0 => {}
            kernels => clauses.push(format!("{gate} in {}", count(kernels, "kernel"))),
        }
    }
    format!("Failed: {}.", clauses.join("; "))
}

/// Returns the warnings of both recordings, each once, and then what the comparison and the gates could not look at.
pub(super) fn warnings(diff: &Diff) -> Vec<CodedWarning> {
    let (base, new) = (&diff.base.warnings, &diff.new.warnings);
    let of_base = base.iter().map(|warning| (if new.contains(warning) { "both" } else { "base" }, warning));
    let of_new = new.iter().filter(|warning| !base.contains(warning)).map(|warning| ("new", warning));
    let mut warnings = Vec::new();
    for (side, CodedWarning { code, message }) in of_base.chain(of_new) {
        warnings.push(CodedWarning { code, message: format!("{side}: {message}") });
    }

    let mut warn = |subset: Subset, warning: &dyn Fn(Subset) -> Warning| {
        if subset.kernels > 0 {
            warnings.push(CodedWarning::of(&warning(subset)));
        }
    };
    warn(Subset::of(diff, has_unmatched_launches, unmatched_seconds), &Warning::UnmatchedLaunches);
    warn(Subset::of(diff, has_unlike_first_dispatches, first_seconds), &Warning::FirstDispatchChanged);
    let hides_count = |kernel: &KernelDiff| kernel.has_other_count() && !kernel.scope.is_by_total;
    warn(Subset::of(diff, hides_count, all_seconds), &Warning::DispatchCountChanged);
    for gate in &diff.gates {
        let unjudged = Subset::of(diff, |kernel| kernel.judgement(gate).is_none(), all_seconds);
        warn(unjudged, &|subset| Warning::NotJudged(gate.clone(), subset));
        let is_undecided = |kernel: &KernelDiff| kernel.judgement(gate).is_some_and(|one| one.is_undecided);
        warn(Subset::of(diff, is_undecided, compared_seconds), &|subset| Warning::ScatterTooWide(gate.clone(), subset));
    }
    warnings
}
