//! Finds every process in a folder or a file, whichever profilers wrote them.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use rocpmc_core::files::{self, Error};

use super::dispatch_file::{self, DispatchFile, FileFormat};
use super::manifest::{self, Manifest};
use super::pc_samples::file::{SampleFile, is_trace_of_samples};
use super::place::{PassLayout, Place, ResultsFolder};
use super::process::Process;
use super::{Filter, Warning, copies, folder, once, rocpd, rocprofv3, workload};

/// Has each process once, in the order of the passes.
pub(super) struct FolderContents {
    pub processes: Vec<Process>,
    pub warnings: Vec<Warning>,
}

struct Reader<'a> {
    root: &'a Path,
    filter: &'a Filter,
    results: Vec<Arc<ResultsFolder>>,
    processes: Vec<Process>,
    warnings: Vec<Warning>,
    /// Why files gave nothing. The first is the error if no file gave anything.
    skipped: Vec<Error>,
}

impl FolderContents {
    pub(super) fn read(path: &Path, filter: &Filter) -> Result<Self, Error> {
        let is_folder = path.metadata().map_err(|cause| Error::read(path, cause))?.is_dir();
        let root = if is_folder { path } else { files::folder_of(path) };
        let (results, processes, warnings, skipped) = Default::default();
        let mut reader = Reader { root, filter, results, processes, warnings, skipped };
        if is_folder {
            reader.read_folder()?;
        } else {
            reader.read_file(path)?;
        }
        let Reader { mut processes, mut warnings, mut skipped, .. } = reader;
        if processes.is_empty() && !skipped.is_empty() {
            return Err(skipped.swap_remove(0));
        }
        warnings.extend(skipped.into_iter().map(|cause| Warning::SkippedFile(cause.to_string())));
        copies::remove(&mut processes);
        processes.sort_by_key(|process| process.place.pass_number);
        Ok(Self { processes, warnings })
    }
}

impl Reader<'_> {
    fn read_file(&mut self, path: &Path) -> Result<(), Error> {
        if once::writes(path) {
            self.read_turns(&[path.into()]);
            return Ok(());
        }
        if folder::name_of(path) == workload::MERGED_FILE {
            return self.read_workload(self.root, &workload::tables_in(self.root)?);
        }
        let source = DispatchFile::named(path)?;
        if source.format != FileFormat::Rocpd && source.format != FileFormat::WideTable && workload::has_table_at(path)
        {
            return self.read_workload(self.root, &[path.into()]);
        }
        self.read_sources(vec![source]);
        Ok(())
    }

    fn read_folder(&mut self) -> Result<(), Error> {
        let folder::Listing { files: paths, parts } = folder::list(self.root)?;
        for folder in paths.iter().filter(|path| path.ends_with(manifest::FILE_NAME)).map(|path| files::folder_of(path))
        {
            self.results.extend(
                Manifest::read(folder)?.map(|manifest| ResultsFolder { folder: folder.into(), manifest }.into()),
            );
        }
        let tables = paths.iter().filter(|path| workload::marks_workload(path));
        let workloads: BTreeSet<&Path> = tables.map(|path| files::folder_of(path)).collect();
        for folder in &workloads {
            self.read_workload(folder, &workload::tables_in(folder)?)?;
        }
        // A workload may still have the profiler's files that its tables were made from.
        let is_in_workload = |path: &Path| path.ancestors().any(|folder| workloads.contains(folder));
        let turns: Vec<PathBuf> = paths.iter().filter(|path| once::writes(path)).cloned().collect();
        let others = paths.par_iter().filter(|path| !is_in_workload(path));
        let sources: Vec<DispatchFile> =
            others.filter_map(|path| DispatchFile::by_name(path).or_else(|| DispatchFile::by_content(path))).collect();

        let read = turns.iter().chain(sources.iter().map(|source| &source.path)).map(PathBuf::as_path);
        let used: HashSet<&Path> = read.chain(workloads.iter().copied()).flat_map(Path::ancestors).collect();
        for part in parts.iter().filter(|part| !used.contains(part.as_path()) && !is_in_workload(part)) {
            // A manifest says better what is missing below it.
            if !self.results.iter().any(|results| part.starts_with(&results.folder)) {
                self.warnings.push(Warning::EmptyFolder(part.clone()));
            }
        }
        let is_without_files = used.is_empty();
        self.read_turns(&turns);
        self.read_sources(sources);
        self.note_empty_results();
        if self.processes.is_empty() && self.skipped.is_empty() && is_without_files {
            return Err(why_no_recording(self.root, &paths));
        }
        Ok(())
    }

    fn read_workload(&mut self, folder: &Path, tables: &[PathBuf]) -> Result<(), Error> {
        let place = Place::of_folder(self.below_root(folder));
        self.processes.extend(workload::read(folder, tables, &place, self.filter, &mut self.warnings)?);
        Ok(())
    }

    /// Reads the files of runs in which the passes took turns.
    fn read_turns(&mut self, paths: &[PathBuf]) {
        let wanted_in = |path: &Path| {
            let pattern = self.results_of(path).and_then(|results| results.manifest.kernel_regex());
            pattern.transpose().map_err(|cause| Error::content(path, cause))
        };
        let contents = once::read_all(paths, self.filter, wanted_in);
        let mut shortfalls = once::Shortfalls::default();
        for (path, content) in paths.iter().zip(contents) {
            let Ok((process, own)) = content.map_err(|cause| self.skipped.push(cause)) else { continue };
            let mut place = self.place_of(path, &path.file_stem().unwrap_or_default().to_string_lossy());
            place.pass = manifest::ONCE_FOLDER.into();
            if place.results.is_none() {
                place.layout = PassLayout::Turns;
            }
            self.add(Vec::from_iter(process), &place);
            shortfalls.extend(own);
        }
        self.warnings.extend(shortfalls.warnings());
    }

    /// Kernel traces are taken only if nothing has counters, since people keep one beside the counters of a program.
    fn read_sources(&mut self, mut sources: Vec<DispatchFile>) {
        sources.sort_by_cached_key(|source| (source.path.with_file_name(""), source.prefix.clone(), source.format));
        let of_processes: Vec<&[DispatchFile]> =
            sources.chunk_by(|a, b| a.path.parent() == b.path.parent() && a.prefix == b.prefix).collect();
        let contents: Vec<_> = of_processes.par_iter().map(|forms| read_best(forms, self.filter)).collect();
        let are_counts_found = self.processes.iter().any(has_counts)
            || contents.iter().filter_map(|(best, _)| best.as_ref()).any(|(_, all)| all.iter().any(has_counts));
        for (best, errors) in contents {
            self.skipped.extend(errors);
            let Some((source, mut processes)) = best else { continue };
            let place = self.place_of(&source.path, &source.prefix);
            processes.retain(|process| has_counts(process) || !(are_counts_found || place.results.is_some()));
            if processes.is_empty() && place.results.is_none() && are_counts_found && !is_trace_of_samples(&source.path)
            {
                self.skipped.push(Error::content(&source.path, "it has no counters"));
            }
            if source.format == FileFormat::MergedTable {
                self.warnings.push(Warning::MergedPasses(source.path.clone()));
            }
            self.add(processes, &place);
        }
    }

    fn note_empty_results(&mut self) {
        let places = self.processes.iter().filter_map(|process| process.place.results.as_ref());
        let used: HashSet<&Path> = places.map(|results| results.folder.as_path()).collect();
        for results in self.results.iter().filter(|results| !used.contains(results.folder.as_path())) {
            let problem = "no pass has recorded anything yet; if the run was cut short, repeat it, and otherwise check \
                           that its filters match a kernel";
            self.skipped.push(Error::content(&results.folder, problem));
        }
    }

    fn add(&mut self, processes: Vec<Process>, place: &Place) {
        for mut process in processes {
            process.locate(place);
            self.processes.push(process);
        }
    }

    fn place_of(&self, path: &Path, prefix: &str) -> Place {
        let place = Place::of_file(self.below_root(files::folder_of(path)), prefix);
        match self.results_of(path) {
            Some(results) => place.within(results.clone(), self.below_root(&results.folder)),
            None => place,
        }
    }

    fn results_of(&self, path: &Path) -> Option<&Arc<ResultsFolder>> {
        self.results.iter().find(|results| results.covers(path))
    }

    fn below_root<'p>(&self, folder: &'p Path) -> &'p Path {
        folder.strip_prefix(self.root).unwrap_or(Path::new(""))
    }
}

