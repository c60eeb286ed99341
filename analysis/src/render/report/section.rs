//! A kernel's metrics as people read them: in tables, with the empty rows folded and each common note said once.

use std::borrow::Cow;

use indexmap::IndexMap;
use rocpmc_core::measure::Flag;

use super::diagnosis::labelled;
use crate::report::{FieldValue, KernelReport, MetricReport, Status, is_percent};
use crate::text::{add_number, joined, number};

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
    /// The labels of the fields that any of its rows has.
    pub fields: Vec<&'a str>,
    pub rows: Vec<Line<'a>>,
    /// Sentences for below the table: the footnotes, and the rows that were folded.
    pub endnotes: Vec<String>,
}

pub(super) struct Line<'a> {
    pub metric: &'a MetricReport<'a>,
    pub notes: String,
}

pub(super) fn of<'a>(kernel: &'a KernelReport) -> impl Iterator<Item = Section<'a>> {
    kernel.metrics.chunk_by(|a, b| is_same_title(a.table, b.table) && table_id(a) == table_id(b)).map(Section::new)
}

/// Comparing empty texts is slow on processors with AVX-512, and built-in metrics have no title.
fn is_same_title(one: &str, other: &str) -> bool {
    (one.is_empty() && other.is_empty()) || one == other
}

fn table_id<'a>(metric: &MetricReport<'a>) -> Option<&'a str> {
    // Ids are short, so a plain scan beats the searcher of `rsplit_once`.
    metric.id.bytes().rposition(|byte| byte == b'.').map(|dot| &metric.id[..dot])
}

impl<'a> Section<'a> {
    fn new(metrics: &'a [MetricReport]) -> Self {
        let mut shown = Vec::with_capacity(metrics.len());
        let mut folded: Vec<(&str, String)> = Vec::new();
        for metric in metrics {
            let label = if table_id(metric).is_some() { metric.name } else { metric.id };
            match reason_to_fold(metric) {
                Some(reason) => match folded.iter_mut().find(|(own, _)| *own == reason) {
                    Some((_, sentence)) => sentence.extend([", ", label]),
                    None => folded.push((reason, format!("{reason}: {label}"))),
                },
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
        endnotes.extend(folded.into_iter().map(|(_, sentence)| sentence + "."));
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
    let may_hide_counts =
        |flag| matches!(flag, Flag::KnownDefect | Flag::LowerBound | Flag::Clamped | Flag::SuspectZero);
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

/// Returns the rows, and the footnotes that their notes refer to.
fn with_notes<'a>(metrics: &[&'a MetricReport<'a>]) -> (Vec<Line<'a>>, Vec<String>) {
    let all_notes: Vec<Vec<Note>> = metrics.iter().map(|metric| notes(metric)).collect();
    let mut rows_with: IndexMap<&Note, usize> = IndexMap::new();
    for note in all_notes.iter().flatten() {
        *rows_with.entry(note).or_default() += 1;
    }
    let mut footnotes = Vec::new();
    let mut sign_of: Vec<(&Note, &str)> = Vec::new();
    let mut signs = FOOTNOTE_SIGNS.into_iter();
    for (note, rows) in rows_with {
        if rows == metrics.len() && rows > 1 {
            sign_of.push((note, ""));
            footnotes.push(format!("All rows: {}.", note.in_words()));
        } else if rows >= ROWS_FOR_FOOTNOTE
            && let Some(sign) = signs.next()
        {
            sign_of.push((note, sign));
            footnotes.push(format!("{sign} {}", note.in_words()));
        }
    }
    let sign = |note: &Note| sign_of.iter().find(|(own, _)| *own == note).map(|(_, sign)| *sign);
    let mut rows = Vec::with_capacity(metrics.len());
    for (metric, notes) in metrics.iter().zip(&all_notes) {
        let mut text: String = notes.iter().filter_map(sign).collect();
        let mut separator = if text.is_empty() { "" } else { " " };
        for note in notes.iter().filter(|note| sign(note).is_none()) {
            text.extend([std::mem::replace(&mut separator, "; "), &note.in_words()]);
        }
        rows.push(Line { metric, notes: text });
    }
    (rows, footnotes)
}

/// A status or a flag, with any detail.
#[derive(PartialEq, Eq, Hash)]
struct Note<'a> {
    mark: &'static str,
    /// An empty text is `None`, since comparing empty texts is slow on processors with AVX-512.
    detail: Option<Cow<'a, str>>,
}

impl Note<'_> {
    fn in_words(&self) -> String {
        let words = match self.mark {
            // Every ratio of `run --once` has this flag, and the bare word reads like a fault.
            "partial" => "partial (from some of the dispatches or ranks)".into(),
            mark => mark.replace('_', " "),
        };
        match &self.detail {
            Some(detail) => format!("{words}: {detail}"),
            None => words,
        }
    }
}

/// Returns all that is to be said about a metric's values, with no repeats.
fn notes<'a>(metric: &'a MetricReport) -> Vec<Note<'a>> {
    let mut notes = Vec::new();
    let mut previous: Option<&FieldValue> = None;
    for value in &metric.values {
        // The fields of a metric mostly have the same flags, and no detail.
        let is_plain =
            |field: &FieldValue| field.number().is_some() && field.lacking.is_empty() && field.caveat.is_empty();
        if previous
            .replace(value)
            .is_some_and(|last| last.value.flags == value.value.flags && is_plain(last) && is_plain(value))
        {
            continue;
        }
        let mut marks = value.marks().peekable();
        while let Some(mark) = marks.next() {
            // The detail is about the status, or about the last flag.
            let detail = marks.peek().is_none().then(|| value.detail()).filter(|detail| !detail.is_empty());
            let note = Note { mark, detail };
            if !notes.contains(&note) {
                notes.push(note);
            }
        }
    }
    notes
}

