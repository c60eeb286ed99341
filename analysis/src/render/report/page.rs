//! A report as one web page, which has no script and loads nothing.

use maud::{Markup, Render, html};
use rocpmc_core::export::shell_command;

use super::diagnosis::{self, FLOP_SHARE, MEMORY_SHARE};
use super::lines;
use super::markup::{self, END, OPEN_KERNELS, finding, gauge};
use super::roofline::{self, Plotted};
use super::section::{self, Line, PEAK, Section};
use super::wording::{ShortNames, left_out, place, remarks, title};
use super::{traffic, tree};
use crate::report::regions::TreeLine;
use crate::report::{KernelReport, Report};
use crate::text::{joined, or_dash, percent, printable, time};

pub(super) fn start(report: &Report, names: &ShortNames, tree: Option<&[TreeLine]>) -> String {
    let start = html! {
        (markup::start(&title(report)))
        p.quiet {
            @if !report.command.is_empty() {
                code { (printable(&shell_command(report.command.iter().map(String::as_str)))) } " · "
            }
            "read by rocpmc"
        }
        @if report.mock { p.warning { "Mock data: this run was planned for a simulated GPU." } }
        @for warning in &report.warnings { p.warning { (printable(&warning.message)) } }
        @if let Some(tree) = tree {
            h2 { "Regions" }
            (tree::figure(report, names, tree))
        } @else {
            h2 { "Top kernels" }
            (top_kernels(report, names))
        }
        h2 { "Kernels" }
    };
    start.into_string()
}

pub(super) fn entry(report: &Report, names: &ShortNames, number: usize, kernel: &KernelReport) -> String {
    let entry = html! {
        details.card id={ "kernel-" (number) } open[number <= OPEN_KERNELS] {
            summary {
                b { "#" (number) } " " code { (printable(names.of(kernel))) } " " (bound(kernel)) " "
                span.quiet { @if kernel.gpu.parse::<u32>().is_ok() { "GPU " } (printable(&place(report, kernel))) }
            }
            div.tiles {
                div { b { (or_dash(kernel.seconds_of_dispatch(), time)) } "a dispatch" (diagnosis::range(kernel)) }
                (share_tile(kernel, FLOP_SHARE, "of the FLOP peak"))
                (share_tile(kernel, MEMORY_SHARE, "of the memory's peak"))
            }
            p { (printable(&diagnosis::verdict(kernel))) }
            @for one in &kernel.diagnosis.findings {
                (finding(one, ""))
                @if let Some(pointer) = lines::pointer(kernel, one) { p.finding.pointer { (printable(&pointer)) } }
            }
            @if !kernel.diagnosis.findings.is_empty() && !kernel.diagnosis.more_findings.is_empty() {
                p.quiet { "With less at stake: " (printable(&joined(kernel.diagnosis.more_findings.iter().map(|one| &one.title), "; "))) "." }
            }
            @for remark in remarks(report, kernel) { p.note { (printable(&remark)) } }
            (lines::markup(kernel))
            (traffic::diagram(kernel))
            // With nothing else to say, the metrics are the answer.
            details open[kernel.diagnosis.verdict.is_none()] {
                summary { "Metrics" }
                p.quiet { code { (printable(&kernel.name)) } }
                @for section in section::of(kernel) { (metric_table(&section)) }
            }
        }
    };
    entry.into_string()
}

pub(super) fn end(report: &Report, names: &ShortNames) -> String {
    let plotted = |(number, kernel)| Plotted { number, name: names.of(kernel), before: None, now: kernel };
    let plotted: Vec<Plotted> = (1..).zip(&report.kernels).map(plotted).collect();
    let end = html! {
        @if let Some(plots) = roofline::figures(report, &plotted) { h2 { "Roofline" } (plots) }
        @if let Some(open) = diagnosis::open_rules(report) {
            h2 { "Open questions" }
            p { (printable(&open)) }
            @if let Some((sentence, command)) = diagnosis::next_pass(report) {
                p { (printable(&sentence)) } p { code { (printable(command)) } }
            }
            p.quiet { (diagnosis::FULL_DIAGNOSIS.replace('`', "")) }
        }
    };
    end.into_string() + END
}

