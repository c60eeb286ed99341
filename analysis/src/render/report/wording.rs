//! The wording that the table and the page share.

use std::collections::HashMap;

use crate::recording::Recording;
use crate::recording::region;
use crate::report::{By, Captured, KernelReport, Location, Ranks, Report, names};
use crate::text::{arch_label, count, joined, number, or_dash, time};

/// Kernels' names, short enough to read and still distinct.
#[derive(Default)]
pub(crate) struct ShortNames(HashMap<String, String>);

impl ShortNames {
    pub(crate) fn new<'a>(kernels: impl Iterator<Item = &'a KernelReport<'a>>) -> Self {
        Self(names::shorten(kernels.map(|kernel| names::without_suffix(&kernel.name))))
    }

    /// Shortens the names among all those of `recording`, so that a kernel's is the same whichever others are shown.
    pub(crate) fn among_all(recording: &Recording) -> Self {
        Self(names::shorten(recording.kernel_names().into_iter().map(names::without_suffix)))
    }

    pub(crate) fn of(&self, kernel: &KernelReport) -> &str {
        &self.0[names::without_suffix(&kernel.name)]
    }
}

pub(crate) fn title(report: &Report) -> String {
    let kernels = count(report.kernels.len() + report.more_kernels, entry_noun(report));
    let how = match report.by {
        By::Region => ", counted once in each region,",
        _ if report.kernels.iter().any(|kernel| !kernel.run.is_empty()) => ", counted once in each run,",
        _ => "",
    };
    format!("{kernels}{how} on {}", gpu_name(report))
}

pub(crate) fn gpu_name(report: &Report) -> String {
    joined([&report.product, &arch_label(&report.arch, report.mock)].iter().filter(|name| !name.is_empty()), ", ")
}

fn entry_noun(report: &Report) -> &'static str {
    match report.by {
        By::Shape => "launch shape",
        By::Dispatch => "kernel execution",

        _ => "kernel",
    }
}

pub(crate) fn left_out(report: &Report) -> Option<String> {
    let more = Some(report.more_kernels).filter(|more| *more > 0)?;
    // The tree of regions lists them all.
    let how = if report.by == By::Region { " in detail" } else { "" };
    Some(format!(
        "{} not shown{how}; raise --top, or choose with --kernel.",
        count(more, &format!("more {}", entry_noun(report)))
    ))
}

pub(crate) fn hidden_metrics(hidden: usize) -> Option<String> {
    (hidden > 0).then(|| format!("--details shows {} for each kernel.", count(hidden, "more metric")))
}

/// Where an entry ran, and what sets it apart from the other entries of its kernel.
pub(crate) fn place(report: &Report, kernel: &KernelReport) -> String {
    let place = match (&kernel.ranks, kernel.rank) {
        (Some(ranks), _) => members(ranks),
        (None, Some(rank)) => format!("{}, rank {rank}", kernel.gpu),
        (None, None) if kernel.process > 1 && kernel.run.is_empty() => {
            format!("{}, process {}", kernel.gpu, kernel.process)
        }
        (None, None) => kernel.gpu.clone(),
    };
    let place = if kernel.run.is_empty() { place } else { format!("{place}, run {}", kernel.run) };
    match (report.by, kernel.grid_size, kernel.dispatch) {
        (By::Shape, Some(grid), _) => {
            format!("{place}, {grid} items in groups of {}", or_dash(kernel.workgroup_size, number))
        }
        (By::Dispatch, _, Some(dispatch)) => format!("{place}, dispatch {dispatch}"),
        _ => place,
    }
}

/// What an entry is summed over. Processes are called ranks only if they are known to be.
fn members(ranks: &Ranks) -> String {
    let Ranks { count, processes, .. } = *ranks;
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
pub(crate) fn remarks(report: &Report, kernel: &KernelReport) -> Vec<String> {
    let mut remarks = Vec::new();
    if !kernel.region.is_empty() {
        remarks.push(format!("In {}.", region::shown(&kernel.region)));
    }
    if !kernel.run.is_empty() {
        remarks.push(format!("From the run {}.", kernel.run));
    }
    if let Some(ranks) = &kernel.ranks {
        remarks.push(format!("Values are medians over {}; --by rank shows each.", members(ranks)));
        if let (Some(seconds), Some(slowest)) = (ranks.seconds, &ranks.slowest) {
            let [least, median, most] = [seconds.least, seconds.median, seconds.most].map(time);
            let slowest = name_of_rank(slowest);
            remarks.push(format!("Time of each: least {least}, median {median}, most {most}, in {slowest}."));
        }
    }
    if let Some(error) = kernel.seconds_error {
        let accuracy = if error > 0.0 { format!("may be {} off", time(error)) } else { "is an estimate".into() };
        remarks.push(format!("Only some dispatches were timed, so its total time {accuracy}."));
    }
    if let Some(captured) = kernel.captured {
        remarks.extend(remarks_on_captures(kernel, captured));
    }
    if let Some(grids) = kernel.differing_grids {
        let (least, most) = (grids.least, grids.most);
        remarks.push(format!("Its launches have from {least} to {most} work items; --by shape splits them."));
    }
    if !kernel.difference.is_empty() {
        remarks.push(format!("The runs differ: {}.", kernel.difference));
    }
    if !kernel.facts.is_empty() && report.by != By::Dispatch {
        let facts = kernel.facts.iter().map(|fact| format!("{} {}", fact.name, number(fact.value)));
        remarks.push(format!("Its GPU differs from the first kernel's: {}.", joined(facts, ", ")));
    }
    remarks
}

fn remarks_on_captures(
    kernel: &KernelReport,
    Captured { dispatches, seconds, unseen_dispatches }: Captured,
) -> Vec<String> {
    if dispatches == 0 {
        return vec!["No capture saw it, so it has times and no counters. Capture while it runs.".into()];
    }
    let outside = (kernel.dispatches as u64).saturating_sub(dispatches);
    let each_outside = time((kernel.seconds.unwrap_or(seconds) - seconds) / outside as f64);
    let mut remarks = vec![format!(
        "Outside captures, {outside} dispatches took {each_outside} each. Its rates are of the {dispatches} in captures, \
         which were serialised and took {} each.",
        time(seconds / dispatches as f64)
    )];
    if unseen_dispatches > 0 {
        remarks.push(format!(
            "Of its dispatches, {unseen_dispatches} have shapes that no capture saw, so its values are not theirs and it \
             has no totals; --by shape has those of the others."
        ));
    }
    remarks
}

pub(crate) fn name_of_rank(location: &Location) -> String {
    let Location { gpu, process, rank, host } = location;
    let name = rank.map_or_else(|| format!("process {process}"), |rank| format!("rank {rank}"));
    if host.is_empty() { format!("{name} on {gpu}") } else { format!("{name} on {host}, {gpu}") }
}