fn has_counts(process: &Process) -> bool {
    !process.counters.is_empty()
}

/// A file, and the processes that were read from it.
type FileWithProcesses<'s> = (&'s DispatchFile, Vec<Process>);

/// Reads the first of one process's `forms` that has counters. If none has, it gives the first that has dispatches,
/// and the errors of the others.
fn read_best<'s>(forms: &'s [DispatchFile], filter: &Filter) -> (Option<FileWithProcesses<'s>>, Vec<Error>) {
    let (mut without_counters, mut errors) = (Vec::new(), Vec::new());
    for source in forms {
        match source.read(filter) {
            Ok(processes) if processes.iter().any(has_counts) => return (Some((source, processes)), Vec::new()),
            Ok(processes) => without_counters.push((source, processes)),
            Err(cause) => errors.push(cause),
        }
    }
    (without_counters.into_iter().min_by_key(|(_, processes)| processes.is_empty()), errors)
}

fn why_no_recording(folder: &Path, paths: &[PathBuf]) -> Error {
    let unreadable = paths.iter().find_map(|path| Some(Error::content(path, dispatch_file::why_unreadable(path)?)));
    let problem = format!(
        "it has no results.db, {}, {}, results_pmc_perf_0.csv or {}; name the output folder of rocpmc run, rocprofv3 \
         or rocprof-compute",
        rocprofv3::COUNTERS_SUFFIX,
        rocprofv3::TRACE_SUFFIX,
        workload::MERGED_FILE
    );
    unreadable.unwrap_or_else(|| Error::content(folder, problem))
}

/// Says whether a profiler wrote any counters into `folder`.
pub fn has_counters(folder: &Path) -> bool {
    folder::list(folder).unwrap_or_default().files.iter().any(|path| match DispatchFile::by_name(path) {
        Some(DispatchFile { format: FileFormat::Rocpd, .. }) => rocpd::has_counters(path),
        Some(DispatchFile { format, .. }) => format != FileFormat::KernelTrace,
        None => once::writes(path) && once::has_counters(path),
    })
}

/// Says whether a file at `path` would be read as part of a recording, so that nothing else may be written there.
pub fn is_part_of_recording(path: &Path) -> bool {
    let path = &path.canonicalize().unwrap_or_else(|_| path.into());
    path.ends_with(manifest::FILE_NAME)
        || DispatchFile::by_name(path).is_some()
        || once::writes(path)
        || rocprofv3::writes(path)
        || workload::writes(path)
        || SampleFile::at(path).is_some()
        || (path.is_file() && DispatchFile::by_content(path).is_some())
}
