//! rocprof-compute's workload folders, of every generation.
//!
//! The newest have a table `results_<pass>.csv` for each pass. Older ones have `pmc_perf.csv`, into which the passes
//! are merged, and may have a table for each level counter beside it. Any table may be long or wide.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rayon::prelude::*;
use regex::Regex;

use super::csv_file::CsvFile;
use super::filter::Filter;
use super::folder::name_of;
use super::place::{PassLayout, Place};
use super::process::Process;
use super::table::{self, CallTables, Table};
use super::{Warning, rocprofv3, sysinfo};
use rocpmc_core::files::{self, Error};
use rocpmc_core::request;

pub(super) const MERGED_FILE: &str = "pmc_perf.csv";
const MERGED_PASS: &str = "pmc_perf";
const RESULTS_PREFIX: &str = "results_";
const ACCUMULATOR: &str = "SQ_ACCUM_PREV_HIRES";
const GPU_HEADING: &str = "GPU_ID";

/// Tells counters from the columns that describe a dispatch, of which merging leaves many copies.
static COUNTER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[A-Z][A-Z0-9]*_[A-Z0-9_]+(_sum|_avr|_min|_max)?(\[[0-9]+\])?$").expect("the pattern is well formed")
});

/// Whether `path` is a table that only a workload has.
pub(super) fn marks_workload(path: &Path) -> bool {
    let Some(stem) = stem_of(path) else { return false };
    stem.strip_prefix(RESULTS_PREFIX).unwrap_or(stem).starts_with(MERGED_PASS) && !rocprofv3::writes(path)
}

/// Says whether the file at `path` is a workload's table, whatever it has been renamed to.
pub(super) fn has_table_at(path: &Path) -> bool {
    marks_workload(path) || (path.is_file() && CsvFile::open(path).is_ok_and(|file| file.has(GPU_HEADING)))
}

pub(super) fn writes(path: &Path) -> bool {
    if name_of(path) == sysinfo::PEAKS_FILE {
        return is_beside_tables(path);
    }
    let is_table = marks_workload(path) || level_of(path).is_some() || name_of(path) == sysinfo::SYSTEM_FILE;
    is_table || files::folder_of(path).ends_with("perfmon")
}

fn is_beside_tables(path: &Path) -> bool {
    files::list(files::folder_of(path)).is_ok_and(|paths| paths.iter().any(|path| marks_workload(path)))
}

/// The tables of `folder` that between them have each pass once.
pub(super) fn tables_in(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut paths = files::list(folder)?;
    paths.retain(|path| stem_of(path).is_some() && !rocprofv3::writes(path));
    // A table that was unpacked may still lie beside its archive.
    paths.dedup_by(|a, b| stem_of(a) == stem_of(b));
    let with_start = |start: &str| -> Vec<PathBuf> {
        paths.iter().filter(|path| name_of(path).starts_with(start)).cloned().collect()
    };
    let kinds = ["results_pmc_perf", MERGED_FILE, MERGED_PASS];
    let mut tables = kinds.into_iter().map(with_start).find(|tables| !tables.is_empty()).unwrap_or_default();
    for path in &paths {
        if level_of(path).is_some() && !tables.iter().any(|table| level_of(table) == level_of(path)) {
            tables.push(path.clone());
        }
    }
    // Numbered passes come first, and 2 before 10.
    tables.sort_by_key(|path| if level_of(path).is_some() { usize::MAX } else { name_of(path).len() });
    Ok(tables)
}

