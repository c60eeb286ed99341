//! Samples, holds, jobs, the sampler's health and the host's as messages.

use std::collections::BTreeSet;
use std::time::Duration;

use rocpmc_core::catalog::Agent;
use rocpmc_core::measure::{self, Cause, Flag};

use super::v1;
use crate::device::Usage;
use crate::device::checkup::{Finding, Verdict};
use crate::device::profilers::Profiler;
use crate::sampler::{GpuHealth, Sample, Value};
use crate::tenancy::holds::Hold;
use crate::tenancy::jobs::{Job, JobGpu, JobTotals, JobValue, Mode, State};

/// The fields that are the same for every subscriber that gets this sample.
pub(super) fn shared_fields(sample: &Sample) -> v1::WatchResponse {
    let Sample { agent, end, length, gap, values, .. } = sample;
    v1::WatchResponse {
        agent: agent.index,
        uuid: agent.uuid.clone(),
        pci_address: agent.pci_address.clone(),
        product: agent.product.clone(),
        arch: agent.arch.clone(),
        mock: agent.mock,
        start_time: Some((*end - *length).into()),
        end_time: Some((*end).into()),
        seconds: length.as_secs_f64(),
        gap: gap.as_ref().map(|gap| gap.detail.to_string()).unwrap_or_default(),
        values: values.iter().map(|found| value(found, *length)).collect(),
        ..Default::default()
    }
}

/// The one word that a sample has for how far a value can be trusted, or for why there is none.
pub fn status_of(value: &measure::Value) -> v1::Status {
    match value.gap().map(|gap| gap.cause) {
        None if value.mixes_passes() => v1::Status::MixesPasses,
        None if value.flags.contains(&Flag::Scaled) => v1::Status::Scaled,
        None => v1::Status::Measured,
        Some(Cause::NotScheduled | Cause::NotCollected) => v1::Status::NotScheduled,
        Some(Cause::Saturated) => v1::Status::Saturated,
        Some(Cause::Held) => v1::Status::Held,
        Some(Cause::Unsupported | Cause::UnknownFact) => v1::Status::Unsupported,
        Some(Cause::Undefined) => v1::Status::Undefined,
        Some(Cause::Failed | Cause::NoDuration | Cause::NotCounting | Cause::RunsDiffer) => v1::Status::Failed,
    }
}

fn value(Value { label, outcome, enabled, running, parts, caveat, .. }: &Value, length: Duration) -> v1::Value {
    let (has_number, why_bound) = (outcome.number.is_ok(), label.bound.map(|(_, reason)| reason));
    let reason = outcome.gap().map(|gap| &gap.detail).or(caveat.as_ref()).map(ToString::to_string);
    v1::Value {
        name: label.name.clone(),
        status: status_of(outcome).into(),
        value: outcome.number(),
        error: outcome.error,
        coverage: running.div_duration_f64(length).min(1.0),
        unit: label.unit.clone(),
        is_count: label.is_count,
        enabled_seconds: enabled.as_secs_f64(),
        running_seconds: running.as_secs_f64(),
        reason: reason.or(why_bound.map(String::from)).unwrap_or_default(),
        at_least: outcome.flags.contains(&Flag::LowerBound) || (has_number && label.is(Flag::LowerBound)),
        at_most: has_number && label.is(Flag::UpperBound),
        parts: parts
            .iter()
            .map(|part| v1::Part {
                position: part.position.iter().cloned().collect(),
                value: part.number,
                error: part.error,
            })
            .collect(),
    }
}

fn devices_on(cards: &BTreeSet<String>, agents: &[Agent]) -> Vec<u32> {
    agents.iter().filter(|agent| cards.contains(agent.card())).map(|agent| agent.index).collect()
}

pub fn profiler(Profiler { pid, uid, name, cards }: Profiler, agents: &[Agent]) -> v1::ProfilerInfo {
    v1::ProfilerInfo { devices: devices_on(&cards, agents), uid, pid, name }
}

pub fn hold(hold: &Hold, agents: &[Agent]) -> v1::HoldInfo {
    v1::HoldInfo {
        devices: devices_on(&hold.cards, agents),
        uid: hold.uid,
        pid: hold.process.pid,
        since: Some(hold.since.into()),
    }
}

/// `None` if the job holds nothing.
pub fn job_hold(job: &Job, with_id: bool, agents: &[Agent]) -> Option<v1::JobHoldInfo> {
    let hold = job.hold.as_ref()?;
    Some(v1::JobHoldInfo {
        devices: devices_on(&hold.cards, agents),
        owner: job.owner,
        job_id: if with_id { job.id.clone() } else { String::new() },
        since: Some(hold.since.into()),
    })
}

