//! Comparisons of recordings as messages.

use rocpmc_analysis::diff::{Change, Details, Gate, Judgement, KernelDiff, MetricChange, Pairing, Portion, Scope};

use super::v1;

/// Without its details. `gates` are those that it was judged by.
pub fn kernel_diff(kernel: KernelDiff, gates: &[Gate]) -> v1::KernelDiff {
    let KernelDiff { base, new, pairing, time, scope, judgements } = kernel;
    let pairing = match pairing {
        Pairing::Given => v1::Pairing::Given,
        Pairing::Name => v1::Pairing::Name,
        Pairing::BareName => v1::Pairing::BareName,
        Pairing::PlaceAndShape => v1::Pairing::PlaceAndShape,
        Pairing::OnlyInBase => v1::Pairing::OnlyInBase,
        Pairing::OnlyInNew => v1::Pairing::OnlyInNew,
    };
    let judgement = |judgement: &Judgement| v1::Judgement {
        gate: gates[judgement.gate].to_string(),
        change: Some(judgement.change.into()),
        passes_threshold: judgement.passes_threshold,
        failed: judgement.fails,
        is_undecided: judgement.is_undecided,
    };
    v1::KernelDiff {
        name: new.as_ref().or(base.as_ref()).map(|kernel| kernel.name.clone()).unwrap_or_default(),
        pairing: pairing.into(),
        base: base.map(Into::into),
        new: new.map(Into::into),
        time: Some(time.into()),
        scope: Some(scope.into()),
        judgements: judgements.iter().map(judgement).collect(),
        ..v1::KernelDiff::default()
    }
}

pub fn with_details(kernel: v1::KernelDiff, Details { base, new, came, went, metrics }: Details) -> v1::KernelDiff {
    v1::KernelDiff {
        base: kernel.base.map(|outline| super::with_diagnosis(outline, base)),
        new: kernel.new.map(|outline| super::with_diagnosis(outline, new)),
        findings_came: came,
        findings_went: went,
        metrics: metrics.into_iter().map(Into::into).collect(),
        ..kernel
    }
}

impl From<Scope> for v1::DiffScope {
    fn from(scope: Scope) -> Self {
        let portion = |Portion { dispatches, seconds }| v1::Portion { dispatches: dispatches as u32, seconds };
        Self {
            only_in_base: scope.only_in_base.map(portion),
            only_in_new: scope.only_in_new.map(portion),
            first_in_base: scope.first_in_base.map(portion),
            first_in_new: scope.first_in_new.map(portion),
            is_reshaped: scope.is_reshaped,
            is_reweighted: scope.is_reweighted,
            is_by_total: scope.is_by_total,
        }
    }
}

impl From<Change> for v1::Change {
    fn from(change: Change) -> Self {
        Self {
            base: change.base,
            new: change.new,
            relative: change.relative().filter(|share| share.is_finite()),
            error: change.error,
            is_within_scatter: change.is_within_scatter(),
        }
    }
}

impl From<MetricChange> for v1::MetricChange {
    fn from(metric: MetricChange) -> Self {
        let (v1::Change { base, new, relative, error, .. }, is_percentage) =
            (metric.change().into(), metric.is_share());
        let [base_flags, new_flags] = [metric.base, metric.new]
            .map(|side| side.map(|value| v1::FieldValue::from(value).flags).unwrap_or_default());
        let MetricChange { id, name, unit, has_moved, .. } = metric;
        Self { id, name, unit, base, new, relative, error, has_moved, is_percentage, base_flags, new_flags }
    }
}
