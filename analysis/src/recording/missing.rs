//! Names what a run lacks: ranks, passes, and counters that were planned.

use std::collections::{BTreeSet, HashSet};

use indexmap::IndexMap;
use rocpmc_core::request::name::{self, Name};

use super::Warning;
use super::manifest::pass_folder;
use super::manifest::run_state::Incomplete;
use super::place::ResultsFolder;
use super::separation::SortedRun;

pub(super) fn of(run: &SortedRun) -> Vec<Warning> {
    let results = run.processes().find_map(|process| process.place.results.as_deref());
    let mut warnings = ranks(run, results.and_then(|results| results.manifest.ranks));
    if let Some(ResultsFolder { manifest, folder, .. }) = results {
        warnings.extend(Incomplete::find(manifest, folder).into_iter().map(Warning::Incomplete));
    }
    // The files of a run whose passes took turns say for themselves what they lack.
    if let Some(results) = results.filter(|results| !results.manifest.once) {
        warnings.extend(passes(run, results));
    }
    for (pass, processes) in &run.passes {
        if processes.iter().any(|process| process.has_merged_replays) {
            warnings.push(Warning::MergedReplays { pass: pass.name.clone() });
        }
    }
    warnings
}

/// `planned` is the number of ranks, if a manifest has it. Without one, only gaps below the highest rank show.
fn ranks(run: &SortedRun, planned: Option<u32>) -> Vec<Warning> {
    let all: BTreeSet<u32> = run.processes().filter_map(|process| process.rank).collect();
    let seen = all.last().filter(|_| all.len() > 1).map(|highest| highest.saturating_add(1));
    let Some(count) = planned.or(seen) else { return Vec::new() };
    let mut passes_by_gaps: IndexMap<Vec<_>, Vec<String>> = IndexMap::new();
    for (pass, processes) in &run.passes {
        let present: BTreeSet<u32> = processes.iter().filter_map(|process| process.rank).collect();
        let (mut gaps, mut next) = (Vec::new(), 0);
        for rank in present.range(..count).copied().chain([count]) {
            if rank > next {
                gaps.push(next..=rank - 1);
            }
            next = rank.saturating_add(1);
        }
        passes_by_gaps.entry(gaps).or_default().push(pass.name.clone());
    }
    passes_by_gaps.retain(|gaps, _| !gaps.is_empty());
    let warning = |(ranks, passes): (_, Vec<String>)| {
        let passes = if passes.len() < run.passes.len() { passes } else { Vec::new() };
        Warning::MissingRanks { ranks, count, passes }
    };
    passes_by_gaps.into_iter().map(warning).collect()
}

/// rocprofv3 drops a counter that it does not know, and carries on.
fn passes(run: &SortedRun, results: &ResultsFolder) -> Vec<Warning> {
    let unfinished = results.manifest.unfinished(&results.folder);
    let mut warnings = Vec::new();
    for (number, planned) in (1..).zip(&results.manifest.passes) {
        let folder = pass_folder(number);
        let of_pass = run.processes().filter(|process| process.place.pass == folder);
        let recorded: HashSet<&str> = of_pass.flat_map(|process| &process.counters).map(|name| &**name).collect();
        let names = planned.counters.iter().filter_map(|name| Some(Name { device: None, ..Name::parse(name).ok()? }));
        let counters = name::abbreviate(names.filter(|name| !recorded.contains(&*name.to_string())));
        if recorded.is_empty() && unfinished.contains(&number) {
            warnings.push(Warning::UnfinishedPass(number));
        } else if !counters.is_empty() {
            warnings.push(Warning::DroppedCounters { counters, pass: number });
        }
    }
    warnings
}
