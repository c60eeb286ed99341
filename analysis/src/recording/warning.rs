//! What a reader of a recording must know about how its files were understood.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use super::manifest::run_state::Incomplete;

/// A list in a message is cut after this many names.
const MAX_LISTED: usize = 8;

/// Tells of something that a recording lacks or leaves open, and what that does to its values.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Warning {
    #[error(
        "these are {} separate runs ({}), so each is shown on its own; if they are ranks of one launch, add them up with \
         --as-ranks",
        .0.len(), listed(.0)
    )]
    SeparateRuns(Vec<String>),
    #[error("in {run}, {warning}")]
    InRun { run: String, warning: Box<Warning> },
    #[error(
        "nothing was recorded for {} of {count}{}",
        ranks_in(ranks), if passes.is_empty() { String::new() } else { format!(" in {}", listed(passes)) }
    )]
    MissingRanks { ranks: Vec<RangeInclusive<u32>>, count: u32, passes: Vec<String> },
    #[error("pass {0} has not finished; to resume, repeat `rocpmc run` with this folder")]
    UnfinishedPass(usize),
    #[error("{0}")]
    Incomplete(Incomplete),
    #[error("rocprofv3 did not record {} in pass {pass}", counters.join(", "))]
    DroppedCounters { counters: Vec<String>, pass: usize },
    #[error("{} has no recording in it", .0.display())]
    EmptyFolder(PathBuf),
    #[error("a file was skipped: {0}")]
    SkippedFile(String),
    #[error(
        "the passes ran on different hosts or GPUs, or with different numbers of processes, so it is not known which \
         process is which; each is shown on its own, and no value mixes them. To pair them, record each rank into a \
         folder such as rank_%rank%"
    )]
    UnpairedProcesses,
    #[error(
        "the passes launched kernels in different ranges, so the regions are those of one pass, and lack the counters of \
         others; give the ranges the same names in every run, or record with `rocpmc run --once`"
    )]
    RegionsDiffer,
    #[error(
        "in {pass} a dispatch has a counter more than once, as under kernel replay; those values are averaged, and \
         {ALL_MIXED}"
    )]
    MergedReplays { pass: String },
    #[error("{} does not say which counters were collected together, so {ALL_MIXED}", .0.display())]
    MergedPasses(PathBuf),
    #[error("{} is missing, so {ALL_MIXED}", .0.display())]
    NoPerfmon(PathBuf),
    #[error("the measured peaks are left out: {0}")]
    UnreadablePeaks(String),
    /// `first` and so many other processes or kernels have this shortfall.
    #[error("{} {first}{}; {}", shortfall.problem(), and_more(*others), shortfall.consequence())]
    Shortfall { shortfall: Shortfall, first: String, others: usize },
}

impl Warning {
    /// Returns the stable code of the warning, which is the name of its variant.
    pub fn code(&self) -> &'static str {
        match self {
            Self::InRun { warning, .. } => warning.code(),
            other => other.into(),
        }
    }

    /// Says which run it is about, unless `run` is empty, as the name of a recording's only run is.
    pub(super) fn in_run(self, run: &str) -> Self {
        if run.is_empty() { self } else { Self::InRun { run: run.into(), warning: self.into() } }
    }
}

fn listed(names: &[String]) -> String {
    let (shown, others) = names.split_at(names.len().min(MAX_LISTED));
    shown.join(", ") + &and_more(others.len())
}

fn ranks_in(gaps: &[RangeInclusive<u32>]) -> String {
    let words = |gap: &RangeInclusive<u32>| match (gap.start(), gap.end()) {
        (first, last) if first == last => first.to_string(),
        (first, last) => format!("{first} to {last}"),
    };
    let noun = if matches!(gaps, [only] if only.start() == only.end()) { "rank" } else { "ranks" };
    format!("{noun} {}", listed(&Vec::from_iter(gaps.iter().map(words))))
}

const ALL_MIXED: &str = "every metric of several counters is marked as mixing passes";

/// Says what a process or a kernel lacks, in a run in which the passes took turns. Warnings come in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shortfall {
    CutShort,
    Failed,
    /// It ended while kernels that it had launched were still to run.
    Unfinished,
    CaptureTrouble,
    /// It had more stacks of ranges than are kept apart, and a region was chosen.
    RangesMerged,
    NeverCounted,
    /// It has dispatches in the chosen range, of which none was counted.
    MissedByRange,
    TooFewDispatches,
}

impl Shortfall {
    fn problem(self) -> &'static str {
        match self {
            Self::CutShort => "the last moments may be missing for",
            Self::Failed => "counting failed in",
            Self::Unfinished => "dispatches had not finished at the end of",
            Self::CaptureTrouble => "captures did not go as asked in",
            Self::RangesMerged => "the later ranges lost their names in",
            Self::NeverCounted => "no counts came for",
            Self::MissedByRange => "no chosen dispatch was counted of",
            Self::TooFewDispatches => "there were too few dispatches for every metric of",
        }
    }

    fn consequence(self) -> &'static str {
        match self {
            Self::CutShort => "it is still running, or crashed, was killed or called `_exit`",
            Self::Failed => "later dispatches are missing",
            Self::Unfinished => "those are left out",
            Self::CaptureTrouble => "every dispatch was still timed",
            Self::RangesMerged => "their dispatches are left out; keep step numbers out of the names of ranges",
            Self::NeverCounted => "it was launched, but is not shown",
            Self::MissedByRange => "it is not shown unless the range is wider",
            Self::TooFewDispatches => {
                "for the rest, launch it once for each pass, ask for fewer metrics, or have `rocpmc run` replay the \
                 program, as it does by default"
            }
        }
    }
}

/// Returns what follows the first of several names in a message.
pub(crate) fn and_more(others: usize) -> String {
    if others == 0 { String::new() } else { format!(" and {others} more") }
}