/// Time in which a GPU was shared shows another job's work, and is counted only `with_shared`.
pub fn job_report(job: &Job, with_shared: bool) -> v1::JobReport {
    let mode = match job.mode {
        Mode::Recorded => v1::JobMode::Recorded,
        Mode::Sampled => v1::JobMode::Sampled,
        Mode::Held => v1::JobMode::Held,
    };
    v1::JobReport {
        id: job.id.clone(),
        owner: job.owner,
        labels: job.labels.clone(),
        mode: mode.into(),
        running: job.state == State::Running,
        start_time: Some(job.start.into()),
        end_time: Some(job.seen.into()),
        end_missed: if let State::EndMissed(how) = &job.state { how.clone() } else { String::new() },
        gpus: job.gpus.iter().map(|gpu| job_gpu(gpu, with_shared)).collect(),
    }
}

/// For a list of jobs.
pub fn job_without_values(job: &Job, with_shared: bool) -> v1::JobReport {
    let mut report = job_report(job, with_shared);
    for gpu in &mut report.gpus {
        gpu.values.clear();
        gpu.facts.clear();
    }
    report
}

fn job_gpu(gpu: &JobGpu, with_shared: bool) -> v1::JobGpu {
    let account = if with_shared { &gpu.whole } else { gpu.alone() };
    let gaps = gpu.gaps.iter().map(|gap| v1::Gap {
        start_time: Some(gap.start.into()),
        end_time: Some(gap.end.into()),
        reason: gap.reason.clone(),
    });
    let facts = gpu.hardware.iter().flat_map(|hardware| &hardware.facts);
    let shared_seconds = gpu.whole.seconds - gpu.alone().seconds;
    v1::JobGpu {
        agent: gpu.index,
        uuid: gpu.uuid.clone(),
        pci_address: gpu.pci_address.clone(),
        product: gpu.product.clone(),
        mock: gpu.mock,
        sampled_seconds: account.seconds,
        shared_seconds,
        includes_shared: with_shared && shared_seconds > 0.0,
        gap_seconds: gpu.gap_seconds,
        gaps: gaps.collect(),
        values: account.entries.iter().map(|entry| job_value(account, entry)).collect(),
        rest_seconds: account.rest_seconds,
        arch: gpu.hardware.as_ref().map(|hardware| hardware.arch.clone()).unwrap_or_default(),
        facts: facts.map(|(fact, value)| (fact.to_string(), *value)).collect(),
    }
}

fn job_value(account: &JobTotals, entry: &JobValue) -> v1::JobValue {
    let estimate = account.estimate(entry);
    let (total, mean) = if entry.is_count { (estimate.number, None) } else { (None, estimate.number) };
    v1::JobValue {
        name: entry.name.clone(),
        unit: entry.unit.clone(),
        total,
        mean,
        seconds: estimate.seconds,
        mixes_passes: entry.mixes_passes,
        reason: entry.reason.clone(),
        peak: entry.peak(),
        error: estimate.error,
        rest_error: estimate.rest_error,
        is_rate: entry.is_rate,
        is_mean_of_samples: entry.is_mean_of_samples(),
    }
}

impl From<Usage> for v1::ProcessUsage {
    fn from(usage: Usage) -> Self {
        Self { pid: usage.pid, cpu_seconds: usage.cpu.as_secs_f64(), resident_bytes: usage.resident_bytes as f64 }
    }
}

impl From<GpuHealth> for v1::GpuStatus {
    fn from(gpu: GpuHealth) -> Self {
        Self {
            agent: gpu.agent.index,
            subscribers: gpu.subscribers as u32,
            passes: gpu.passes as u32,
            window_seconds: gpu.window.as_secs_f64(),
            gap: gpu.gap.map(|gap| gap.detail.to_string()).unwrap_or_default(),
            doubts: gpu.problems.iter().map(ToString::to_string).collect(),
        }
    }
}

impl From<Finding> for v1::Finding {
    fn from(Finding { check, verdict, detail, fix }: Finding) -> Self {
        let verdict = match verdict {
            Verdict::Ok => v1::Verdict::Ok,
            Verdict::Warning => v1::Verdict::Warning,
            Verdict::Failure => v1::Verdict::Failure,
        };
        Self { check: check.into(), verdict: verdict.into(), detail, fix }
    }
}
