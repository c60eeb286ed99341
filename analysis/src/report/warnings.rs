//! What a report's reader has to know about the whole of it.

use std::collections::{BTreeSet, HashSet};
use std::iter;

use indexmap::IndexSet;

use super::{KernelReport, Notice, launches, names};
use crate::recording::manifest::{Manifest, pass_folder};
use crate::recording::{Recording, and_more};
use rocpmc_core::request::name::{self, Name};

/// What a run planned and did not get. rocprofv3 drops a counter that it does not know, and carries on.
pub(crate) fn shortfalls(recording: &Recording, manifest: &Manifest) -> Vec<String> {
    if let Some((some, all)) = manifest.fewer_ranks(&recording.path).zip(manifest.ranks) {
        return vec![format!("only {some} of {all} ranks recorded in this folder")];
    }
    if manifest.once {
        // Its files say for themselves what they lack.
        return Vec::new();
    }
    let unfinished = manifest.unfinished(&recording.path);
    let mut shortfalls = Vec::new();
    for (number, planned) in (1..).zip(&manifest.passes) {
        if unfinished.contains(&number) {
            shortfalls.push(format!("pass {number} has not finished; to resume, repeat `rocpmc run` with this folder"));
            continue;
        }
        let pass = recording.passes.iter().position(|pass| pass.name == pass_folder(number));
        let recorded: HashSet<&str> =
            recording.counters(|own| Some(own) == pass).into_iter().map(|name| &**name).collect();
        let names = planned.counters.iter().filter_map(|name| Some(Name { device: None, ..Name::parse(name).ok()? }));
        let dropped = name::abbreviate(names.filter(|name| !recorded.contains(&*name.to_string())));
        if !dropped.is_empty() {
            shortfalls.push(format!("rocprofv3 did not record {} in pass {number}", dropped.join(", ")));
        }
    }
    shortfalls
}

pub(crate) fn of_differences(kernels: &[KernelReport]) -> Option<String> {
    let mut differing = kernels.iter().filter_map(|kernel| Some((&kernel.name, kernel.difference.as_ref()?)));
    let (name, difference) = differing.next()?;
    let (name, more) = (names::bare(name), and_more(differing.count()));
    Some(format!("the runs differ for {name:.80} ({difference}){more}; no value mixes such passes"))
}

/// It covers the kernels that are not shown too, since one that has no time comes last.
pub(crate) fn of_durations(recording: &Recording) -> Vec<String> {
    let (mut partly, mut wholly) = (IndexSet::new(), IndexSet::new());
    for (id, kernel) in recording.kernels.iter().filter(|(_, kernel)| kernel.exact_seconds().is_none()) {
        if launches::seconds(iter::once(kernel)).is_some() {
            partly.insert(&id.name);
        } else {
            wholly.insert(&id.name);
        }
    }
    let mut warnings = Vec::new();
    for (kernels, which, consequence) in [
        (partly, "some", "their time is estimated from the other dispatches"),
        (wholly, "the", "a kernel with no time comes last, and the others' shares leave it out"),
    ] {
        if let Some(first) = kernels.first() {
            let (name, more) = (names::bare(first), and_more(kernels.len() - 1));
            warnings.push(format!(
                "{which} dispatches of {name:.80}{more} have no duration, as their timestamps are absent, equal, or \
                 rounded by a spreadsheet; {consequence}"
            ));
        }
    }
    warnings
}

pub(crate) fn of_shapes(kernels: &[KernelReport]) -> Option<Notice> {
    let mut differing = kernels.iter().filter(|kernel| kernel.differing_grids.is_some());
    Some(Notice::DifferingShapes { kernel: names::bare(&differing.next()?.name), others: differing.count() })
}

/// `silent` has the counters that read zero and cannot have.
pub(crate) fn of_zeros(silent: BTreeSet<&str>) -> Option<String> {
    let first = silent.first()?;
    let more = if silent.len() > 1 { format!(" and {} more counters", silent.len() - 1) } else { String::new() };
    Some(format!(
        "{first}{more} read 0 in every kernel, which cannot be true, so their values are withheld; most likely the GPU \
         was not in a stable power state: as root, write profile_standard to its power_dpm_force_performance_level in \
         /sys/class/drm, and record again"
    ))
}
