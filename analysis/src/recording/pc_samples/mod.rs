//! Reads rocprofv3's samples of program counters, by host trap or stochastic.

mod csv;
pub(super) mod file;
mod json;
mod sieve;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use file::LINES_FOLDER;
use file::SampleFile;
use rayon::prelude::*;
use rocpmc_core::files::{self, Error};

use super::contents::has_counters;
use super::dispatch_file::{DispatchFile, FileFormat};
use super::filter::Filter;
use super::place::Place;
use super::sample_counts::Counts;
use super::{folder, manifest, rocpd, workload};

type Runs = BTreeMap<String, Counts>;

/// The PC samples in a folder or a file.
#[derive(Debug)]
pub struct PcSamples {
    /// The keys name the runs, as paths. One process is a run, unless it is known to be one of several.
    pub(crate) runs: Runs,
    /// Says why there are no runs, if a file could not be read. The counters beside it are still reported.
    pub(crate) fault: Option<Error>,
    has_counters: bool,
}

impl PcSamples {
    /// Returns `None` if `path` has no file of samples.
    pub fn read(path: &Path, filter: &Filter) -> Result<Option<Self>, Error> {
        let is_folder = path.is_dir();
        let root = if is_folder { path } else { files::folder_of(path) };
        let paths = if is_folder { folder::list(path)?.files } else { vec![path.into()] };
        let sample_files: Vec<SampleFile> = if is_folder {
            paths.par_iter().filter_map(|path| SampleFile::at(path)).filter(|file| !file.is_copy()).collect()
        } else {
            Vec::from_iter(SampleFile::named(path))
        };
        if sample_files.is_empty() {
            return Ok(None);
        }
        let is_table = |path: &PathBuf| match DispatchFile::by_content(path) {
            Some(file) if file.format == FileFormat::Rocpd => rocpd::has_counters(path),
            file => file.is_some() || workload::marks_workload(path),
        };
        let mut unusual_names = paths.iter().filter(|path| DispatchFile::by_name(path).is_none());
        let has_counters = if is_folder {
            has_counters(path) || unusual_names.any(is_table)
        } else {
            rocpd::is_database(path) && rocpd::has_counters(path)
        };
        let read_all = || {
            let mut runs = Runs::new();
            for file in &sample_files {
                file.add_to(&mut runs, |process| match process {
                    _ if filter.as_ranks => String::new(),
                    None => run_of(file, root),
                    Some(id) => format!("{}/{id}", run_of(file, root)),
                })?;
            }
            runs.values_mut().for_each(Counts::flush);
            runs.retain(|_, counts| !counts.samples.is_empty());
            if runs.is_empty() {
                return Err(Error::content(
                    path,
                    "it has no samples; sample more often, or let the kernels run longer",
                ));
            }
            Ok(runs)
        };
        match read_all() {
            Ok(runs) => Ok(Some(Self { runs, fault: None, has_counters })),
            Err(fault) if has_counters => Ok(Some(Self { runs: BTreeMap::new(), fault: Some(fault), has_counters })),
            Err(fault) => Err(fault),
        }
    }

    /// Says whether counters were recorded beside the samples.
    pub fn has_counters(&self) -> bool {
        self.has_counters
    }
}

/// Says whether a profiler wrote any PC samples into `folder`.
pub fn has_samples(folder: &Path) -> bool {
    folder::list(folder).unwrap_or_default().files.iter().any(|path| SampleFile::at(path).is_some())
}

/// All the processes that one `rocpmc run` sampled are one run, and so are files that differ only in their ranks.
fn run_of(file: &SampleFile, root: &Path) -> String {
    let place = |folder: &Path| folder.strip_prefix(root).unwrap_or(Path::new("")).to_owned();
    let is_ours =
        |folder: &&Path| folder.ends_with(LINES_FOLDER) && folder.with_file_name(manifest::FILE_NAME).exists();
    match file.path.ancestors().find(is_ours) {
        Some(lines) => place(files::folder_of(lines)).to_string_lossy().into(),
        None => {
            Place::of_file(&place(files::folder_of(file.path)), file.prefix.trim_end_matches('_')).name_to(usize::MAX)
        }
    }
}
