//! Tells which profiler made a recording, and has its files read.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use regex::Regex;

use super::csv_file::CsvFile;
use super::folder::{self, Place, name_of};
use super::manifest::{self, Manifest};
use super::passes::{self, Batch};
use super::process::Process;
use super::{Filter, Recording, Warning, copies, once, pairing, rocpd, rocprof_v1, rocprofv3, workload};
use rocpmc_core::files::{self, Error};

/// The formats that have a file for each process.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Format {
    Rocpd,
    Rocprofv3,
    RocprofV1,
}

struct Source {
    path: PathBuf,
    format: Format,
    /// The start of its name, which the other files of its process share.
    prefix: String,
}

impl Recording {
    /// Reads the results of `rocpmc run`, rocprofv3, rocprof-compute or rocprof from a folder, or from one file.
    pub fn read(path: &Path, filter: &Filter) -> Result<Self, Error> {
        let is_folder = path.metadata().map_err(|cause| Error::read(path, cause))?.is_dir();
        let mut recording = Self { path: path.into(), ..Self::default() };
        let batches =
            if is_folder { recording.read_folder(path, filter)? } else { recording.read_file(path, filter)? };
        let executions = passes::sort_into_passes(batches, &mut recording);
        pairing::add_passes(executions, &mut recording);
        if recording.kernels.is_empty() {
            return Err(Error::content(path, why_empty(filter, recording.is_one_run)));
        }
        Ok(recording)
    }

    fn read_file(&mut self, path: &Path, filter: &Filter) -> Result<Vec<Batch>, Error> {
        let folder = files::folder_of(path);
        if name_of(path) == workload::MERGED_FILE {
            return workload::read(folder, &workload::tables_in(folder)?, filter, self);
        }
        if once::writes(path) {
            return self.read_turns(&[path.into()], filter);
        }
        let mut format = Format::Rocprofv3;
        if rocpd::is_database(path) {
            format = Format::Rocpd;
        } else if path.is_file() {
            // A pipe can be read only once, so only a file's headings are looked at first.
            let file = CsvFile::open(path)?;
            if workload::marks_workload(path) || file.has(workload::HEADINGS.gpu) {
                return workload::read(folder, &[path.into()], filter, self);
            }
            if rocprof_v1::headings_of(&file).is_some() {
                format = Format::RocprofV1;
            } else if !file.has(workload::HEADINGS.kernel) {
                let problem =
                    "it has no column Kernel_Name or KernelName; line 1 must have the profiler's own headings";
                return Err(Error::content(path, problem));
            }
        }
        self.read_sources(folder, &[Source { path: path.into(), format, prefix: String::new() }], filter)
    }

    fn read_folder(&mut self, folder: &Path, filter: &Filter) -> Result<Vec<Batch>, Error> {
        self.manifest = Manifest::read(folder)?;
        let paths = folder::files_in(folder)?;
        let turns: Vec<PathBuf> = paths.iter().filter(|path| once::writes(path)).cloned().collect();
        if !turns.is_empty() {
            return self.read_turns(&turns, filter);
        }
        let tables = paths.iter().filter(|path| workload::marks_workload(path));
        let workloads: BTreeSet<&Path> = tables.map(|path| files::folder_of(path)).collect();
        if self.manifest.is_none() && !workloads.is_empty() {
            return self.read_workloads(folder, workloads, filter);
        }
        let mut sources = sources_among(&paths);
        if sources.is_empty() && self.manifest.is_some() {
            let problem = "no pass has recorded anything yet; if the run was cut short, repeat it, and otherwise check \
                           that its filters match a kernel";
            return Err(Error::content(folder, problem));
        }
        if sources.is_empty() {
            sources = sources_of_any_name(folder, &paths);
        }
        if sources.is_empty() {
            let problem = format!(
                "it has no results.db, {}, results_pmc_perf_0.csv or {}; name the output folder of rocpmc run, \
                 rocprofv3 or rocprof-compute",
                rocprofv3::COUNTERS_SUFFIX,
                workload::MERGED_FILE
            );
            return Err(Error::content(folder, problem));
        }
        self.read_sources(folder, &sources, filter)
    }

    /// The files of a run in which the passes took turns.
    fn read_turns(&mut self, paths: &[PathBuf], filter: &Filter) -> Result<Vec<Batch>, Error> {
        let pattern = self.manifest.as_ref().and_then(Manifest::kernel_filter);
        let wanted = pattern.map(Regex::new).transpose().map_err(|cause| Error::content(&self.path, cause))?;
        let contents: Vec<_> = paths.par_iter().map(|path| once::read(path, filter, wanted.as_ref())).collect();
        let (mut all, mut shortfalls) = (Vec::new(), once::Shortfalls::default());
        for content in contents {
            let (processes, own) = content?;
            all.extend(processes.into_iter().map(|process| Process { pass: manifest::ONCE_FOLDER.into(), ..process }));
            shortfalls.extend(own);
        }
        self.warnings.extend(shortfalls.warnings());
        self.is_one_run = true;
        Ok(vec![Batch { processes: all, merged_from: None }])
    }

