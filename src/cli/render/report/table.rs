//! A report for a terminal.

use super::{Section, cell, left_out, notes, or_dash, percent, place, sections, time, title};
use crate::api::v1;
use crate::cli::render::Document;

pub fn document(report: &v1::Report) -> Document {
    let mut document = Document::default();
    document.heading(title(report));
    let line = |(rank, kernel): (usize, &v1::KernelReport)| {
        let (time, share) = (or_dash(kernel.seconds, time), or_dash(kernel.share, percent));
        [rank.to_string(), time, share, kernel.dispatches.to_string(), place(kernel), kernel.name.clone()]
    };
    document.table(&["#", "Time", "Share", "Dispatches", "GPU", "Kernel"], (1..).zip(&report.kernels).map(line));
    left_out(report).into_iter().for_each(|text| document.text(text));
    for (rank, kernel) in (1..).zip(&report.kernels) {
        document.heading(format!("#{rank} {}", kernel.name));
        if !kernel.difference.is_empty() {
            document.text(format!("The runs differ: {}.", kernel.difference));
        }
        sections(kernel).for_each(|section| add_section(&mut document, &section));
    }
    document
}

fn add_section(document: &mut Document, section: &Section) {
    if !section.title.is_empty() {
        document.text(&section.title);
    }
    let has_ids = section.metrics.iter().any(|metric| metric.id != metric.name);
    let has_notes = section.metrics.iter().any(|metric| !notes(metric).is_empty());
    let start = has_ids.then_some("Id").into_iter().chain(["Name"]);
    let header: Vec<&str> =
        start.chain(section.fields.iter().copied()).chain(["Unit"]).chain(has_notes.then_some("Notes")).collect();
    let line = |metric: &v1::KernelMetric| {
        let start = has_ids.then(|| metric.id.clone()).into_iter().chain([metric.name.clone()]);
        let cells = section.fields.iter().map(|label| cell(metric, label));
        start.chain(cells).chain([metric.unit.clone()]).chain(has_notes.then(|| notes(metric))).collect::<Vec<_>>()
    };
    document.table(&header, section.metrics.iter().map(line));
}
