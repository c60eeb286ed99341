//! The report of a job on several nodes, as tables and as CSV.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use super::job_overview::lag;
use super::values::{estimate, moment, quantity};
use super::{Document, count, joined};
use crate::api::v1;

const HEADINGS: [&str; 17] = [
    "job",
    "scope",
    "node",
    "gpu",
    "product",
    "name",
    "value",
    "unit",
    "error",
    "peak",
    "median",
    "seconds",
    "sampled_share",
    "gap_seconds",
    "gpus",
    "mock",
    "note",
];
/// The columns for each GPU, where more values than these were sampled, the first two among them. CSV has all.
const MAIN_VALUES: [&str; 8] = [
    "gpu_busy",
    "gpu_clock",
    "flop_rate",
    "flop_peak_share",
    "hbm_rate",
    "hbm_peak_share",
    "mfma_utilisation",
    "occupancy",
];
const SHARED: &str = "includes another job's work";
const MEAN_OF_SAMPLES: &str = "a mean over time, as an older rocpmc kept it";

pub fn add_title(document: &mut Document, report: &v1::ClusterJobReport) {
    let nodes: HashSet<&String> = report.nodes.iter().map(|node| &node.name).collect();
    let missing: Vec<_> = report.nodes.iter().filter(|node| node.job.is_none()).collect();
    let end = if report.running { "still running".into() } else { format!("ended {}", moment(report.end_time)) };
    document.text(format!(
        "Job {}: {}{} on {}; started {}, {end}.",
        report.id,
        count(report.gpus.len(), "GPU"),
        if report.mock { " (mock)" } else { "" },
        count(nodes.len().saturating_sub(missing.len()), "node"),
        moment(report.start_time),
    ));
    if !missing.is_empty() {
        document.heading(format!("Missing from all below: {} of {}", missing.len(), count(nodes.len(), "node")));
        document.table(&["Node", "Why"], missing.iter().map(|node| [node.name.clone(), node.problem.clone()]));
    }
}

pub fn add_details(document: &mut Document, report: &v1::ClusterJobReport) {
    add_gaps(document, report);
    if report.values.is_empty() {
        return;
    }
    document.heading("Over the job");
    let header = ["Name", "Total", "All GPUs", "Median", "Least", "Most", "Peak", "Sampled", ""];
    document.table(&header, report.values.iter().map(|summary| summary_row(summary, report.gpus.len())));
    let mut by_product: IndexMap<&str, Vec<&v1::ComparedGpu>> = IndexMap::new();
    for gpu in &report.gpus {
        by_product.entry(&gpu.product).or_default().push(gpu);
    }
    for (product, gpus) in by_product {
        document.heading(format!("Each {product}"));
        add_gpus(document, &gpus);
    }
}

/// A row for each reason, since there may be thousands of GPUs.
fn add_gaps(document: &mut Document, report: &v1::ClusterJobReport) {
    let mut by_reason: IndexMap<&str, Vec<&v1::ComparedGpu>> = IndexMap::new();
    for gpu in report.gpus.iter().filter(|gpu| gpu.gap_seconds > 0.0) {
        by_reason.entry(&gpu.gap_reason).or_default().push(gpu);
    }
    if by_reason.is_empty() {
        return;
    }
    let mut rows = Vec::new();
    for (reason, gpus) in by_reason {
        let seconds: f64 = gpus.iter().map(|gpu| gpu.gap_seconds).sum();
        rows.push([gpus.len().to_string(), format!("{seconds:.1} s"), reason.into()]);
    }
    document.heading("Gaps, which no total includes");
    document.table(&["GPUs", "In all", "Mostly because"], rows);
}

fn shown(number: Option<f64>, unit: &str) -> String {
    number.map(|number| quantity(number, unit)).unwrap_or_default()
}

fn shown_with_error(number: Option<f64>, error: Option<f64>, unit: &str) -> String {
    number.map(|number| estimate(number, error, unit)).unwrap_or_default()
}

fn percentage(share: f64) -> String {
    quantity(100.0 * share, "%")
}

fn summary_note(summary: &v1::JobSummary, all_gpus: usize) -> String {
    let mut notes = Vec::new();
    if summary.gpus == 0 {
        notes.push(summary.reason.clone());
    } else if (summary.gpus as usize) < all_gpus {
        notes.push(format!("from {} of {all_gpus} GPUs", summary.gpus));
    }
    if summary.mixes_passes {
        notes.push("mixes passes".into());
    }
    if summary.is_mean_of_samples {
        notes.push(MEAN_OF_SAMPLES.into());
    }
    notes.join("; ")
}

fn summary_row(summary: &v1::JobSummary, all_gpus: usize) -> Vec<String> {
    vec![
        summary.name.clone(),
        shown_with_error(summary.total, summary.total_error, &summary.total_unit),
        shown_with_error(summary.rate, summary.rate_error, &summary.unit),
        shown(summary.median, &summary.unit),
        shown(summary.min, &summary.unit),
        shown(summary.max, &summary.unit),
        shown(summary.peak, &summary.unit),
        percentage(summary.sampled_share),
        summary_note(summary, all_gpus),
    ]
}

