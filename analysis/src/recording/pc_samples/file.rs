//! Tells which files have PC samples, and which other files of a process go with them.

use std::path::{Path, PathBuf};

use rocpmc_core::files::Error;

use super::counts::Counts;
use super::{csv, json};
use crate::recording::folder::name_of;
use crate::recording::rocprofv3::TRACE_SUFFIX;

/// `rocpmc run` keeps its samples in this folder, beside its passes.
pub const LINES_FOLDER: &str = "lines";
const CSV_SUFFIXES: [&str; 2] = ["pc_sampling_host_trap.csv", "pc_sampling_stochastic.csv"];
const JSON_SUFFIX: &str = "results.json";

/// A file with the samples of one process.
pub(crate) struct SampleFile<'a> {
    pub(super) path: &'a Path,
    /// The start of its name, which the other files of its process share.
    pub(super) prefix: &'a str,
    is_json: bool,
}

impl<'a> SampleFile<'a> {
    pub(crate) fn at(path: &'a Path) -> Option<Self> {
        let name = name_of(path);
        if let Some(prefix) = CSV_SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix)) {
            return Some(Self { path, prefix, is_json: false });
        }
        let prefix = name.strip_suffix(JSON_SUFFIX).filter(|_| path.is_file() && json::has_samples(path))?;
        Some(Self { path, prefix, is_json: true })
    }

    /// Says whether the file repeats the samples of a CSV file, which is much faster to read.
    pub(super) fn is_copy(&self) -> bool {
        self.is_json && CSV_SUFFIXES.iter().any(|suffix| beside(self.path, self.prefix, suffix).is_some())
    }

    pub(super) fn add_to(&self, counts: &mut Counts) -> Result<(), Error> {
        if self.is_json {
            return json::read(self.path, counts);
        }
        csv::read(self.path, beside(self.path, self.prefix, TRACE_SUFFIX).as_deref(), counts)
    }
}

fn beside(path: &Path, prefix: &str, suffix: &str) -> Option<PathBuf> {
    let paths = ["", ".gz"].map(|packed| path.with_file_name(format!("{prefix}{suffix}{packed}")));
    paths.into_iter().find(|path| path.exists())
}

/// Says whether `path` is a kernel trace that was recorded to name the kernels of samples.
pub(crate) fn is_trace_of_samples(path: &Path) -> bool {
    name_of(path).strip_suffix(TRACE_SUFFIX).is_some_and(|prefix| {
        path.iter().any(|folder| folder == LINES_FOLDER)
            || CSV_SUFFIXES.iter().any(|suffix| beside(path, prefix, suffix).is_some())
    })
}
