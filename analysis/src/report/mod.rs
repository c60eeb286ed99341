//! Turns recorded counters into metrics for each kernel. Each metric is read from one pass where one holds it.

mod choice;
mod cycles;
mod entries;
mod evaluator;
mod findings;
mod gpus;
pub(crate) mod launches;
pub mod names;
mod passes;
mod release;
mod roofline;
mod row_counts;
mod rows;
mod spread;
mod summary;
mod turns;
mod units;
pub(crate) mod values;
mod warnings;
mod zeros;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use findings::{Diagnosis, Figure, Finding, NextPass};
use regex::Regex;
pub use roofline::{Level, Point, Roof, Roofs};
pub use spread::Spread;
pub use summary::{Reporter, report};
pub use values::is_percent;

use crate::recording::Filter;
use rocpmc_core::catalog::{Fact, Gpu, Release};
use rocpmc_core::measure::Value;
use rocpmc_core::metrics::{self, Per, Selection};

/// Says why a recording that was read gives no report.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Metrics(#[from] metrics::Error),
    #[error("{} does not say which GPU it is from", .0.display())]
    UnknownGpu(PathBuf),
    #[error("`{0:.40}` is not an architecture or a product that rocpmc or this ROCm knows")]
    UnknownArchitecture(String),
    #[error("no kernel matches")]
    NoKernel,
}

/// A query says which kernels and metrics to report on, and supplies what the recording does not say.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// With this and `counters` empty: what the run asked for, or else all that the counters give.
    pub selection: Selection,
    pub counters: Vec<String>,
    /// Metrics and counters to show as well, without taking the place of those defaults.
    pub extra: Vec<String>,
    /// Metrics that come with each diagnosis, whatever else is shown.
    pub figures: Vec<String>,
    /// It spares the time of placing every entry on the rooflines.
    pub skips_roofline: bool,
    pub per: Option<Per>,
    pub by: By,
    pub kernel: Option<Regex>,
    pub gpu: Option<u32>,
    /// The recording is to be read through it.
    pub filter: Filter,
    /// The report has only this many entries, which are the hottest.
    pub top: Option<usize>,
    /// For a recording that does not describe its GPU, or that has several architectures.
    pub arch: Option<String>,
    /// The ROCm that made the recording, which decides its known defects.
    pub release: Option<Release>,
    /// They override the recording's.
    pub facts: BTreeMap<Fact, f64>,
}

/// Says what an entry of a report is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum By {
    /// A kernel, over all the ranks that ran it on one kind of GPU.
    Kernel,
    /// A kernel with one size of grid and workgroup, over all those ranks.
    Shape,
    /// A kernel, as one process ran it on one GPU.
    #[default]
    Rank,
    Dispatch,
}

/// A report has the metrics of a recording's kernels, with what its reader must know to trust them.
#[derive(Clone, Debug)]
pub struct Report {
    /// The hottest kernel ran on this GPU.
    pub gpu: Gpu,
    pub mock: bool,
    pub command: Vec<String>,
    pub per: Per,
    pub by: By,
    pub passes: Vec<String>,
    /// The entries, hottest first.
    pub kernels: Vec<KernelReport>,
    /// The query's `top` left this many entries out.
    pub more_kernels: usize,
    pub roofs: Roofs,
    /// They would settle the rules for which the recording lacks counters.
    pub next_passes: Vec<NextPass>,
    pub warnings: Vec<String>,
    pub notices: Vec<Notice>,
}

/// A notice is a warning that another query would settle. The caller words it, as it knows how one is made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// The recording does not describe its GPU.
    TypicalFacts { arch: String },
    /// It does not say which ROCm made it, and has counters that are wrong before this release.
    UnknownRelease { mended_in: Release },
    /// It is from another architecture than was named or planned for.
    ReadAs { arch: String },
    /// These GPUs are of another architecture, or of none that is known.
    LeftOut { arch: Option<String>, gpus: Vec<String> },
    /// This entry and so many others have launches of very different sizes.
    DifferingShapes { kernel: String, others: usize },
}

/// Holds one entry of a report. Over several ranks, its dispatches, seconds and share are their sums, and its values
/// their medians.
#[derive(Clone, Debug)]
pub struct KernelReport {
    pub name: String,
    pub ranks: Ranks,
    pub dispatches: usize,
    /// For one dispatch: its place among those of its kernel, from 1.
    pub dispatch: Option<u32>,
    pub seconds: Option<f64>,
    /// Half the width of a 95% interval around `seconds`, if not every dispatch was timed.
    pub seconds_error: Option<f64>,
    /// This is its share of the time of all recorded kernels, from 0 to 1.
    pub share: Option<f64>,
    /// In work items, if all its dispatches have the same.
    pub grid_size: Option<f64>,
    pub workgroup_size: Option<f64>,
    /// The sizes of its grids, if they differ so much that its values say little about any one launch.
    pub differing_grids: Option<Spread>,
    /// How its dispatches differ from pass to pass, if they do.
    pub difference: Option<String>,
    /// These are the facts in which its GPU differs from the report's.
    pub facts: BTreeMap<Fact, f64>,
    pub metrics: Vec<MetricReport>,
    /// One for each level of memory that was counted.
    pub roofline: Vec<Point>,
    pub diagnosis: Diagnosis,
}

/// Says which processes ran a kernel. Each counts once for each GPU that it ran the kernel on.
#[derive(Clone, Debug, PartialEq)]
pub enum Ranks {
    One(Location),
    /// `seconds` and `slowest` are absent if any was not timed.
    Several {
        count: usize,
        /// Fewer than `count` if one used several GPUs.
        processes: usize,
        seconds: Option<Spread>,
        slowest: Option<Location>,
    },
}

/// Says which process ran a kernel, and on which GPU and host.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Location {
    /// As the profiler calls it, such as `Agent 2`.
    pub gpu: String,
    /// From 1, among the processes that used that GPU.
    pub process: u32,
    pub rank: Option<u32>,
    /// Empty if it is not known.
    pub host: String,
}

/// Holds the values of one metric for one entry, and the passes that they were read from.
#[derive(Clone, Debug)]
pub struct MetricReport {
    pub id: String,
    pub name: String,
    pub table: String,
    pub unit: String,
    /// For a counter, the unit with what it counts, such as `cycles per kernel`. Otherwise it is empty.
    pub counter_unit: String,
    /// It was read from the passes of these names.
    pub passes: Vec<String>,
    pub values: Vec<FieldValue>,
}

/// Holds the value of one field of a metric, such as its `Avg` or its `Peak`.
#[derive(Clone, Debug, PartialEq)]
pub struct FieldValue {
    pub field: String,
    pub value: Value,
    /// It is a sum over the dispatches.
    pub is_total: bool,
    /// For a lower bound, the names of the terms that it lacks.
    pub lacking: Vec<String>,
    /// Present if the entry has several ranks.
    pub over_ranks: Option<Spread>,
}
