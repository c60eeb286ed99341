//! A kernel's metrics as people read them: in tables, with the empty rows folded and each common note said once.

use indexmap::{IndexMap, IndexSet};
use rocpmc_core::measure::Flag;

use super::diagnosis::labelled;
use crate::report::{FieldValue, KernelReport, MetricReport, Status, is_percent};
use crate::text::{joined, number, or_dash};

/// The columns that a section has for the spread of each metric's first field over ranks.
const LEAST: &str = "Least rank";
const MOST: &str = "Most rank";
pub(super) const PEAK: &str = "Peak";
/// A note on this many rows becomes a footnote.
const ROWS_FOR_FOOTNOTE: usize = 3;
/// So many metrics of the launch become one sentence.
const ROWS_FOR_LAUNCH_SENTENCE: usize = 5;
const FOOTNOTE_SIGNS: [&str; 4] = ["*", "+", "^", "~"];

/// Metrics that share a table.
pub(super) struct Section<'a> {
    pub title: String,
    /// Those that any of its rows has.
    pub fields: IndexSet<&'a str>,
    pub rows: Vec<Row<'a>>,
    /// Sentences for below the table: the footnotes, and the rows that were folded.
    pub endnotes: Vec<String>,
}

pub(super) struct Row<'a> {
    pub metric: &'a MetricReport<'a>,
    pub notes: String,
}

pub(super) fn of<'a>(kernel: &'a KernelReport) -> impl Iterator<Item = Section<'a>> {
    kernel.metrics.chunk_by(|a, b| a.table == b.table && table_id(a) == table_id(b)).map(Section::new)
}

fn table_id<'a>(metric: &MetricReport<'a>) -> Option<&'a str> {
    metric.id.rsplit_once('.').map(|(table, _)| table)
}

impl<'a> Section<'a> {
    fn new(metrics: &'a [MetricReport]) -> Self {
        let mut shown = Vec::new();
        let mut folded: IndexMap<&str, Vec<&str>> = IndexMap::new();
        for metric in metrics {
            let label = if table_id(metric).is_some() { metric.name } else { metric.id };
            match reason_to_fold(metric) {
                Some(reason) => folded.entry(reason).or_default().push(label),
                None => shown.push(metric),
            }
        }
        let launch: Vec<String> = shown.iter().filter_map(|metric| as_part_of_launch(metric)).collect();
        let has_launch_sentence = launch.len() >= ROWS_FOR_LAUNCH_SENTENCE;
        if has_launch_sentence {
            shown.retain(|metric| as_part_of_launch(metric).is_none());
        }
        let (rows, mut endnotes) = with_notes(&shown);
        if has_launch_sentence {
            endnotes.push(format!("Launch: {}.", launch.join(", ")));
        }
        endnotes.extend(folded.into_iter().map(|(reason, labels)| format!("{reason}: {}.", labels.join(", "))));
        let title = joined(table_id(&metrics[0]).into_iter().chain([metrics[0].table]), " ");
        Self { title, fields: labels(&shown), rows, endnotes }
    }
}

/// `None` unless it is one plain number that was read from no pass.
fn as_part_of_launch(metric: &MetricReport) -> Option<String> {
    let value = metric.values.first()?;
    let varies = value.over_ranks.is_some_and(|spread| spread.least != spread.most);
    if !metric.passes.is_empty() || !metric.table.is_empty() || !value.value.flags.is_empty() || varies {
        return None;
    }
    Some(labelled(metric.name, value.number()?, metric.unit))
}

fn reason_to_fold(metric: &MetricReport) -> Option<&'static str> {
    let values = || metric.values.iter().filter(|value| value.field != PEAK);
    // With one of these flags, a zero may stand for something else.
    let may_hide_counts = |flag: &Flag| matches!(flag, Flag::KnownDefect | Flag::LowerBound | Flag::Clamped);
    let is_zero = |value: &FieldValue| {
        value.number() == Some(0.0)
            && value.over_ranks.is_none_or(|spread| spread.most == 0.0)
            && !value.value.flags.iter().any(may_hide_counts)
    };
    let is_undefined = |value: &FieldValue| value.status() == Status::Undefined;
    values().next()?;
    if values().all(is_undefined) {
        Some("Undefined")
    } else if values().all(|value| is_zero(value) || is_undefined(value)) && values().next().is_some_and(is_zero) {
        Some("Zero")
    } else {
        None
    }
}

