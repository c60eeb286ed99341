//! A comparison for a terminal, or as Markdown.

use super::view::{Pair, View, dispatches, metric_caveats, metric_cells, pairing, time_cells, time_verdict};
use crate::diff::{KernelDiff, MetricChange};
use crate::render::Document;
use crate::render::report::diagnosis;
use crate::warning::CodedWarning;

const INDENT: usize = 2;

/// `warnings` are for a document that is read away from the terminal, which has shown them.
pub(super) fn document(view: &View, warnings: &[CodedWarning]) -> Document {
    let mut document = Document::default();
    document.heading(view.title());
    document.text(view.subtitle());
    for sentence in view.total_sentences() {
        document.text(sentence);
    }
    if view.diff.outcome.is_some() {
        document.text(view.diff.outcome_sentence.clone());
    }
    for warning in warnings {
        document.text(format!("Warning: {warning}"));
    }
    let line = |(number, kernel): (usize, &KernelDiff)| {
        let [base, new, change, scatter] = time_cells(kernel);
        [
            number.to_string(),
            base,
            new,
            change,
            scatter,
            time_verdict(kernel).into(),
            dispatches(kernel),
            pairing(kernel),
            view.name(kernel),
        ]
    };
    let header = ["#", "Base", "New", "Change", "Scatter", "Result", "Dispatches", "Paired by", "Kernel"];
    document.table(&header, (1..).zip(&view.diff.kernels).map(line));
    for hint in view.hints() {
        document.paragraph(0, hint);
    }
    for pair in view.pairs() {
        document.heading(format!("#{} {}", pair.number, view.name(pair.diff)));
        add_pair(&mut document, &pair);
    }
    document
}

fn add_pair(document: &mut Document, pair: &Pair) {
    document.paragraph(INDENT, pair.time_sentence());
    for sentence in pair.sentences() {
        document.paragraph(INDENT, sentence);
    }
    let line = |metric: &MetricChange| {
        let [base, new, change] = metric_cells(metric);
        let caveats = metric_caveats(metric);
        let change = if caveats.is_empty() { change } else { format!("{change} ({caveats})") };
        [metric.name.clone(), base, new, change, metric.id.clone()]
    };
    if pair.moved().next().is_some() {
        document.table(&["Moved most", "Base", "New", "Change", "Id"], pair.moved().map(line));
    }
    if let Some(sentence) = pair.more_moved() {
        document.paragraph(INDENT, sentence);
    }
    for (fate, finding) in pair.findings() {
        let evidence = diagnosis::evidence(&finding.evidence);
        let full_stop = if evidence.is_empty() { "" } else { "." };
        let sentence = format!("Finding {fate}: {} ({}). {evidence}{full_stop}", finding.title, finding.id);
        document.paragraph(INDENT, sentence.trim_end());
    }
}
