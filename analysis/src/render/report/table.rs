//! A report for a terminal, or as Markdown.

use super::section::{self, Section};
use super::wording::{ShortNames, hidden_metrics, left_out, place, remarks, title};
use super::{diagnosis, lines, tree};
use crate::render::Document;
use crate::render::grid::Grid;
use crate::report::regions::TreeLine;
use crate::report::{KernelReport, Report};
use crate::text::{joined, or_dash, percent, time};
use crate::warning::CodedWarning;

const INDENT: usize = 2;
/// What stands under a finding lines up with its title.
const UNDER_FINDING: usize = INDENT + "1. ".len();

pub(super) fn start(
    report: &Report,
    names: &ShortNames,
    tree: Option<&[TreeLine]>,
    warnings: &[CodedWarning],
) -> Document {
    let mut document = Document::default();
    document.heading(title(report));
    for warning in warnings {
        document.text(format!("Warning: {warning}"));
    }
    let line = |(number, kernel): (usize, &KernelReport)| {
        [
            number.to_string(),
            or_dash(kernel.seconds, time),
            or_dash(kernel.share, percent),
            kernel.dispatches.to_string(),
            or_dash(kernel.seconds_of_dispatch(), time),
            place(report, kernel),
            diagnosis::bound(kernel).into(),
            names.of(kernel).into(),
        ]
    };
    let header = ["#", "Total time", "Share", "Dispatches", "Each", "GPU", "Bound by", "Kernel"];
    match tree {
        Some(tree) => tree::add_table(&mut document, report, names, tree),
        None => document.table(&header, (1..).zip(&report.kernels).map(line)),
    }
    if let Some(text) = left_out(report) {
        document.text(text);
    }
    document
}

pub(super) fn entry(report: &Report, names: &ShortNames, number: usize, kernel: &KernelReport) -> Document {
    let mut document = Document::default();
    document.heading(format!("#{number} {}", names.of(kernel)));
    add_diagnosis(&mut document, kernel);
    for remark in remarks(report, kernel) {
        document.paragraph(INDENT, remark);
    }
    lines::add_table(&mut document, kernel);
    for section in section::of(kernel) {
        add_section(&mut document, &section);
    }
    document
}

pub(super) fn end(report: &Report, hidden: usize) -> Document {
    let mut document = Document::default();
    if let Some(text) = hidden_metrics(hidden) {
        document.paragraph(0, text);
    }
    if let Some(open) = diagnosis::open_rules(report) {
        document.paragraph(0, open);
        if let Some((sentence, command)) = diagnosis::next_pass(report) {
            document.paragraph(0, sentence);
            document.code(vec![command.into()]);
        }
        document.paragraph(0, diagnosis::FULL_DIAGNOSIS);
    }
    document
}

fn add_diagnosis(document: &mut Document, kernel: &KernelReport) {
    document.paragraph(INDENT, diagnosis::headline(kernel));
    document.paragraph(INDENT, diagnosis::verdict(kernel));
    for (number, finding) in (1..).zip(&kernel.diagnosis.findings) {
        let stake = diagnosis::stake(finding);
        let colon = if stake.is_empty() { "" } else { ": " };
        document.paragraph(INDENT, format!("{number}. {} ({}){colon}{stake}.", finding.title, finding.id));
        if !finding.evidence.is_empty() {
            document.paragraph(UNDER_FINDING, format!("{}.", diagnosis::evidence(&finding.evidence)));
        }
        if let Some(pointer) = lines::pointer(kernel, finding) {
            document.paragraph(UNDER_FINDING, pointer);
        }
        if !finding.advice.is_empty() {
            document.paragraph(UNDER_FINDING, &finding.advice);
        }
    }
    if !kernel.diagnosis.findings.is_empty() && !kernel.diagnosis.more_findings.is_empty() {
        let ids = joined(kernel.diagnosis.more_findings.iter().map(|finding| &finding.id), ", ");
        document.paragraph(INDENT, format!("With less at stake: {ids}."));
    }
}

fn add_section(document: &mut Document, section: &Section) {
    if !section.title.is_empty() {
        document.text(&section.title);
    }
    let has_ids = section.rows.iter().any(|row| row.metric.id != row.metric.name);
    let has_notes = section.rows.iter().any(|row| !row.notes.is_empty());
    let mut header = if has_ids { vec!["Id", "Name"] } else { vec!["Name"] };
    header.extend(&section.fields);
    header.push("Unit");
    if has_notes {
        header.push("Notes");
    }
    let mut grid = Grid::new(&header, section.rows.len());
    for row in &section.rows {
        if has_ids {
            grid.add(row.metric.id);
        }
        grid.add(row.metric.name);
        for label in &section.fields {
            grid.add_with(|text| row.add_cell(label, text));
        }
        grid.add(row.metric.shown_unit());
        if has_notes {
            grid.add(&row.notes);
        }
    }
    if !section.rows.is_empty() {
        document.grid(grid);
    }
    for endnote in &section.endnotes {
        document.paragraph(INDENT, endnote);
    }
}
