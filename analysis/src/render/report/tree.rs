//! The tree of regions, which takes the place of the list of kernels in a table and on a page.

use maud::{Markup, html};

use super::diagnosis;
use super::markup::gauge;
use super::wording::{ShortNames, left_out, place};
use crate::render::Document;
use crate::report::Report;
use crate::report::regions::{Label, Sum, Sums, TreeLine};
use crate::text::{count, joined, percent, printable, quantity, time};

const HEADINGS: [&str; 5] = ["Time", "Share", "FLOPs", "Bytes", "Of roof"];
/// Markdown would drop an indent of spaces.
const INDENT: &str = ". ";
const EXPLANATION: &str = "A region includes those inside it. Bytes are to and from memory. Of roof is a kernel's share \
                           of the FLOP peak or of the memory's, whichever is larger, averaged over time.";

pub(super) fn add_table(document: &mut Document, report: &Report, names: &ShortNames, tree: &[TreeLine]) {
    let row = |line: &TreeLine| {
        let bound = if let Label::Entry(_, kernel) = &line.label { diagnosis::bound(kernel) } else { "" };
        let number = number_of(report, line).map(|number| format!("#{number} ")).unwrap_or_default();
        let label = format!("{}{number}{}", INDENT.repeat(line.depth), label(report, names, line));
        cells(&line.sums).into_iter().chain([line.sums.dispatches.to_string(), bound.into(), label])
    };
    document.table(&[&HEADINGS[..], &["Dispatches", "Bound by", "Region or kernel"]].concat(), tree.iter().map(row));
    document.paragraph(0, explanation(tree));
}

pub(super) fn figure(report: &Report, names: &ShortNames, tree: &[TreeLine]) -> Markup {
    html! {
        div.scroll { table.tree {
            tr {
                th { "Region or kernel" } th.number { "Time" } th.wide { "Share of time" }
                th.number.wide { "Dispatches" } th.number.wide { "FLOPs" } th.number.wide { "Bytes" }
                th.number { "Of roof" }
            }
            @for line in tree { (page_row(report, names, line)) }
        } }
        p.quiet { (explanation(tree)) " " (left_out(report).unwrap_or_default()) }
    }
}

fn page_row(report: &Report, names: &ShortNames, line: &TreeLine) -> Markup {
    let [time, share, flops, bytes, of_roof] = cells(&line.sums);
    let on_narrow_screens = [(&share, "of the time"), (&flops, "FLOPs"), (&bytes, "moved")];
    let known = on_narrow_screens.iter().filter(|(cell, _)| *cell != "-").map(|(cell, noun)| format!("{cell} {noun}"));
    let label = label(report, names, line);
    let label = printable(&label);
    html! {
        tr.region[matches!(line.label, Label::Run(_) | Label::Region(_))] {
            td.branch style={ "--depth:" (line.depth) } {
                @match &line.label {
                    Label::Entry(_, kernel) => {
                        @match number_of(report, line) {
                            Some(number) => { a href={ "#kernel-" (number) } { "#" (number) " " code { (label) } } }
                            None => { code { (label) } }
                        }
                        @if kernel.diagnosis.verdict.is_some() { " " span.chip { (diagnosis::bound(kernel)) } }
                        @if let Some(first) = kernel.diagnosis.findings.first() { " " span.note { (printable(&first.title)) } }
                    }
                    Label::Others(_) => { span.quiet { (label) } }
                    Label::Run(_) | Label::Region(_) => { b { (label) } }
                }
                div.narrow.quiet { (joined(known, " · ")) }
            }
            td.number { (time) }
            td.tight.wide { @if let Some(value) = line.sums.share.value { (gauge(value)) } (share) }
            td.number.wide { (line.sums.dispatches) } td.number.wide { (flops) } td.number.wide { (bytes) }
            td.number { (of_roof) }
        }
    }
}

/// Returns the number under which the report has the details of the line's entry.
fn number_of(report: &Report, line: &TreeLine) -> Option<usize> {
    let Label::Entry(position, _) = line.label else { return None };
    (position < report.kernels.len()).then_some(position + 1)
}

fn label(report: &Report, names: &ShortNames, line: &TreeLine) -> String {
    match &line.label {
        Label::Run(name) if name.is_empty() => "(passes that could be paired)".into(),
        Label::Run(name) => format!("Run {name}"),
        Label::Region(ranges) if ranges.is_empty() => "(outside any range)".into(),
        Label::Region(ranges) => ranges.join(" / "),
        Label::Entry(_, kernel) if kernel.ranks.is_some() => {
            format!("{} ({})", names.of(kernel), place(report, kernel))
        }
        Label::Entry(_, kernel) => names.of(kernel).into(),
        Label::Others(entries) => format!("({})", count(*entries, "smaller kernel")),
    }
}

/// The cells are in the order of [`HEADINGS`].
fn cells(sums: &Sums) -> [String; HEADINGS.len()] {
    [
        cell(sums.seconds, time),
        cell(sums.share, percent),
        cell(sums.flops, |flops| quantity(flops, "")),
        cell(sums.bytes, |bytes| quantity(bytes, "B")),
        cell(sums.share_of_roof(), percent),
    ]
}

fn cell(sum: Sum, show: fn(f64) -> String) -> String {
    let Some(text) = sum.value.map(show) else { return "-".into() };
    let text = if sum.is_estimate { format!("~{text}") } else { text };
    match (sum.may_be_higher, sum.may_be_lower) {
        (false, false) => text,
        (true, false) => format!(">={text}"),
        (false, true) => format!("<={text}"),
        (true, true) => format!("{text}?"),
    }
}

fn explanation(tree: &[TreeLine]) -> String {
    let cells = Vec::from_iter(tree.iter().flat_map(|line| cells(&line.sums)));
    let mut text = String::from(EXPLANATION);
    if cells.iter().any(|cell| cell.contains('~')) {
        text += " A value with ~ is estimated from some of the dispatches; the details of its kernels give the errors.";
    }
    if cells.iter().any(|cell| cell.ends_with('?')) {
        text += " A value with ? may be too high or too low; the notes of its kernels say why.";
    }
    if cells.iter().any(|cell| cell == "-") {
        text += " A dash stands for what was not counted or timed.";
    }
    text
}
