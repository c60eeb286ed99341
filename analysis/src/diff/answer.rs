//! A comparison and its pairs. The types serialise as the messages of `diff.proto`, which describes every field.

use serde::Serialize;
use serde_with::skip_serializing_none;

use super::{Change, Gate, Judgement, MetricChange, Pairing, Scope};
use crate::report::{KernelReport, Report};
use crate::warning::{self, CodedWarning};

/// A comparison has the outline of each recording's report, and their kernels in pairs.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
pub struct Diff {
    pub base_path: String,
    pub new_path: String,
    pub base_runs: usize,
    pub new_runs: usize,
    /// The reports are of each side's first run. Their kernels have been moved to `kernels`.
    pub base: Report,
    pub new: Report,
    pub gates: Vec<Gate>,
    /// There is no outcome without a gate.
    pub outcome: Option<Outcome>,
    pub outcome_sentence: String,
    pub failed: bool,
    /// The seconds of all dispatches as they were recorded, in each side's median run.
    pub recorded_time: Change,
    /// Each gate that limits the total time has a judgement, if any kernel was timed.
    pub total_judgements: Vec<Judgement>,
    /// The standard deviation that the kernels' changes in time show, as a share, if each side has one run.
    pub noise: Option<f64>,
    /// The regions that both sides have, but with kernels that could not be paired, hottest first.
    pub regions: Vec<RegionDiff>,
    #[serde(flatten, serialize_with = "warning::as_both_fields")]
    pub warnings: Vec<CodedWarning>,
    /// Every kernel of both sides, hottest first, without the details that [`super::Differ::with_details`] adds.
    pub kernels: Vec<KernelDiff>,
}

/// A region whose kernels changed, with the time of all that are directly in it.
#[derive(Clone, Debug, Serialize)]
pub struct RegionDiff {
    pub region: String,
    pub time: Change,
    pub judgements: Vec<Judgement>,
}

impl RegionDiff {
    /// Says whether the region failed any gate.
    pub fn has_failed(&self) -> bool {
        self.judgements.iter().any(|judgement| judgement.failed)
    }
}

/// An outcome says how a comparison fared at its gates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
pub enum Outcome {
    #[serde(rename = "OUTCOME_PASSED")]
    Passed,
    #[serde(rename = "OUTCOME_FAILED")]
    Failed,
    #[serde(rename = "OUTCOME_UNDECIDED")]
    Undecided,
}

/// A pair of kernels, or an unpaired one, with its change in time and what the gates say of it.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
pub struct KernelDiff {
    /// The name in the new recording, or else in the base.
    pub name: String,
    pub pairing: Pairing,
    /// Neither side has metrics. One side is absent if the kernel is unpaired.
    pub base: Option<KernelReport<'static>>,
    pub new: Option<KernelReport<'static>>,
    /// The seconds of the slowest rank's average dispatch, with outliers capped.
    pub time: Change,
    /// The ids of the findings that only one side has, although the other had the counters for them too.
    pub findings_came: Vec<String>,
    pub findings_went: Vec<String>,
    /// There is a judgement for each gate that both sides have a value for, or whose counters did not count.
    pub judgements: Vec<Judgement>,
    /// The metrics that moved most come first.
    pub metrics: Vec<MetricChange>,
    /// The scope says which dispatches the time is of.
    pub scope: Scope,
}

impl KernelDiff {
    /// Says whether both recordings have the kernel.
    pub fn is_paired(&self) -> bool {
        self.base.is_some() && self.new.is_some()
    }

    /// Says whether the kernel failed any gate.
    pub fn has_failed(&self) -> bool {
        self.judgements.iter().any(|judgement| judgement.failed)
    }

    /// Says whether the sides have different numbers of dispatches.
    pub fn has_other_count(&self) -> bool {
        self.base.as_ref().zip(self.new.as_ref()).is_some_and(|(base, new)| base.dispatches != new.dispatches)
    }

    /// Returns its region in the base, or else in the new recording.
    pub(super) fn region(&self) -> &str {
        self.base.as_ref().or(self.new.as_ref()).map_or("", |side| &side.region)
    }

    pub(super) fn judgement(&self, gate: &Gate) -> Option<&Judgement> {
        self.judgements.iter().find(|judgement| judgement.gate == *gate)
    }
}
