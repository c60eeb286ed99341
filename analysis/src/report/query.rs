//! What a report is asked for, and why there may be none.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rocpmc_core::catalog::{Fact, Release};
use rocpmc_core::metrics::{self, Per, Selection};
use serde::Serialize;

use crate::recording::Filter;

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
    #[error("no kernel has that name, and it is no regular expression: {0}")]
    BadPattern(#[from] regex::Error),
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
    /// If no metric or counter is named and there are many, an entry has only the few that say the most.
    pub is_brief: bool,
    /// Placing every entry on the rooflines takes time, which a table can save.
    pub skips_roofline: bool,
    pub per: Option<Per>,
    pub by: By,
    /// A regular expression, or a name as a table shows it.
    pub kernel: Option<String>,
    pub gpu: Option<u32>,
    /// The recording is to be read through it.
    pub filter: Filter,
    /// The report has only this many entries, which are the hottest.
    pub top: Option<usize>,
    /// For a recording that does not describe its GPU, or that has several architectures.
    pub arch: Option<String>,
    /// The ROCm that made the recording, which decides its known defects.
    pub release: Option<Release>,
    /// These facts override the recording's.
    pub facts: BTreeMap<Fact, f64>,
    /// The user's metric files, which a suggested command has to name again.
    pub metric_files: Vec<PathBuf>,
}

/// Says what an entry of a report is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, clap::ValueEnum)]
pub enum By {
    /// A kernel, over all the ranks that ran it on one kind of GPU
    #[serde(rename = "BY_KERNEL")]
    Kernel,
    /// A kernel with one size of grid and workgroup and one number of registers, over all ranks
    #[serde(rename = "BY_SHAPE")]
    Shape,
    /// A kernel, as one process ran it on one GPU
    #[default]
    #[serde(rename = "BY_RANK")]
    Rank,
    /// One dispatch
    #[serde(rename = "BY_DISPATCH")]
    Dispatch,
    /// A kernel inside one stack of ROCTx ranges, such as PyTorch's operators, over all ranks
    #[serde(rename = "BY_REGION")]
    Region,
}

impl Query {
    /// Sets what an entry is, and has the filter read what that takes.
    pub fn grouped_by(self, by: By) -> Self {
        Self { by, filter: Filter { by_region: by == By::Region, ..self.filter }, ..self }
    }
}