fn top_kernels(report: &Report, names: &ShortNames) -> Markup {
    html! {
        div.scroll { table {
            tr {
                th { "#" } th { "Kernel" } th { "Bound by" } th.wide { "First finding" }
                th.number.wide { "Dispatches" } th.number { "Each" } th.wide { "Share of time" }
            }
            @for (number, kernel) in (1..).zip(&report.kernels) {
                tr {
                    td { (number) }
                    td.kernel {
                        a href={ "#kernel-" (number) } title=(printable(&place(report, kernel))) {
                            code { (printable(names.of(kernel))) }
                        }
                    }
                    td { (bound(kernel)) }
                    td.wide { @if let Some(first) = kernel.diagnosis.findings.first() { (printable(&first.title)) } }
                    td.number.wide { (kernel.dispatches) }
                    td.number { (or_dash(kernel.seconds_of_dispatch(), time)) }
                    td.tight.wide title=(or_dash(kernel.seconds, time)) { (bar(kernel.share)) }
                }
            }
        } }
        @if let Some(text) = left_out(report) { p.quiet { (text) } }
    }
}

fn bound(kernel: &KernelReport) -> Markup {
    html! { @if kernel.diagnosis.verdict.is_some() { span.chip { (diagnosis::bound(kernel)) } } }
}

fn share_tile(kernel: &KernelReport, id: &str, label: &str) -> Markup {
    let share = diagnosis::figure(kernel, id).and_then(|figure| figure.value);
    html! {
        div {
            b.unknown[share.is_none()] { (printable(&diagnosis::share(kernel, id))) } (label)
            @if let Some(share) = share { (gauge(share / 100.0)) }
        }
    }
}

fn metric_table(section: &Section) -> Markup {
    let has_bars = section.rows.iter().any(|row| share_of_peak(row).is_some());
    html! {
        @if !section.title.is_empty() { h3 { (printable(&section.title)) } }
        @if !section.rows.is_empty() {
            div.scroll { table {
                tr {
                    th { "Metric" }
                    @for label in &section.fields { th.number { (printable(label)) } }
                    th { "Unit" }
                    @if has_bars { th { "Against peak" } }
                    th { "Notes" }
                }
                @for row in &section.rows {
                    @let metric = row.metric;
                    tr {
                        td title={
                            (Text(metric.id)) ", from "
                            @for (position, pass) in metric.passes.iter().enumerate() { @if position > 0 { ", " } (Text(pass)) }
                        } { (Text(metric.name)) }
                        @for label in &section.fields { td.number { (Cell(row, label)) } }
                        td.quiet { (Text(metric.shown_unit())) }
                        @if has_bars { td.tight { (bar(share_of_peak(row))) } }
                        td.note { (Text(&row.notes)) }
                    }
                }
            } }
        }
        @for endnote in &section.endnotes { p.endnote { (Text(endnote)) } }
    }
}

/// Says for each byte whether it is markup, or anything but ASCII that prints.
const NEEDS_CARE: [bool; 256] = {
    let (mut table, mut byte) = ([true; 256], b' ');
    while byte <= b'~' {
        table[byte as usize] = matches!(byte, b'&' | b'<' | b'>' | b'"');
        byte += 1;
    }
    table
};

/// A user's text. Nearly all of it needs no escaping, and is copied whole.
struct Text<'a>(&'a str);

impl Render for Text<'_> {
    fn render_to(&self, page: &mut String) {
        if self.0.bytes().fold(false, |found, byte| found | NEEDS_CARE[usize::from(byte)]) {
            printable(self.0).render_to(page);
        } else if !self.0.is_empty() {
            page.push_str(self.0);
        }
    }
}

/// The number in one column of a row, which has nothing to escape.
struct Cell<'a>(&'a Line<'a>, &'a str);

impl Render for Cell<'_> {
    fn render_to(&self, page: &mut String) {
        self.0.add_cell(self.1, page);
    }
}

fn share_of_peak(row: &Line) -> Option<f64> {
    let peak = row.field(PEAK)?.number().filter(|peak| *peak > 0.0)?;
    Some(row.metric.values.first().filter(|first| first.field != PEAK)?.number()? / peak)
}

/// The bar stops at its ends, and the figure beside it does not.
fn bar(share: Option<f64>) -> Markup {
    html! { @if let Some(share) = share { (gauge(share)) (percent(share)) } }
}
