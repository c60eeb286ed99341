//! Reads a folder or a file as one recording, or as one for each repeat in it.

use std::path::Path;

use rocpmc_core::files::Error;

use super::contents::FolderContents;
use super::manifest::{Manifest, REPEAT_PREFIX};
use super::place::PassLayout;
use super::separation::{self, SortedRun};
use super::{Filter, Recording, Warning, missing, pairing};

const NO_RANGES: &str = "no dispatch is in a ROCTx range; the program must open some, as PyTorch does inside `with \
                         torch.autograd.profiler.emit_nvtx():`, and a replay needs `rocpmc run --by region` or \
                         rocprofv3's --marker-trace";

impl Recording {
    /// Reads the results of `rocpmc run` or of any of AMD's profilers, from a folder or from one file. If they are
    /// several runs of a program, each kernel says which it is from.
    pub fn read(path: &Path, filter: &Filter) -> Result<Self, Error> {
        let FolderContents { processes, warnings } = FolderContents::read(path, filter)?;
        Self::of_runs(path, separation::into_runs(processes, filter.as_ranks), warnings, filter)
    }

    /// Reads what [`Self::read`] does, but gives each run of `rocpmc run --repeat` a recording of its own. The first has
    /// the warnings about files.
    pub fn read_repeats(path: &Path, filter: &Filter) -> Result<Vec<Self>, Error> {
        let FolderContents { processes, mut warnings } = FolderContents::read(path, filter)?;
        let runs = separation::into_runs(processes, filter.as_ranks);
        if runs.len() <= 1 || !are_repeats(&runs) {
            return Ok(vec![Self::of_runs(path, runs, warnings, filter)?]);
        }
        let read =
            |run: SortedRun| Self::of_runs(&path.join(&run.name), vec![run], std::mem::take(&mut warnings), filter);
        runs.into_iter().map(read).collect()
    }

    fn of_runs(path: &Path, runs: Vec<SortedRun>, warnings: Vec<Warning>, filter: &Filter) -> Result<Self, Error> {
        let processes = || runs.iter().flat_map(SortedRun::processes);
        let manifests = || processes().map(|process| Some(&process.place.results.as_ref()?.manifest));
        let first_manifest = manifests().next().flatten();
        let mut recording = Self {
            path: path.into(),
            manifest: first_manifest
                .filter(|first| manifests().all(|other| other.is_some_and(|other| plan_alike(first, other))))
                .cloned(),
            is_mock: manifests().flatten().any(|manifest| manifest.mock),
            is_workload: processes().all(|process| process.place.layout == PassLayout::Workload),
            release: processes().map(|process| process.release).min().flatten(),
            oldest_release: processes().map(|process| process.oldest_release).min().flatten(),
            warnings,
            ..Self::default()
        };
        let is_sampled = processes().any(|process| process.place.pass == super::manifest::ONCE_FOLDER);
        let has_dispatches = processes().next().is_some();
        if runs.len() > 1 {
            recording.run_names = runs.iter().map(|run| run.name.clone()).collect();
            if !are_repeats(&runs) {
                recording.warnings.push(Warning::SeparateRuns(recording.run_names.clone()));
            }
        }
        for run in runs {
            let name = if recording.run_names.is_empty() { String::new() } else { run.name.clone() };
            let mut warnings = missing::of(&run);
            warnings.extend(pairing::add_run(&name, run.passes, &mut recording));
            recording.warnings.extend(warnings.into_iter().map(|warning| warning.in_run(&name)));
        }
        if recording.kernels.is_empty() {
            return Err(Error::content(path, why_empty(filter, has_dispatches, is_sampled)));
        }
        if filter.by_region && recording.kernels.keys().all(|id| id.region.is_empty()) {
            return Err(Error::content(path, NO_RANGES));
        }
        Ok(recording)
    }
}

/// Says whether the runs are those of `rocpmc run --repeat`: one plan and command, in folders that it named.
fn are_repeats(runs: &[SortedRun]) -> bool {
    let is_numbered = |run: &SortedRun| run.name.strip_prefix(REPEAT_PREFIX).is_some_and(|n| n.parse::<u32>().is_ok());
    let manifests =
        || runs.iter().flat_map(SortedRun::processes).map(|one| Some(&one.place.results.as_ref()?.manifest));
    let Some(first) = manifests().next().flatten() else { return false };
    runs.iter().all(is_numbered) && manifests().all(|other| other.is_some_and(|other| plan_alike(first, other)))
}

/// Says whether one manifest can stand for the other in a report, as those of repeated runs can.
fn plan_alike(one: &Manifest, other: &Manifest) -> bool {
    std::ptr::eq(one, other)
        || ((&one.command, &one.passes, &one.counters, &one.metrics)
            == (&other.command, &other.passes, &other.counters, &other.metrics)
            && (&one.command_digest, &one.hidden_command) == (&other.command_digest, &other.hidden_command)
            && (&one.gpu, &one.oldest_rocm, one.per) == (&other.gpu, &other.oldest_rocm, other.per))
}

fn why_empty(filter: &Filter, has_dispatches: bool, is_sampled: bool) -> &'static str {
    if filter.is_empty() || !has_dispatches {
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
