//! What a report's reader has to know about the whole of it.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::iter;

use indexmap::IndexSet;

use super::entries::{Entry, Member};
use super::zeros::MissingWaves;
use super::{KernelReport, launches, names};
use crate::recording::{Kernel, Recording, and_more};
use rocpmc_core::catalog::Release;

/// A warning about a report as a whole. A variant's name is its stable code.
#[derive(Clone, Debug, thiserror::Error, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Warning {
    #[error("known defect: {0}")]
    KnownDefect(String),
    #[error(
        "{first}{} read 0 in every kernel, which cannot be true, so their values are withheld; {}",
        if *others > 0 { format!(" and {others} more counters") } else { String::new() },
        likely_cause(*needs_stable_power)
    )]
    NotCounting { first: String, others: usize, needs_stable_power: bool },
    #[error(
        "{first}{} read 0 in every kernel; unless the kernels really had no such events, {}",
        if *others > 0 { format!(" and {others} more counters") } else { String::new() },
        likely_cause(true)
    )]
    SuspectZeros { first: String, others: usize },
    #[error(
        "SQ_WAVES counted far fewer waves than {kernel:.80}{} launched, so the shader counters and the zeros of that \
         pass are withheld; {}",
        and_more(*others),
        likely_cause(*needs_stable_power)
    )]
    MissingWaves { kernel: String, others: usize, needs_stable_power: bool },
    #[error(
        "kernels named {kernel:.80}{} differ in their registers, as after autotuning, and their values are averaged; \
         split them with --by shape",
        and_more(*others)
    )]
    DifferingRegisters { kernel: String, others: usize },
    #[error("the runs differ for {kernel:.80} ({difference}){}; no value mixes such passes", and_more(*others))]
    RunsDiffer { kernel: String, difference: String, others: usize },
    #[error(
        "some dispatches of {kernel:.80}{} {NO_DURATION}; their time is estimated from the other dispatches",
        and_more(*others)
    )]
    PartlyTimed { kernel: String, others: usize },
    #[error(
        "the dispatches of {kernel:.80}{} {NO_DURATION}; a kernel with no time comes last, and the others' shares \
         leave it out",
        and_more(*others)
    )]
    NotTimed { kernel: String, others: usize },
    #[error("the facts of a typical {arch} are assumed; correct them with --fact")]
    TypicalFacts { arch: String },
    #[error(
        "the recording does not say which ROCm made it; if that was {fixed_in} or later, give it with --rocm-version"
    )]
    UnknownRelease { fixed_in: Release },
    #[error("the recording is from a {arch}, and is read as such")]
    OtherArchitecture { arch: String },
    #[error("kernels on {} are left out, as they ran on a {arch}; choose that with --arch {arch}", gpus.join(", "))]
    GpusLeftOut { arch: String, gpus: Vec<String> },
    #[error(
        "kernels on {} are left out, as the recording does not say what they ran on; name that with --arch",
        gpus.join(", ")
    )]
    UnknownGpus { gpus: Vec<String> },
    #[error(
        "the launches of {kernel:.80}{} differ tenfold or more in size; split them with --by shape",
        and_more(*others)
    )]
    DifferingShapes { kernel: String, others: usize },
}

fn likely_cause(needs_stable_power: bool) -> &'static str {
    if needs_stable_power {
        "most likely the GPU was not in a stable power state: as root, write profile_standard to its \
         power_dpm_force_performance_level in /sys/class/drm, and record again"
    } else {
        "check that no other profiler or monitor uses the GPU's counters, and record again"
    }
}

const NO_DURATION: &str = "have no duration, as their timestamps are absent, equal, or rounded by a spreadsheet";

pub(crate) fn of_differences(kernels: &[KernelReport]) -> Option<Warning> {
    let mut differing = kernels.iter().filter(|kernel| !kernel.difference.is_empty());
    let KernelReport { name, difference, .. } = differing.next()?;
    Some(Warning::RunsDiffer { kernel: names::bare(name), difference: difference.clone(), others: differing.count() })
}

/// The warnings cover the kernels that are not shown too, since one that has no time comes last.
pub(crate) fn of_durations(recording: &Recording) -> impl Iterator<Item = Warning> {
    let (mut partly, mut wholly) = (IndexSet::new(), IndexSet::new());
    for (id, kernel) in recording.kernels.iter().filter(|(_, kernel)| kernel.exact_seconds().is_none()) {
        if launches::seconds(iter::once(kernel)).is_some() {
            partly.insert(&id.name);
        } else {
            wholly.insert(&id.name);
        }
    }
    let summary = |kernels: IndexSet<&String>| Some((names::bare(kernels.first()?), kernels.len() - 1));
    let partly = summary(partly).map(|(kernel, others)| Warning::PartlyTimed { kernel, others });
    partly.into_iter().chain(summary(wholly).map(|(kernel, others)| Warning::NotTimed { kernel, others }))
}

pub(crate) fn of_shapes(kernels: &[KernelReport]) -> Option<Warning> {
    let mut differing = kernels.iter().filter(|kernel| kernel.differing_grids.is_some());
    Some(Warning::DifferingShapes { kernel: names::bare(&differing.next()?.name), others: differing.count() })
}

/// `silent` has the counters that read zero and cannot have.
pub(crate) fn of_zeros(silent: BTreeSet<&str>, needs_stable_power: bool) -> Option<Warning> {
    Some(Warning::NotCounting { first: silent.first()?.to_string(), others: silent.len() - 1, needs_stable_power })
}

/// `suspect` has the counters that read zero, and may have been switched off.
pub(crate) fn of_suspect_zeros(suspect: BTreeSet<&str>) -> Option<Warning> {
    Some(Warning::SuspectZeros { first: suspect.first()?.to_string(), others: suspect.len() - 1 })
}

/// Says what is wrong with the launches of one entry.
pub(crate) struct LaunchFaults<'a> {
    name: &'a str,
    lacks_waves: bool,
    has_differing_registers: bool,
}

impl<'a> LaunchFaults<'a> {
    /// `kernels` are those of the entry's members.
    pub(crate) fn of(entry: &Entry<'a>, kernels: &[Cow<Kernel>]) -> Self {
        let lacks_waves = |(member, kernel): (&Member, &Cow<Kernel>)| {
            kernel.runs.iter().any(|run| !MissingWaves::of(run, &member.gpu).is_empty())
        };
        Self {
            name: &entry.members[0].id.name,
            lacks_waves: entry.members.iter().zip(kernels).any(lacks_waves),
            has_differing_registers: Entry::has_differing_registers(kernels),
        }
    }
}

/// Warns of entries whose waves contradict their launches, and of entries that stand for several compiled kernels.
pub(crate) fn of_launches(entries: &[LaunchFaults], needs_stable_power: bool) -> impl Iterator<Item = Warning> {
    let summary = |applies: fn(&LaunchFaults) -> bool| {
        let names: IndexSet<&str> = entries.iter().filter(|entry| applies(entry)).map(|entry| entry.name).collect();
        Some((names::bare(names.first()?), names.len() - 1))
    };
    let missing = summary(|entry| entry.lacks_waves);
    let differing = summary(|entry| entry.has_differing_registers);
    let missing = missing.map(|(kernel, others)| Warning::MissingWaves { kernel, others, needs_stable_power });
    missing.into_iter().chain(differing.map(|(kernel, others)| Warning::DifferingRegisters { kernel, others }))
}
