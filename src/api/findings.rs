//! Verdicts and findings as messages.

use rocpmc_analysis::report::{Diagnosis, Figure, Finding, NextPass};
use rocpmc_core::measure::Cause;
use rocpmc_core::metrics::Bound;

use super::v1;

/// More than this many findings would bury the one that matters.
const MOST_FINDINGS: usize = 3;

pub fn with_diagnosis(kernel: v1::KernelReport, diagnosis: Diagnosis) -> v1::KernelReport {
    let Diagnosis { mut figures, verdict, findings, open } = diagnosis;
    // A fact is something that the reader can supply, and what lacks only a duration must not seem to lack counters.
    let is_worth_telling = |cause| matches!(cause, Cause::UnknownFact | Cause::NoDuration);
    figures.retain(|figure| figure.value.value.gap().is_none_or(|gap| is_worth_telling(gap.cause)));
    let mut findings = findings.into_iter().map(Into::into);
    v1::KernelReport {
        verdict: verdict.map(Into::into),
        findings: findings.by_ref().take(MOST_FINDINGS).collect(),
        more_findings: findings.collect(),
        open_rules: open.iter().map(|rule| rule.id.clone()).collect(),
        figures: figures.into_iter().map(Into::into).collect(),
        ..kernel
    }
}

impl From<Finding> for v1::KernelVerdict {
    fn from(Finding { rule, evidence, .. }: Finding) -> Self {
        let bound = match rule.bound {
            None => v1::Bound::Unspecified,
            Some(Bound::Compute) => v1::Bound::Compute,
            Some(Bound::Memory) => v1::Bound::Memory,
            Some(Bound::Lds) => v1::Bound::Lds,
            Some(Bound::Latency) => v1::Bound::Latency,
            Some(Bound::TooLittleWork) => v1::Bound::TooLittleWork,
        };
        Self {
            bound: bound.into(),
            rule: rule.id.clone(),
            reason: rule.title.clone(),
            evidence: evidence.into_iter().map(Into::into).collect(),
        }
    }
}

impl From<Finding> for v1::KernelFinding {
    fn from(Finding { rule, evidence, location, gain, extent, .. }: Finding) -> Self {
        Self {
            id: rule.id.clone(),
            title: rule.title.clone(),
            evidence: evidence.into_iter().map(Into::into).collect(),
            most_gain: gain,
            advice: rule.advice.clone(),
            extent: extent.min(1.0),
            location: location.map(Into::into),
        }
    }
}

impl From<Figure> for v1::Figure {
    fn from(Figure { id, name, unit, value }: Figure) -> Self {
        let v1::FieldValue { value, detail, flags, .. } = value.into();
        Self { id, name, unit, value, detail, flags }
    }
}

impl From<NextPass> for v1::NextPass {
    fn from(NextPass { rules, metrics }: NextPass) -> Self {
        Self { rules, metrics, command: String::new() }
    }
}