/// Reads the `tables` of the workload in `folder`, which lies at `place`.
pub(super) fn read(
    folder: &Path,
    tables: &[PathBuf],
    place: &Place,
    filter: &Filter,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<Process>, Error> {
    let machine = sysinfo::read(folder)?;
    warnings.extend(machine.warning);
    let contents: Vec<_> = tables.par_iter().map(|path| read_table(path, tables, filter)).collect();
    let mut all = Vec::new();
    for (path, content) in tables.iter().zip(contents) {
        let mut processes = content?;
        processes.retain(|process| !process.counters.is_empty());
        if processes.is_empty() {
            warnings.push(Warning::SkippedFile(Error::content(path, "it has no counters").to_string()));
        }
        let pass = pass_of(path);
        // A long table keeps passes apart by their times, or by their dispatches if they took turns.
        let keeps_passes_apart = processes.iter().any(|process| process.replay.is_some() || process.takes_turns);
        let mut merged_from = None;
        if pass == MERGED_PASS && !keeps_passes_apart {
            merged_from = Some(merged_passes(folder, &processes, warnings)?);
        }
        for mut process in processes {
            process.locate(place);
            (process.place.layout, process.place.pass) = (PassLayout::Workload, pass.into());
            process.describe_gpus(|_| machine.gpu.clone());
            let (host, merged_from) = (machine.host.clone(), merged_from.clone());
            all.push(Process { host, merged_from, release: machine.release, ..process });
        }
    }
    Ok(all)
}

fn stem_of(path: &Path) -> Option<&str> {
    name_of(path).strip_suffix(".csv")
}

fn pass_of(table: &Path) -> &str {
    let stem = stem_of(table).unwrap_or(MERGED_PASS);
    stem.strip_prefix(RESULTS_PREFIX).unwrap_or(stem)
}

/// The level counter that a table is named for.
fn level_of(table: &Path) -> Option<&str> {
    level_in(stem_of(table)?)
}

fn level_in(stem: &str) -> Option<&str> {
    let name = stem.trim_start_matches(RESULTS_PREFIX).trim_start_matches("pmc_perf_").trim_end_matches("_ACCUM");
    if name.contains("LEVEL") && COUNTER.is_match(name) { Some(name) } else { None }
}

fn accumulator_of(level: &str) -> String {
    format!("{level}_ACCUM")
}

fn read_table(path: &Path, tables: &[PathBuf], filter: &Filter) -> Result<Vec<Process>, Error> {
    let mut markers = None;
    if filter.needs_ranges() {
        let ending = format!("{}_{}", pass_of(path), rocprofv3::MARKERS_SUFFIX);
        markers = files::list(files::folder_of(path))?.into_iter().find(|other| name_of(other).ends_with(&ending));
    }
    let file = CsvFile::open(path)?;
    let is_long = file.has(table::COUNTER_NAME);
    let table = Table::new(file, filter, &CallTables { markers, runtimes: Vec::new() })?.of_one_process();
    if is_long {
        return table.read_long(|name| match level_of(path) {
            Some(level) if name == ACCUMULATOR => accumulator_of(level),
            _ => name,
        });
    }
    table.read_wide(|headings, column| {
        let heading = &headings[column];
        if !heading.starts_with(ACCUMULATOR) {
            let is_counter = COUNTER.is_match(heading) && !heading.starts_with(GPU_HEADING);
            return if is_counter { Some(heading.clone()) } else { None };
        }
        if let Some(level) = level_of(path) {
            return Some(accumulator_of(level));
        }
        // In a merged table the accumulators are numbered, and each follows its level counter. A table of the level
        // counter's own is better, since it has that pass's times.
        let level = level_in(&headings[column.checked_sub(1)?])?;
        if tables.iter().any(|table| level_of(table) == Some(level)) { None } else { Some(accumulator_of(level)) }
    })
}

/// The counters of each pass that went into the merged table, as `perfmon/` lists them.
fn merged_passes(
    folder: &Path,
    merged: &[Process],
    warnings: &mut Vec<Warning>,
) -> Result<Vec<HashSet<String>>, Error> {
    let perfmon = folder.join("perfmon");
    if !perfmon.is_dir() {
        warnings.push(Warning::NoPerfmon(perfmon));
        return Ok(Vec::new());
    }
    let mut passes = Vec::new();
    for file in request::file::read(&perfmon)? {
        let level = file.text.path.file_stem().and_then(|stem| level_in(stem.to_str()?));
        // Older releases leave the passes of level counters out of the merge.
        if level.is_some_and(|level| !merged.iter().any(|process| process.counters.contains(level))) {
            continue;
        }
        for row in &file.rows {
            passes.push(row.counters.iter().cloned().chain(level.map(accumulator_of)).collect());
        }
    }
    Ok(passes)
}
