//! A report as CSV: a row per kernel, metric and field.

use super::marks;
use crate::api::v1;
use crate::cli::render;

const HEADINGS: [&str; 13] = [
    "kernel",
    "metric_id",
    "name",
    "field",
    "value",
    "status",
    "unit",
    "detail",
    "passes",
    "gpu",
    "process",
    "dispatches",
    "mock",
];

pub fn text(report: &v1::Report) -> String {
    let metrics = report.kernels.iter().flat_map(|kernel| kernel.metrics.iter().map(move |metric| (kernel, metric)));
    let rows =
        metrics.flat_map(|(kernel, metric)| metric.values.iter().map(move |value| row(report, kernel, metric, value)));
    render::csv(std::iter::once(HEADINGS.map(Into::into)).chain(rows))
}

fn row(
    report: &v1::Report,
    kernel: &v1::KernelReport,
    metric: &v1::KernelMetric,
    value: &v1::FieldValue,
) -> [String; HEADINGS.len()] {
    let marks = marks(value);
    [
        kernel.name.clone(),
        metric.id.clone(),
        metric.name.clone(),
        value.field.clone(),
        value.value.map(|number| number.to_string()).unwrap_or_default(),
        if marks.is_empty() { "ok".into() } else { marks.join(" ") },
        metric.unit.clone(),
        value.detail.clone(),
        metric.passes.join(" "),
        kernel.gpu.clone(),
        kernel.process.to_string(),
        kernel.dispatches.to_string(),
        report.mock.to_string(),
    ]
}
