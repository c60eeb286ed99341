//! Metrics per kernel, as a table, as CSV, as JSON and as a web page; and the wording that they share.

pub mod csv;
pub mod diagnosis;
pub mod json;
pub mod page;
pub mod roofline;
mod section;
pub mod table;
pub mod traffic;

use std::collections::HashMap;

use rocpmc_analysis::report::names;

use super::{arch_label, count, joined};
use crate::api::v1;

/// A format. A report is written an entry at a time, so that its size does not decide the memory that it takes.
pub trait Renderer: Sync {
    /// The entries of `report` have no metrics, here and below, and a diagnosis only in the formats for people.
    fn start(&self, report: &v1::Report) -> String;
    /// `number` counts from 1.
    fn entry(&self, report: &v1::Report, number: usize, kernel: &v1::KernelReport) -> String;
    fn end(&self, _report: &v1::Report) -> String {
        String::new()
    }
}

/// Kernels' names, short enough to read and still distinct.
pub struct ShortNames(HashMap<String, String>);

impl ShortNames {
    pub fn new<'a>(kernels: impl Iterator<Item = &'a v1::KernelReport>) -> Self {
        Self(names::shorten(kernels.map(|kernel| names::without_suffix(&kernel.name))))
    }

    pub fn of(&self, kernel: &v1::KernelReport) -> &str {
        &self.0[names::without_suffix(&kernel.name)]
    }
}

pub fn or_dash(value: Option<f64>, show: fn(f64) -> String) -> String {
    value.map_or_else(|| "-".into(), show)
}

fn title(report: &v1::Report) -> String {
    let kernels = count(report.kernels.len() + report.more_kernels as usize, entry_noun(report));
    format!("{kernels} on {}", gpu_name(report))
}

pub fn gpu_name(report: &v1::Report) -> String {
    joined([&report.product, &arch_label(&report.arch, report.mock)].iter().filter(|name| !name.is_empty()), ", ")
}

fn seconds_of_dispatch(kernel: &v1::KernelReport) -> Option<f64> {
    Some(kernel.seconds? / f64::from(kernel.dispatches))
}

fn entry_noun(report: &v1::Report) -> &'static str {
    match report.by() {
        v1::By::Shape => "launch shape",
        v1::By::Dispatch => "kernel execution",
        _ => "kernel",
    }
}

fn left_out(report: &v1::Report) -> Option<String> {
    let more = Some(report.more_kernels as usize).filter(|more| *more > 0)?;
    Some(format!(
        "{} not shown; raise --top, or choose with --kernel.",
        count(more, &format!("more {}", entry_noun(report)))
    ))
}

/// Where an entry ran, and what sets it apart from the other entries of its kernel.
fn place(report: &v1::Report, kernel: &v1::KernelReport) -> String {
    let place = match (&kernel.ranks, kernel.rank) {
        (Some(ranks), _) => members(ranks),
        (None, Some(rank)) => format!("{}, rank {rank}", kernel.gpu),
        (None, None) if kernel.process > 1 => format!("{}, process {}", kernel.gpu, kernel.process),
        (None, None) => kernel.gpu.clone(),
    };
    match (report.by(), kernel.grid_size, kernel.dispatch) {
        (v1::By::Shape, Some(grid), _) => {
            format!("{place}, {grid} items in groups of {}", or_dash(kernel.workgroup_size, number))
        }
        (v1::By::Dispatch, _, Some(dispatch)) => format!("{place}, dispatch {dispatch}"),
        _ => place,
    }
}

/// What an entry is summed over. Processes are called ranks only if they are known to be.
fn members(ranks: &v1::Ranks) -> String {
    let v1::Ranks { count, processes, .. } = *ranks;
    let noun = if ranks.slowest.as_ref().is_some_and(|slowest| slowest.rank.is_some()) { "ranks" } else { "processes" };
    if processes == 1 {
        format!("{count} GPUs")
    } else if processes < count {
        format!("{count} GPUs of {processes} {noun}")
    } else {
        format!("{count} {noun}")
    }
}

/// Sentences on what an entry is made of, to be read before its metrics.
fn remarks(report: &v1::Report, kernel: &v1::KernelReport) -> Vec<String> {
    let mut remarks = Vec::new();
    if let Some(ranks) = &kernel.ranks {
        remarks.push(format!("Values are medians over {}; --by rank shows each.", members(ranks)));
        if let (Some(seconds), Some(slowest)) = (ranks.seconds, &ranks.slowest) {
            let [least, median, most] = [seconds.least, seconds.median, seconds.most].map(time);
            let slowest = name_of_rank(slowest);
            remarks.push(format!("Time of each: least {least}, median {median}, most {most}, in {slowest}."));
        }
    }
    if let Some(error) = kernel.seconds_error {
        let doubt = if error > 0.0 { format!("may be {} off", time(error)) } else { "is an estimate".into() };
        remarks.push(format!("Only some dispatches were timed, so its total time {doubt}."));
    }
    if let Some(grids) = kernel.differing_grids {
        let (least, most) = (grids.least, grids.most);
        remarks.push(format!("Its launches have from {least} to {most} work items; --by shape splits them."));
    }
    if !kernel.difference.is_empty() {
        remarks.push(format!("The runs differ: {}.", kernel.difference));
    }
    if !kernel.facts.is_empty() && report.by() != v1::By::Dispatch {
        let facts = kernel.facts.iter().map(|fact| format!("{} {}", fact.name, number(fact.value)));
        remarks.push(format!("Its GPU differs from the first kernel's: {}.", joined(facts, ", ")));
    }
    remarks
}

fn name_of_rank(location: &v1::Location) -> String {
    let v1::Location { gpu, process, rank, host } = location;
    let name = rank.map_or_else(|| format!("process {process}"), |rank| format!("rank {rank}"));
    if host.is_empty() { format!("{name} on {gpu}") } else { format!("{name} on {host}, {gpu}") }
}

/// The status of a field that has no value, or else its flags: the enum's names, in lower case and without prefix.
fn marks(value: &v1::FieldValue) -> Vec<String> {
    match value.status() {
        v1::FieldStatus::Ok => value.flags().map(|flag| short_name(flag.as_str_name(), "FIELD_FLAG_")).collect(),
        status => vec![short_name(status.as_str_name(), "FIELD_STATUS_")],
    }
}

/// The name of an enum's value, in lower case and without its `prefix`.
pub fn short_name(name: &str, prefix: &str) -> String {
    name.trim_start_matches(prefix).to_ascii_lowercase()
}

/// Four digits or more, with an SI prefix from a million up.
pub fn number(value: f64) -> String {
    let prefixes = [(1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M")];
    let (scale, prefix) = prefixes.into_iter().find(|(scale, _)| value.abs() >= *scale).unwrap_or((1.0, ""));
    if value != 0.0 && !(1e-4..1e19).contains(&value.abs()) {
        return format!("{value:.2e}");
    }
    let decimals = (3.0 - (value / scale).abs().log10().floor()).clamp(0.0, 7.0) as usize;
    let digits = format!("{:.decimals$}", value / scale);
    format!("{}{prefix}", if decimals > 0 { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits })
}

pub fn time(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "us")];
    let (scale, unit) = units.into_iter().find(|(scale, _)| seconds >= *scale).unwrap_or((1e-9, "ns"));
    format!("{} {unit}", number(seconds / scale))
}

pub fn percent(share: f64) -> String {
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