    /// One workload at any depth, or one for each rank.
    fn read_workloads<'a>(
        &mut self,
        root: &'a Path,
        mut folders: BTreeSet<&'a Path>,
        filter: &Filter,
    ) -> Result<Vec<Batch>, Error> {
        if folders.contains(root) {
            folders = BTreeSet::from([root]);
        }
        let rank_of = |folder: &Path| Place::new(folder.strip_prefix(root).unwrap_or(folder), "").rank_of_workload();
        let ranks: HashSet<u32> = folders.iter().filter_map(|folder| rank_of(folder)).collect();
        if folders.len() > 1 && ranks.len() < folders.len() {
            let some: Vec<_> = folders.iter().take(3).map(|folder| folder.display().to_string()).collect();
            let problem = format!("it has {} workloads, such as {}; name one", folders.len(), some.join(", "));
            return Err(Error::content(root, problem));
        }
        let mut batches = Vec::new();
        for folder in folders {
            for mut batch in workload::read(folder, &workload::tables_in(folder)?, filter, self)? {
                for process in &mut batch.processes {
                    process.rank = rank_of(folder);
                }
                batches.push(batch);
            }
        }
        Ok(batches)
    }

    fn read_sources(&mut self, root: &Path, sources: &[Source], filter: &Filter) -> Result<Vec<Batch>, Error> {
        let place_of = |source: &Source| {
            let folders = files::folder_of(&source.path).strip_prefix(root).unwrap_or(Path::new(""));
            Place::new(folders, &source.prefix)
        };
        let places: Vec<Place> = sources.iter().map(place_of).collect();
        let position_of_ranks = Place::position_of_ranks(&places);
        let contents: Vec<_> = sources.par_iter().map(|source| source.read(filter)).collect();
        let mut contents = contents.into_iter().collect::<Result<Vec<_>, _>>()?;
        for ((source, place), processes) in sources.iter().zip(&places).zip(&mut contents) {
            for process in processes {
                place.locate(process, position_of_ranks);
                process.label.clone_from(&source.prefix);
            }
        }
        copies::remove(&mut contents, |file| sources[file].format == Format::Rocpd);
        self.oldest_release = contents.iter().flatten().map(|process| process.oldest_release).min().flatten();
        let mut batches = Vec::new();
        for ((source, place), processes) in sources.iter().zip(&places).zip(contents) {
            let mut merged_from = None;
            if source.format == Format::RocprofV1 {
                merged_from = Some(Vec::new());
                self.warnings.push(Warning::MergedByRocprof(source.path.clone()));
            }
            batches.push((&place.pass, Batch { processes, merged_from }));
        }
        batches.sort_by_key(|(pass, _)| *pass);
        Ok(batches.into_iter().map(|(_, batch)| batch).collect())
    }
}

impl Source {
    fn read(&self, filter: &Filter) -> Result<Vec<Process>, Error> {
        match self.format {
            Format::Rocpd => rocpd::read(&self.path, filter),
            Format::Rocprofv3 => rocprofv3::read(&self.path, filter),
            Format::RocprofV1 => rocprof_v1::read(&self.path, filter),
        }
    }
}

/// The files that have their profiler's names. Of a process that is there in several forms, the database is taken.
fn sources_among(paths: &[PathBuf]) -> Vec<Source> {
    let mut sources = Vec::new();
    for path in paths {
        let (format, prefix) = match (rocpd::prefix_of(path), rocprofv3::prefix_of(path)) {
            (Some(prefix), _) => (Format::Rocpd, prefix),
            (_, Some(prefix)) => (Format::Rocprofv3, prefix),
            _ => continue,
        };
        sources.push(Source { path: path.clone(), format, prefix: prefix.trim_end_matches('_').into() });
    }
    sources.sort_by_cached_key(|source| (source.path.with_file_name(""), source.prefix.clone(), source.format));
    sources.dedup_by(|a, b| a.path.parent() == b.path.parent() && a.prefix == b.prefix);
    sources
}

/// rocprof's file has whatever name the user chose, and so has a merged database.
fn sources_of_any_name(folder: &Path, paths: &[PathBuf]) -> Vec<Source> {
    let mut sources = Vec::new();
    for path in paths.iter().filter(|path| path.parent() == Some(folder)) {
        let (prefix, suffix) = name_of(path).rsplit_once('.').unwrap_or_default();
        if suffix == "csv" && rocprof_v1::writes(path) {
            sources.push(Source { path: path.clone(), format: Format::RocprofV1, prefix: prefix.into() });
        } else if rocpd::is_database(path) && rocpd::has_counters(path) {
            sources.push(Source { path: path.clone(), format: Format::Rocpd, prefix: prefix.into() });
        }
    }
    sources
}

fn why_empty(filter: &Filter, is_sampled: bool) -> &'static str {
    if filter.is_empty() {
        return "it has no dispatch with counters; check the counters and the kernel filter, and record it again";
    }
    if filter.region.is_some() {
        return "no chosen dispatch is in a ROCTx region of that name; regions are recorded only with marker tracing";
    }
    if is_sampled {
        return "no dispatch in that range was counted, as one run counts only a sample of the later ones; widen the range";
    }
    "no kernel has a dispatch in that range; each kernel's are counted from 1"
}

/// Says whether a profiler wrote any counters into `folder`.
pub fn has_counters(folder: &Path) -> bool {
    let paths = folder::files_in(folder).unwrap_or_default();
    paths.iter().any(|path| once::writes(path) && once::has_counters(path))
        || sources_among(&paths)
            .iter()
            .any(|source| source.format != Format::Rocpd || rocpd::has_counters(&source.path))
}

/// Says whether a file at `path` would be read as part of a recording, so that nothing else may be written there.
pub fn is_part_of_recording(path: &Path) -> bool {
    let path = &path.canonicalize().unwrap_or_else(|_| path.into());
    path.ends_with(manifest::FILE_NAME)
        || rocpd::prefix_of(path).is_some()
        || once::writes(path)
        || rocprofv3::writes(path)
        || workload::writes(path)
        || (path.is_file() && rocprof_v1::writes(path))
}
