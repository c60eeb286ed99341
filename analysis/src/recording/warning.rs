//! What a reader of a recording must know about how its files were understood.

use std::path::PathBuf;

use rocpmc_core::files;

/// Tells of something that a recording lacks or leaves open, and what that does to its values.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Warning {
    #[error(
        "the passes ran on different hosts or GPUs, or with different numbers of processes, so it is not known which \
         process is which; each is shown on its own, and no value mixes them. To pair them, record each rank into a \
         folder such as rank_%rank%"
    )]
    UnpairedProcesses,
    #[error(
        "in {pass} a dispatch has a counter more than once, as under kernel replay; those values are averaged, and \
         {ALL_MIXED}"
    )]
    MergedReplays { pass: String },
    #[error(
        "{next}{} ran after {earliest} on the same GPU with the same counters, so they are taken for separate runs of \
         the program, and a kernel's values come from the earliest that has the most of its dispatches. Name \
         another's file to see that, or, if they are ranks, record each into a folder such as rank_%rank%",
        and_more(*others)
    )]
    RepeatedRuns { earliest: String, next: String, others: usize },
    #[error("{} does not say which counters rocprof collected together, so {ALL_MIXED}", .0.display())]
    MergedByRocprof(PathBuf),
    #[error("{} is missing, so {ALL_MIXED}", .0.display())]
    NoPerfmon(PathBuf),
    #[error("the measured peaks are left out: {0}")]
    UnreadablePeaks(files::Error),
    /// `first` and so many other processes or kernels have this shortfall.
    #[error("{} {first}{}; {}", shortfall.problem(), and_more(*others), shortfall.consequence())]
    Shortfall { shortfall: Shortfall, first: String, others: usize },
}

const ALL_MIXED: &str = "every metric of several counters is marked as mixing passes";

/// Says what a process or a kernel lacks, in a run in which the passes took turns. Warnings come in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Shortfall {
    CutShort,
    Failed,
    NeverCounted,
    /// It has dispatches in the chosen range, of which none was counted.
    MissedByRange,
    TooFewDispatches,
}

impl Shortfall {
    fn problem(self) -> &'static str {
        match self {
            Self::CutShort => "the last moments are missing for",
            Self::Failed => "counting failed in",
            Self::NeverCounted => "no counts came for",
            Self::MissedByRange => "no chosen dispatch was counted of",
            Self::TooFewDispatches => "there were too few dispatches for every metric of",
        }
    }

    fn consequence(self) -> &'static str {
        match self {
            Self::CutShort => "it crashed, was killed, or is still running",
            Self::Failed => "later dispatches are missing",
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
