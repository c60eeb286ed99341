//! A kernel's metrics as people read them: in tables, with the empty rows folded and each common note said once.

use indexmap::{IndexMap, IndexSet};
use rocpmc_analysis::report::is_percent;

use super::diagnosis::labelled;
use super::{marks, number, or_dash};
use crate::api::v1::{self, FieldFlag, FieldStatus};
use crate::cli::render::joined;

/// The columns that a section has for the spread of each metric's first field over ranks.
const LEAST: &str = "Least rank";
const MOST: &str = "Most rank";
pub const PEAK: &str = "Peak";
/// A note on this many rows becomes a footnote.
const ROWS_FOR_FOOTNOTE: usize = 3;
/// So many metrics of the launch become one sentence.
const ROWS_FOR_LAUNCH_SENTENCE: usize = 5;
const FOOTNOTE_SIGNS: [&str; 4] = ["*", "+", "^", "~"];

/// Metrics that share a table.
pub struct Section<'a> {
    pub title: String,
    /// Those that any of its rows has.
    pub fields: IndexSet<&'a str>,
    pub rows: Vec<Row<'a>>,
    /// Sentences for below the table: the footnotes, and the rows that were folded.
    pub endnotes: Vec<String>,
}

pub struct Row<'a> {
    pub metric: &'a v1::KernelMetric,
    pub notes: String,
}

pub fn of(kernel: &v1::KernelReport) -> impl Iterator<Item = Section<'_>> {
    kernel.metrics.chunk_by(|a, b| a.table == b.table && table_id(a) == table_id(b)).map(Section::new)
}

fn table_id(metric: &v1::KernelMetric) -> Option<&str> {
    metric.id.rsplit_once('.').map(|(table, _)| table)
}

impl<'a> Section<'a> {
    fn new(metrics: &'a [v1::KernelMetric]) -> Self {
        let mut shown = Vec::new();
        let mut folded: IndexMap<&str, Vec<&str>> = IndexMap::new();
        for metric in metrics {
            let label = if table_id(metric).is_some() { &metric.name } else { &metric.id };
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
        let title = joined(table_id(&metrics[0]).into_iter().chain([&*metrics[0].table]), " ");
        Self { title, fields: labels(&shown), rows, endnotes }
    }
}

/// `None` unless it is one plain number that was read from no pass.
fn as_part_of_launch(metric: &v1::KernelMetric) -> Option<String> {
    let value = metric.values.first()?;
    if !metric.passes.is_empty() || !metric.table.is_empty() || !value.flags.is_empty() || value.least != value.most {
        return None;
    }
    Some(labelled(&metric.name, value.value?, &metric.unit))
}

fn reason_to_fold(metric: &v1::KernelMetric) -> Option<&'static str> {
    let values = || metric.values.iter().filter(|value| value.field != PEAK);
    // With one of these flags, a zero may stand for something else.
    let is_doubt = |flag| matches!(flag, FieldFlag::KnownDefect | FieldFlag::LowerBound | FieldFlag::Clamped);
    let is_zero = |value: &v1::FieldValue| {
        value.value == Some(0.0) && value.most.is_none_or(|most| most == 0.0) && !value.flags().any(is_doubt)
    };
    let is_undefined = |value: &v1::FieldValue| value.status() == FieldStatus::Undefined;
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
fn with_notes<'a>(metrics: &[&'a v1::KernelMetric]) -> (Vec<Row<'a>>, Vec<String>) {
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
fn notes(metric: &v1::KernelMetric) -> IndexSet<String> {
    let in_words = |value: &v1::FieldValue| {
        let mut marks: Vec<String> = marks(value).iter().map(|mark| explained(mark)).collect();
        // The detail is about the status, or about the last flag.
        if let Some(last) = marks.last_mut()
            && !value.detail.is_empty()
        {
            *last += &format!(": {}", value.detail);
        }
        marks
    };
    metric.values.iter().flat_map(in_words).collect()
}

fn labels<'a>(metrics: &[&'a v1::KernelMetric]) -> IndexSet<&'a str> {
    let mut labels = IndexSet::new();
    for metric in metrics {
        labels.extend(metric.values.iter().filter(|value| !goes_without_saying(metric, value)).map(label_of));
    }
    if metrics.iter().flat_map(|metric| &metric.values).any(|value| value.least.is_some()) {
        labels.extend([LEAST, MOST]);
    }
    labels
}

fn goes_without_saying(metric: &v1::KernelMetric, value: &v1::FieldValue) -> bool {
    metric.unit == "%" && value.field == PEAK && value.value == Some(100.0)
}

fn label_of(value: &v1::FieldValue) -> &str {
    if value.is_total && value.field == "Value" { "Total" } else { &value.field }
}

impl Row<'_> {
    pub fn unit(&self) -> &str {
        if self.metric.counter_unit.is_empty() { &self.metric.unit } else { &self.metric.counter_unit }
    }

    pub fn field(&self, label: &str) -> Option<&v1::FieldValue> {
        self.metric.values.iter().find(|value| label_of(value) == label)
    }

    /// Blank if the metric has no such field, and a dash if that has no value.
    pub fn cell(&self, label: &str) -> String {
        match (label, self.metric.values.first(), self.field(label)) {
            (LEAST, Some(first), _) => or_dash(first.least, number),
            (MOST, Some(first), _) => or_dash(first.most, number),
            (.., Some(value)) if !goes_without_saying(self.metric, value) => with_error(value, &self.metric.unit),
            _ => String::new(),
        }
    }
}

fn with_error(value: &v1::FieldValue, unit: &str) -> String {
    // An error that is too small for the digits shown is only rounding.
    let Some((shown, error)) = value.value.zip(value.error).filter(|(shown, error)| *error > 1e-4 * shown.abs()) else {
        return or_dash(value.value, number);
    };
    let limit = if is_percent(unit) || is_percent(&value.field) { 100.0 } else { f64::INFINITY };
    let (least, most) = (shown - error, shown + error);
    let is_possible = !value.flags().any(|flag| flag == FieldFlag::OutOfRange);
    if is_possible && (least < 0.0 || most > limit) {
        return format!("{} ({} to {})", number(shown), number(least.max(0.0)), number(most.min(limit)));
    }
    format!("{} ±{}", number(shown), number(error))
}
