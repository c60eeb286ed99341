//! A comparison as one web page, which has no script and loads nothing.

use maud::{Markup, html};

use super::view::{Pair, View, dispatches, metric_caveats, metric_cells, pairing, time_cells, time_verdict};
use crate::diff::{KernelDiff, MetricChange, Outcome};
use crate::render::report::markup::{self, END, OPEN_KERNELS};
use crate::render::report::roofline::{self, Plotted};
use crate::render::report::wording::gpu_name;
use crate::text::{percent, printable};

pub(super) fn page(view: &View) -> String {
    let diff = view.diff;
    let page = html! {
        (markup::start(&with_arrows(&view.title())))
        p.quiet { (with_arrows(&view.subtitle())) }
        @for sentence in view.total_sentences() { p { (with_arrows(&sentence)) } }
        @if let Some(outcome) = diff.outcome {
            p { b.worse[outcome == Outcome::Failed].better[outcome == Outcome::Passed] { (printable(&diff.outcome_sentence)) } }
        }
        @for warning in &diff.warnings { p.warning { (printable(&warning.message)) } }
        (kernel_table(view))
        @for hint in view.hints() { p.endnote { (hint) } }
        @if !view.detailed.is_empty() { h2 { "Kernels" } }
        @for (position, pair) in view.pairs().enumerate() {
            details.card id={ "kernel-" (pair.number) } open[position < OPEN_KERNELS || pair.diff.has_failed()] {
                summary { b { "#" (pair.number) } " " code { (with_arrows(&view.name(pair.diff))) } " " (result(pair.diff)) }
                (details(&pair))
            }
        }
        (rooflines(view))
    };
    page.into_string() + END
}

fn with_arrows(text: &str) -> String {
    printable(text).replace(" -> ", " → ")
}

/// The class that colours what became of a kernel's time.
fn tone(kernel: &KernelDiff) -> &'static str {
    let change = kernel.time;
    match change.relative() {
        Some(share) if share > 0.0 && !change.is_within_scatter() => "worse",
        Some(share) if share < 0.0 && !change.is_within_scatter() => "better",
        _ => "",
    }
}

fn result(kernel: &KernelDiff) -> Markup {
    let (verdict, tone) = (time_verdict(kernel), if kernel.has_failed() { "worse" } else { tone(kernel) });
    html! { @if !verdict.is_empty() { span class={ "chip " (tone) } { (verdict) } } }
}

fn kernel_table(view: &View) -> Markup {
    html! {
        div.scroll { table {
            tr {
                th { "#" } th { "Kernel" } th.number.wide { "Base" } th.number.wide { "New" } th.number { "Change" }
                th.number.wide { "Scatter" } th { "Result" } th.number.wide { "Dispatches" } th { "Paired by" }
            }
            @for (position, kernel) in view.diff.kernels.iter().enumerate() {
                @let [base, new, change, scatter] = time_cells(kernel);
                @let name = html! { code title=(printable(&kernel.name)) { (with_arrows(&view.name(kernel))) } };
                tr {
                    td { (position + 1) }
                    td.kernel {
                        @if view.detailed.binary_search(&position).is_ok() { a href={ "#kernel-" (position + 1) } { (name) } }
                        @else { (name) }
                    }
                    td.number.wide { (base) } td.number.wide { (new) } td class={ "number " (tone(kernel)) } { (change) }
                    td.number.wide.quiet { (scatter) } td { (result(kernel)) }
                    td.number.wide { (with_arrows(&dispatches(kernel))) } td.quiet { (pairing(kernel)) }
                }
            }
        } }
    }
}

fn rooflines(view: &View) -> Markup {
    let (base, new) = (&view.diff.base, &view.diff.new);
    let mut plotted = Vec::new();
    for (number, kernel) in (1..).zip(&view.diff.kernels) {
        if let Some(now) = &kernel.new {
            plotted.push(Plotted { number, name: view.names.of(now), before: kernel.base.as_ref(), now });
        }
    }
    // A kernel may have gone from one kind of arithmetic to another.
    let mut roofs = new.clone();
    let is_same_gpu = gpu_name(base) == gpu_name(new);
    for roof in &base.arithmetic_roofs {
        if is_same_gpu && !new.arithmetic_roofs.iter().any(|known| known.name == roof.name) {
            roofs.arithmetic_roofs.push(roof.clone());
        }
    }
    html! {
        @if let Some(plots) = roofline::figures(&roofs, &plotted) {
            h2 { "Roofline" }
            (plots)
            p.endnote { "Arrows lead from before to after." @if !is_same_gpu { " The roofs are those of the new GPU." } }
        }
    }
}

fn details(pair: &Pair) -> Markup {
    let [base, new, change, _] = time_cells(pair.diff);
    html! {
        div.tiles {
            div { b { (base) } "before" }
            div { b { (new) } "after" }
            div { b class=(tone(pair.diff)) { (change) } (pair.against_scatter()) }
        }
        @for sentence in pair.sentences() { p { (with_arrows(&sentence)) } }
        @if pair.moved().next().is_some() {
            div.scroll { table {
                tr { th { "Moved most" } th.number { "Base" } th.number { "New" } th.number.wide { "Change" } th.wide {} }
                @for metric in pair.moved() {
                    tr {
                        td title=(printable(&metric.id)) { (printable(&metric.name)) " " span.note { (metric_caveats(metric)) } }
                        @let [base, new, change] = metric_cells(metric);
                        td.number { (printable(&base)) } td.number { (printable(&new)) } td.number.wide { (change) }
                        td.wide { (shift(metric)) }
                    }
                }
            } }
        }
        @if let Some(sentence) = pair.more_moved() { p.endnote { (sentence) } }
        @for (fate, finding) in pair.findings() { (markup::finding(finding, fate)) }
    }
}

/// An arrow from before to after, along a track from 0 to 100%. Only a percentage has one.
fn shift(metric: &MetricChange) -> Markup {
    let on_track = |side: Option<f64>| (side.unwrap_or(0.0) / 100.0).clamp(0.0, 1.0);
    let (base, new) = (on_track(metric.base), on_track(metric.new));
    html! {
        @if metric.is_percentage {
            span.shift {
                span.up[new >= base].down[new < base] style={ "left:" (percent(base.min(new))) ";width:" (percent((new - base).abs())) } {}
            }
        }
    }
}