/// The rows, and the footnotes that their notes refer to.
fn with_notes<'a>(metrics: &[&'a MetricReport<'a>]) -> (Vec<Row<'a>>, Vec<String>) {
    let all_notes: Vec<IndexSet<String>> = metrics.iter().map(|metric| notes(metric)).collect();
    let mut rows_with: IndexMap<&str, usize> = IndexMap::new();
    for note in all_notes.iter().flatten() {
        *rows_with.entry(note).or_default() += 1;
    }
    let mut footnotes = Vec::new();
    let mut sign_of: IndexMap<&str, &str> = IndexMap::new();
    let mut signs = FOOTNOTE_SIGNS.into_iter();
    for (note, rows) in rows_with {
        if rows == metrics.len() && rows > 1 {
            sign_of.insert(note, "");
            footnotes.push(format!("All rows: {note}."));
        } else if rows >= ROWS_FOR_FOOTNOTE
            && let Some(sign) = signs.next()
        {
            sign_of.insert(note, sign);
            footnotes.push(format!("{sign} {note}"));
        }
    }
    let mut rows = Vec::new();
    for (metric, notes) in metrics.iter().zip(&all_notes) {
        let signs: String = notes.iter().filter_map(|note| sign_of.get(&**note).copied()).collect();
        let own = joined(notes.iter().filter(|note| !sign_of.contains_key(&***note)), "; ");
        rows.push(Row { metric, notes: format!("{signs} {own}").trim().into() });
    }
    (rows, footnotes)
}

fn explained(mark: &str) -> String {
    match mark {
        // Every ratio of `run --once` has it, and the bare word reads like a fault.
        "partial" => "partial (from some of the dispatches or ranks)".into(),
        _ => mark.replace('_', " "),
    }
}

/// All that is to be said about a metric's values, in words.
fn notes(metric: &MetricReport) -> IndexSet<String> {
    let in_words = |value: &FieldValue| {
        let mut marks: Vec<String> = value.marks().map(explained).collect();
        // The detail is about the status, or about the last flag.
        if let Some(last) = marks.last_mut()
            && !value.detail().is_empty()
        {
            *last += &format!(": {}", value.detail());
        }
        marks
    };
    metric.values.iter().flat_map(in_words).collect()
}

fn labels<'a>(metrics: &[&'a MetricReport<'a>]) -> IndexSet<&'a str> {
    let mut labels = IndexSet::new();
    for metric in metrics {
        labels.extend(metric.values.iter().filter(|value| !goes_without_saying(metric, value)).map(label_of));
    }
    if metrics.iter().flat_map(|metric| &metric.values).any(|value| value.over_ranks.is_some()) {
        labels.extend([LEAST, MOST]);
    }
    labels
}

fn goes_without_saying(metric: &MetricReport, value: &FieldValue) -> bool {
    metric.unit == "%" && value.field == PEAK && value.number() == Some(100.0)
}

fn label_of<'a>(value: &FieldValue<'a>) -> &'a str {
    if value.is_total && value.field == "Value" { "Total" } else { value.field }
}

impl Row<'_> {
    pub(super) fn field(&self, label: &str) -> Option<&FieldValue<'_>> {
        self.metric.values.iter().find(|value| label_of(value) == label)
    }

    /// Blank if the metric has no such field, and a dash if that has no value.
    pub(super) fn cell(&self, label: &str) -> String {
        match (label, self.metric.values.first(), self.field(label)) {
            (LEAST, Some(first), _) => or_dash(first.over_ranks.map(|spread| spread.least), number),
            (MOST, Some(first), _) => or_dash(first.over_ranks.map(|spread| spread.most), number),
            (.., Some(value)) if !goes_without_saying(self.metric, value) => with_error(value, self.metric.unit),
            _ => String::new(),
        }
    }
}

fn with_error(value: &FieldValue, unit: &str) -> String {
    // An error that is too small for the digits shown is only rounding.
    let Some((shown, error)) =
        value.number().zip(value.value.error).filter(|(shown, error)| *error > 1e-4 * shown.abs())
    else {
        return or_dash(value.number(), number);
    };
    let limit = if is_percent(unit) || is_percent(value.field) { 100.0 } else { f64::INFINITY };
    let (least, most) = (shown - error, shown + error);
    let is_possible = !value.value.flags.contains(&Flag::OutOfRange);
    if is_possible && (least < 0.0 || most > limit) {
        return format!("{} ({} to {})", number(shown), number(least.max(0.0)), number(most.min(limit)));
    }
    format!("{} ±{}", number(shown), number(error))
}
