//! A job's report, and one node's jobs, as tables.

use super::{Document, cluster_job, job_overview, joined, values};
use crate::api::v1::{self, JobMode};
use crate::tenancy::jobs::NO_OWNER;

/// The last sample of a job is often too short for every pass, which is not worth a note.
const NEARLY_ALL: f64 = 0.99;

/// The user's name or uid, or else a pod's namespace.
pub fn owner(job: &v1::JobReport) -> String {
    match job.labels.get("user") {
        Some(name) => name.clone(),
        None if job.owner == NO_OWNER => job.labels.get("namespace").cloned().unwrap_or_default(),
        None => job.owner.to_string(),
    }
}

fn labels(job: &v1::JobReport) -> String {
    joined(job.labels.iter().map(|(name, value)| format!("{name}={value}")), " ")
}

pub fn list(jobs: &[v1::JobReport]) -> Document {
    let mut document = Document::default();
    let row = |job: &v1::JobReport| {
        [
            job.id.clone(),
            owner(job),
            values::moment(job.start_time),
            if job.running { "running".into() } else { values::moment(job.end_time) },
            mode_words(job).into(),
            joined(job.gpus.iter().map(|gpu| gpu.agent), ","),
            labels(job),
        ]
    };
    if jobs.is_empty() {
        document.text("No jobs.");
    } else {
        document.table(&["Job", "Owner", "Started", "Ended", "Mode", "GPUs", "Labels"], jobs.iter().map(row));
    }
    document
}

pub fn mode_words(job: &v1::JobReport) -> &'static str {
    match job.mode() {
        JobMode::Recorded if job.gpus.iter().any(|gpu| gpu.sampled_seconds > 0.0) => "sampled by the monitor",
        JobMode::Sampled => "sampled",
        JobMode::Held => "hold asked for",
        JobMode::Recorded | JobMode::Unspecified => "not sampled",
    }
}

/// The overview, and `with_details` the tables after it: each GPU's for one node's job, or else those over all parts.
pub fn report(report: &v1::ClusterJobReport, with_details: bool) -> Document {
    let mut document = Document::default();
    let only_part = match &report.nodes[..] {
        [v1::NodeAnswer { job: Some(job), .. }] => Some(job),
        _ => None,
    };
    match only_part {
        Some(job) => add_title(&mut document, job),
        None => cluster_job::add_title(&mut document, report),
    }
    job_overview::add(&mut document, report);
    match only_part {
        Some(job) if with_details => add_gpus(&mut document, job),
        None if with_details => cluster_job::add_details(&mut document, report),
        _ => {}
    }
    if report.values.is_empty() {
        document.heading("Nothing was sampled for this job.");
        let mut jobs = report.nodes.iter().flat_map(|node| &node.job);
        if jobs.all(|job| job.mode() == JobMode::Recorded) && report.gap_seconds == 0.0 {
            let advice = "To sample a job, put rocpmc=sample in Slurm's --comment, start it with --sample, or switch \
                jobs.sample or the monitor on.";
            document.paragraph(0, advice);
        }
    }
    document
}

pub fn started(job: &v1::JobReport) -> Document {
    let mut document = Document::default();
    add_title(&mut document, job);
    add_gpus(&mut document, job);
    document
}

fn add_title(document: &mut Document, job: &v1::JobReport) {
    let end = if job.running { "still running".into() } else { format!("ended {}", values::moment(job.end_time)) };
    let of_user = if job.owner == NO_OWNER { String::new() } else { format!(" of user {}", job.owner) };
    document.text(format!(
        "Job {}{of_user}: started {}, {end}; {}.",
        job.id,
        values::moment(job.start_time),
        mode_words(job)
    ));
    if !job.labels.is_empty() {
        document.text(format!("Labels: {}", labels(job)));
    }
    if !job.end_missed.is_empty() {
        document.text(format!("Nobody stopped it, but {}.", job.end_missed));
    }
}

fn add_gpus(document: &mut Document, job: &v1::JobReport) {
    for gpu in &job.gpus {
        document.heading(format!(
            "GPU {}: {}{}, {}, {}",
            gpu.agent,
            gpu.product,
            if gpu.mock { " (mock)" } else { "" },
            gpu.pci_address,
            gpu.uuid
        ));
        if gpu.sampled_seconds + gpu.shared_seconds + gpu.gap_seconds > 0.0 {
            add_account(document, gpu);
        }
    }
}

fn add_account(document: &mut Document, gpu: &v1::JobGpu) {
    document.text(format!("Sampled for {:.1} s, with {:.1} s of gaps.", gpu.sampled_seconds, gpu.gap_seconds));
    if gpu.rest_seconds > 0.0 {
        document.text(format!("The values stand for {:.1} s between the turns of a duty cycle too.", gpu.rest_seconds));
    }
    if gpu.shared_seconds > 0.0 {
        let treatment = if gpu.includes_shared { "these values include its work" } else { "that time is left out" };
        document.text(format!("Another job shared this GPU for {:.1} s; {treatment}.", gpu.shared_seconds));
    }
    let row = |value: &v1::JobValue| {
        let estimate = |number| values::estimate(number, value.error, &value.unit);
        let [total, mean] = [value.total, value.mean].map(|number| number.map(estimate).unwrap_or_default());
        let peak = value.peak.map(|peak| values::quantity(peak, &value.unit)).unwrap_or_default();
        [
            value.name.clone(),
            total,
            mean,
            peak,
            format!("{:.1} s", value.seconds),
            match &value.reason {
                _ if value.mixes_passes => "mixes passes".into(),
                reason if reason.is_empty() || value.total.or(value.mean).is_none() => reason.clone(),
                _ if value.seconds > NEARLY_ALL * (gpu.sampled_seconds + gpu.rest_seconds) => String::new(),
                reason => format!("some time is missing: {reason}"),
            },
        ]
    };
    if !gpu.values.is_empty() {
        document.table(&["Name", "Total", "Overall", "Peak", "Over", ""], gpu.values.iter().map(row));
    }
    if gpu.values.iter().any(|value| value.is_mean_of_samples) {
        document
            .text("An older rocpmc began this report, so its ratios are means over time, and not ratios of totals.");
    }
    if !gpu.gaps.is_empty() {
        document.table(
            &["Gap from", "Until", "Why"],
            gpu.gaps
                .iter()
                .map(|gap| [values::moment(gap.start_time), values::moment(gap.end_time), gap.reason.clone()]),
        );
    }
}