/// A row for the median, and one for each of `gpus`, which are of one product.
fn add_gpus(document: &mut Document, gpus: &[&v1::ComparedGpu]) {
    let mut medians: IndexMap<&str, String> = IndexMap::new();
    for value in gpus.iter().flat_map(|gpu| &gpu.values) {
        medians.entry(&value.name).or_insert_with(|| shown(value.median, &value.unit));
    }
    if medians.len() > MAIN_VALUES.len() && MAIN_VALUES[..2].iter().all(|name| medians.contains_key(name)) {
        medians = MAIN_VALUES.iter().filter_map(|name| medians.swap_remove_entry(name)).collect();
    }
    let mut first_row = vec!["median".to_owned(), String::new(), String::new()];
    first_row.extend(medians.values().cloned());
    let mut rows = vec![first_row];
    for gpu in gpus {
        let by_name: HashMap<&str, _> = gpu.values.iter().map(|value| (value.name.as_str(), value)).collect();
        let mut row = vec![gpu.node.clone(), gpu.agent.to_string(), percentage(gpu.sampled_share)];
        for name in medians.keys() {
            row.push(match by_name.get(name) {
                Some(value) => shown_with_error(value.value, value.error, &value.unit),
                None => String::new(),
            });
        }
        let notes = [gpu.idle.then_some("idle"), gpu.includes_shared.then_some(SHARED)];
        row.push(joined(notes.into_iter().flatten(), "; "));
        rows.push(row);
    }
    let header: Vec<&str> = ["Node", "GPU", "Sampled"].into_iter().chain(medians.into_keys()).chain([""]).collect();
    document.table(&header, rows);
}

/// One line of CSV.
#[derive(Default)]
struct Line<'a> {
    scope: &'a str,
    node: &'a str,
    gpu: Option<u32>,
    product: &'a str,
    name: &'a str,
    value: Option<f64>,
    unit: &'a str,
    error: Option<f64>,
    peak: Option<f64>,
    median: Option<f64>,
    seconds: Option<f64>,
    sampled_share: Option<f64>,
    gap_seconds: Option<f64>,
    gpus: Option<u32>,
    note: String,
}

fn text(cell: Option<impl ToString>) -> String {
    cell.map(|cell| cell.to_string()).unwrap_or_default()
}

pub fn csv(report: &v1::ClusterJobReport) -> String {
    let rows = lines(report).into_iter().map(|line| {
        [
            report.id.clone(),
            line.scope.into(),
            line.node.into(),
            text(line.gpu),
            line.product.into(),
            line.name.into(),
            text(line.value),
            line.unit.into(),
            text(line.error),
            text(line.peak),
            text(line.median),
            text(line.seconds),
            text(line.sampled_share),
            text(line.gap_seconds),
            text(line.gpus),
            report.mock.to_string(),
            line.note,
        ]
    });
    super::csv(std::iter::once(HEADINGS.map(Into::into)).chain(rows))
}

fn lines(report: &v1::ClusterJobReport) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    for node in report.nodes.iter().filter(|node| node.job.is_none()) {
        lines.push(Line { scope: "missing", node: &node.name, note: node.problem.clone(), ..Line::default() });
    }
    for summary in &report.values {
        let line = |scope, value, unit| Line {
            scope,
            name: &summary.name,
            value,
            unit,
            sampled_share: Some(summary.sampled_share),
            gap_seconds: Some(report.gap_seconds),
            gpus: Some(summary.gpus),
            note: summary_note(summary, report.gpus.len()),
            ..Line::default()
        };
        if summary.total.is_some() {
            lines.push(Line { error: summary.total_error, ..line("total", summary.total, &summary.total_unit) });
        }
        if summary.rate.is_some() {
            lines.push(Line { error: summary.rate_error, ..line("rate", summary.rate, &summary.unit) });
        }
        lines.push(Line { peak: summary.peak, ..line("median", summary.median, &summary.unit) });
    }
    if let Some(straggler) = &report.straggler {
        lines.push(Line {
            scope: "straggler",
            node: &straggler.node,
            gpu: Some(straggler.agent),
            name: &straggler.name,
            note: lag(straggler),
            ..Line::default()
        });
    }
    for gpu in &report.gpus {
        let of_gpu = || Line {
            scope: "gpu",
            node: &gpu.node,
            gpu: Some(gpu.agent),
            product: &gpu.product,
            gap_seconds: Some(gpu.gap_seconds),
            ..Line::default()
        };
        if gpu.values.is_empty() {
            let note = gap_note(gpu).unwrap_or_else(|| "not sampled".into());
            lines.push(Line { sampled_share: Some(gpu.sampled_share), note, ..of_gpu() });
        }
        for value in &gpu.values {
            lines.push(Line {
                name: &value.name,
                value: value.value,
                unit: &value.unit,
                error: value.error,
                peak: value.peak,
                median: value.median,
                sampled_share: Some(value.sampled_share),
                seconds: Some(value.seconds),
                note: value_note(gpu, value),
                ..of_gpu()
            });
        }
    }
    lines
}

fn gap_note(gpu: &v1::ComparedGpu) -> Option<String> {
    if gpu.gap_seconds == 0.0 {
        return None;
    }
    Some(format!("not sampled for {:.1} s, mostly because {}", gpu.gap_seconds, gpu.gap_reason))
}

fn value_note(gpu: &v1::ComparedGpu, value: &v1::ComparedValue) -> String {
    let mut notes = Vec::from_iter(gap_note(gpu));
    let missed_seconds = (gpu.sampled_share - value.sampled_share) * gpu.job_seconds + gpu.rest_seconds;
    if value.value.is_none() {
        notes.push(value.reason.clone());
    } else if !value.reason.is_empty() {
        notes.push(format!("no value for {missed_seconds:.1} s of the sampled time: {}", value.reason));
    }
    if value.mixes_passes {
        notes.push("mixes passes".into());
    }
    if value.is_mean_of_samples {
        notes.push(MEAN_OF_SAMPLES.into());
    }
    if gpu.idle {
        notes.push("idle".into());
    }
    if gpu.includes_shared {
        notes.push(SHARED.into());
    }
    notes.join("; ")
}
