//! Metrics per kernel, as a table, as CSV and as a web page; and the wording that they share.

pub mod csv;
pub mod page;
mod roofline;
pub mod table;

use indexmap::IndexSet;

use super::{arch_label, count, joined};
use crate::api::v1;

/// Metrics that share a table, and the fields that any of them has.
struct Section<'a> {
    title: String,
    fields: IndexSet<&'a str>,
    metrics: &'a [v1::KernelMetric],
}

fn sections(kernel: &v1::KernelReport) -> impl Iterator<Item = Section<'_>> {
    let table_id = |metric: &v1::KernelMetric| metric.id.rsplit_once('.').map(|(table, _)| table.to_owned());
    kernel.metrics.chunk_by(move |a, b| a.table == b.table && table_id(a) == table_id(b)).map(move |metrics| Section {
        title: joined(table_id(&metrics[0]).iter().chain([&metrics[0].table]), " "),
        fields: metrics.iter().flat_map(|metric| &metric.values).map(|value| &*value.field).collect(),
        metrics,
    })
}

fn field<'a>(metric: &'a v1::KernelMetric, label: &str) -> Option<&'a v1::FieldValue> {
    metric.values.iter().find(|value| value.field == label)
}

/// The text of a metric's cell: blank if it has no such field, and a dash if that has no value.
fn cell(metric: &v1::KernelMetric, label: &str) -> String {
    field(metric, label).map(|value| or_dash(value.value, number)).unwrap_or_default()
}

fn or_dash(value: Option<f64>, show: fn(f64) -> String) -> String {
    value.map_or_else(|| "-".into(), show)
}

fn title(report: &v1::Report) -> String {
    let gpu =
        joined([&report.product, &arch_label(&report.arch, report.mock)].iter().filter(|name| !name.is_empty()), ", ");
    let kernels = count(report.kernels.len() + report.more_kernels as usize, "kernel");
    format!("{kernels} on {gpu}")
}

fn left_out(report: &v1::Report) -> Option<String> {
    let more = Some(report.more_kernels as usize).filter(|more| *more > 0)?;
    Some(format!("{} not shown; raise --top, or choose with --kernel.", count(more, "more kernel")))
}

/// The GPU that a kernel ran on, and its process unless that was the GPU's first.
fn place(kernel: &v1::KernelReport) -> String {
    if kernel.process == 1 { kernel.gpu.clone() } else { format!("{}, process {}", kernel.gpu, kernel.process) }
}

/// The status of a field that has no value, or else its flags: the enum's names, in lower case and without prefix.
fn marks(value: &v1::FieldValue) -> Vec<String> {
    let short = |name: &str| name.splitn(3, '_').last().unwrap_or(name).to_ascii_lowercase();
    match value.status() {
        v1::FieldStatus::Ok => value.flags().map(|flag| short(flag.as_str_name())).collect(),
        status => vec![short(status.as_str_name())],
    }
}

/// All that is to be said about a metric's values, in words.
fn notes(metric: &v1::KernelMetric) -> String {
    let in_words = |value: &v1::FieldValue| {
        let detail = if value.detail.is_empty() { String::new() } else { format!(": {}", value.detail) };
        marks(value).into_iter().map(move |mark| mark.replace('_', " ") + &detail)
    };
    joined(metric.values.iter().flat_map(in_words).collect::<IndexSet<_>>(), "; ")
}

/// Four digits or more, with an SI prefix from a million up.
fn number(value: f64) -> String {
    let prefixes = [(1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M")];
    let (scale, prefix) = prefixes.into_iter().find(|(scale, _)| value.abs() >= *scale).unwrap_or((1.0, ""));
    if value != 0.0 && !(1e-4..1e19).contains(&value.abs()) {
        return format!("{value:.2e}");
    }
    let decimals = (3.0 - (value / scale).abs().log10().floor()).clamp(0.0, 7.0) as usize;
    let digits = format!("{:.decimals$}", value / scale);
    format!("{}{prefix}", if decimals > 0 { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits })
}

fn time(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "us")];
    let (scale, unit) = units.into_iter().find(|(scale, _)| seconds >= *scale).unwrap_or((1e-9, "ns"));
    format!("{} {unit}", number(seconds / scale))
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_four_digits_and_small_ones_are_not_zero() {
        let shown = [0.0, 100.0, 35.0799, 22630.4, 1.6384e12, -0.012345, 3e-9].map(number);
        assert_eq!(shown, ["0", "100", "35.08", "22630", "1.638T", "-0.01235", "3.00e-9"]);
    }
}