fn labels<'a>(metrics: &[&'a MetricReport<'a>]) -> Vec<&'a str> {
    let mut labels = Vec::new();
    for metric in metrics {
        for value in metric.values.iter().filter(|value| !goes_without_saying(metric, value)) {
            if !labels.contains(&label_of(value)) {
                labels.push(label_of(value));
            }
        }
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

impl Line<'_> {
    pub(super) fn field(&self, label: &str) -> Option<&FieldValue<'_>> {
        self.metric.values.iter().find(|value| label_of(value) == label)
    }

    /// Appends the cell of a column: nothing if the metric has no such field, and a dash if the field has no value.
    pub(super) fn add_cell(&self, label: &str, text: &mut String) {
        let over_ranks = self.metric.values.first().and_then(|first| first.over_ranks);
        let number = match (label, self.field(label)) {
            (LEAST, _) => over_ranks.map(|spread| spread.least),
            (MOST, _) => over_ranks.map(|spread| spread.most),
            (_, Some(value)) if !goes_without_saying(self.metric, value) => match value.number().zip(value.value.error)
            {
                // An error that is too small for the digits shown is only rounding.
                Some((shown, error)) if error > 1e-4 * shown.abs() => {
                    return text.push_str(&with_error(shown, error, value, self.metric.unit));
                }
                _ => value.number(),
            },
            _ => return,
        };
        match number {
            Some(number) => add_number(number, text),
            None => text.push('-'),
        }
    }
}

fn with_error(shown: f64, error: f64, value: &FieldValue, unit: &str) -> String {
    let limit = if is_percent(unit) || is_percent(value.field) { 100.0 } else { f64::INFINITY };
    let (least, most) = (shown - error, shown + error);
    let is_possible = !value.value.flags.contains(&Flag::OutOfRange);
    if is_possible && (least < 0.0 || most > limit) {
        return format!("{} ({} to {})", number(shown), number(least.max(0.0)), number(most.min(limit)));
    }
    // An error is itself an estimate, so two digits say all that is known of it.
    let rounded = format!("{error:.1e}").parse().unwrap_or(error);
    format!("{} ±{}", number(shown), number(rounded))
}
