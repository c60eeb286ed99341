//! Tells which files have PC samples, and which other files of a process go with them.

use std::path::Path;

use rocpmc_core::files::Error;

use super::{csv, json};
use crate::recording::folder::{beside, name_of};
use crate::recording::rocpd::{self, SampledProcess};
use crate::recording::rocprofv3::TRACE_SUFFIX;
use crate::recording::sample_counts::Counts;

/// `rocpmc run` keeps its samples in this folder, beside its passes.
pub const LINES_FOLDER: &str = "lines";
const CSV_SUFFIXES: [&str; 2] = ["pc_sampling_host_trap.csv", "pc_sampling_stochastic.csv"];
const JSON_SUFFIX: &str = "results.json";

/// A file with samples.
pub(crate) struct SampleFile<'a> {
    pub(super) path: &'a Path,
    /// The start of its name, which the other files of its process share.
    pub(super) prefix: &'a str,
    format: Format,
}

enum Format {
    Csv,
    Json,
    /// `rocpd merge` puts several processes in one file.
    Rocpd(Vec<SampledProcess>),
}

impl<'a> SampleFile<'a> {
    pub(crate) fn at(path: &'a Path) -> Option<Self> {
        let name = name_of(path);
        let (prefix, format) = if let Some(prefix) = CSV_SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix)) {
            (prefix, Format::Csv)
        } else if !path.is_file() {
            return None;
        } else if let Some(prefix) = name.strip_suffix(JSON_SUFFIX) {
            (prefix, json::has_samples(path).then_some(Format::Json)?)
        } else if rocpd::is_database(path) {
            let processes = rocpd::sampled_processes(path);
            let prefix = rocpd::prefix_of(path).unwrap_or(name.trim_end_matches(".db"));
            (prefix, (!processes.is_empty()).then_some(Format::Rocpd(processes))?)
        } else {
            return None;
        };
        Some(Self { path, prefix, format })
    }

    /// Takes the one file that the user named, which may have been renamed.
    pub(super) fn named(path: &'a Path) -> Option<Self> {
        let by_name = Self::at(path);
        // A pipe can be read only once, so nothing may look into it first.
        if by_name.is_some() || !path.is_file() {
            return by_name;
        }
        let (prefix, suffix) = name_of(path).rsplit_once('.')?;
        let format = match &*suffix.to_ascii_lowercase() {
            "csv" if csv::has_samples(path) => Format::Csv,
            "json" if json::has_samples(path) => Format::Json,
            _ => return None,
        };
        Some(Self { path, prefix, format })
    }

    /// Says whether a better file has the same samples. CSV is the fastest to read, and a database may lack the code.
    pub(super) fn is_copy(&self) -> bool {
        let has_json = || beside(self.path, self.prefix, JSON_SUFFIX).is_some_and(|path| json::has_samples(&path));
        match self.format {
            Format::Csv => false,
            Format::Json => has_table_beside(self.path, self.prefix),
            Format::Rocpd(_) => has_table_beside(self.path, self.prefix) || has_json(),
        }
    }

    /// Adds the samples to the counts of their run. `run_of` is given the id of a process that shares its file.
    pub(super) fn add_to(&self, runs: &mut super::Runs, run_of: impl Fn(Option<i64>) -> String) -> Result<(), Error> {
        let mut add = |id, read: &dyn Fn(&mut Counts) -> Result<(), Error>| read(runs.entry(run_of(id)).or_default());
        match &self.format {
            Format::Csv => {
                let trace = beside(self.path, self.prefix, TRACE_SUFFIX);
                add(None, &|counts| csv::read(self.path, trace.as_deref(), counts))
            }
            Format::Json => add(None, &|counts| json::read(self.path, counts)),
            Format::Rocpd(processes) => processes.iter().try_for_each(|process| {
                add((processes.len() > 1).then_some(process.id), &|counts| process.add_to(self.path, counts))
            }),
        }
    }
}

fn has_table_beside(path: &Path, prefix: &str) -> bool {
    CSV_SUFFIXES.iter().any(|suffix| beside(path, prefix, suffix).is_some())
}

/// Says whether `path` is a kernel trace that was recorded to name the kernels of samples.
pub(crate) fn is_trace_of_samples(path: &Path) -> bool {
    match name_of(path).strip_suffix(TRACE_SUFFIX) {
        Some(prefix) => path.iter().any(|folder| folder == LINES_FOLDER) || has_table_beside(path, prefix),
        None => SampleFile::at(path).is_some(),
    }
}
