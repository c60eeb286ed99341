//! Sorts a folder's processes into runs of a program, and each run's into passes.
//!
//! Processes are added up only on evidence that they are one launch: a manifest, a folder for each rank, or overlap in
//! time on one host. Launches are passes of one run only if they lie side by side, with one launch for each pass.
//! Everything else is a separate run.

use std::collections::{BTreeMap, HashSet};
use std::hash::Hash;

use indexmap::IndexMap;

use super::Pass;
use super::place::PassLayout;
use super::process::Process;

/// Holds the processes of one run of a program.
pub(super) struct SortedRun {
    /// The start of its files' paths, as far as that tells it from the other runs.
    pub name: String,
    pub passes: Vec<(Pass, Vec<Process>)>,
}

/// Processes of one pass that a manifest lists, or that overlapped on one host.
type ProcessGroup<'a> = Vec<&'a Process>;

/// With `as_ranks`, the user's word stands for the evidence, and there is one run.
pub(super) fn into_runs(mut processes: Vec<Process>, as_ranks: bool) -> Vec<SortedRun> {
    for (position, process) in processes.iter_mut().enumerate() {
        process.position = position;
    }
    let groups = groups_of(&processes);
    let mut runs = Vec::new();
    if as_ranks {
        runs.push((String::new(), groups.iter().collect()));
    } else {
        split(groups.iter().collect(), 0, &mut runs);
    }
    let positions_in = |pass: Vec<&ProcessGroup>| pass.into_iter().flatten().map(|process| process.position).collect();
    let runs: Vec<(String, Vec<Vec<usize>>)> = runs
        .into_iter()
        .map(|(name, groups)| (name, passes_of(&groups).into_iter().map(positions_in).collect()))
        .collect();

    let mut processes: Vec<Option<Process>> = processes.into_iter().map(Some).collect();
    let mut take = |positions: Vec<usize>| positions.into_iter().filter_map(|one| processes[one].take()).collect();
    runs.into_iter().map(|(name, passes)| SortedRun::new(name, passes.into_iter().map(&mut take).collect())).collect()
}

fn groups_of(processes: &[Process]) -> Vec<ProcessGroup<'_>> {
    let mut groups = Vec::new();
    for of_pass in group_by(processes, |process| (process.pass_name(), process.clock())) {
        match of_pass[0].place.layout {
            PassLayout::Results => groups.extend(group_by(of_pass, |process| &process.place.names)),
            // Each workload replays its program on its own, so two that overlap in one pass may not in the next.
            PassLayout::Workload => groups.extend(of_pass.into_iter().map(|process| vec![process])),
            _ => groups.extend(overlapping(of_pass)),
        }
    }
    for group in &mut groups {
        group.sort_by_key(|process| process.position);
    }
    groups.sort_by_key(|group| group[0].position);
    groups
}

/// Groups `processes`, which have one clock, so that no two groups were running at one time.
fn overlapping(mut processes: ProcessGroup<'_>) -> Vec<ProcessGroup<'_>> {
    processes.sort_by_key(|process| process.lifetime.as_ref().map(|lifetime| *lifetime.start()));
    let mut groups: Vec<ProcessGroup> = Vec::new();
    let (mut end, mut seen) = (0, HashSet::new());
    for process in processes {
        // An edited copy of a file overlaps its original, and is no other rank.
        let is_new = seen.insert((process.id, process.first_dispatch, process.rank));
        let Some(lifetime) = process.lifetime.as_ref().filter(|_| is_new) else {
            groups.insert(groups.len().saturating_sub(1), vec![process]);
            continue;
        };
        match groups.last_mut() {
            Some(group) if *lifetime.start() < end => group.push(process),
            _ => groups.push(vec![process]),
        }
        end = end.max(*lifetime.end());
    }
    groups
}

/// Goes down the paths from `depth` on, until what lies below each is one run.
fn split<'g, 'a>(groups: Vec<&'g ProcessGroup<'a>>, depth: usize, runs: &mut Vec<(String, Vec<&'g ProcessGroup<'a>>)>) {
    let Some(first) = groups.first() else { return };
    let name = first[0].place.name_to(depth);
    if is_one_run(&groups) {
        runs.push((name, groups));
    } else if groups.iter().all(|group| group[0].place.names.len() <= depth) {
        runs.extend((1..).zip(groups).map(|(number, group)| (format!("{name}#{number}"), vec![group])));
    } else {
        for below in group_by(groups, |group| group[0].place.names.get(depth)) {
            split(below, depth + 1, runs);
        }
    }
}

fn is_one_run(groups: &[&ProcessGroup]) -> bool {
    let passes = passes_of(groups);
    let home = passes[0][0][0].place.home();
    passes.iter().all(|pass| is_one_launch(pass) && pass[0][0].place.home() == home)
}

/// Several groups are one launch if they are in folders of ranks, and no rank is in two of them.
fn is_one_launch(groups: &[&ProcessGroup]) -> bool {
    let first = &groups[0][0].place;
    let mut group_by_rank = BTreeMap::new();
    let mut has_own_rank = |position: usize, process: &Process| {
        let is_of_other_results = process.place.layout == PassLayout::Results && process.place.names != first.names;
        !is_of_other_results
            && process.rank.is_some_and(|rank| *group_by_rank.entry(rank).or_insert(position) == position)
    };
    groups.len() == 1
        || groups.iter().enumerate().all(|(position, group)| group.iter().all(|one| has_own_rank(position, one)))
}

/// A pass is known by its folder's name. Files that are in no such folder are of one pass if they have its counters.
fn passes_of<'g, 'a>(groups: &[&'g ProcessGroup<'a>]) -> Vec<Vec<&'g ProcessGroup<'a>>> {
    let mut passes: Vec<Vec<&ProcessGroup>> = Vec::new();
    for named in group_by(groups.iter().copied(), |group| group[0].pass_name()) {
        if named[0][0].place.layout != PassLayout::Files || is_one_launch(&named) {
            passes.push(named);
            continue;
        }
        let first = passes.len();
        for group in named {
            // A process with few dispatches does not get to all the counters, where those take turns.
            let own = &group[0].counters;
            let is_alike = |other: &Process| own.is_subset(&other.counters) || own.is_superset(&other.counters);
            match passes[first..].iter_mut().find(|pass| is_alike(pass[0][0])) {
                Some(pass) => pass.push(group),
                None => passes.push(vec![group]),
            }
        }
    }
    passes
}

/// Keeps the order of `items`, within each group and among the groups.
fn group_by<T, K: Hash + Eq>(items: impl IntoIterator<Item = T>, key_of: impl Fn(&T) -> K) -> Vec<Vec<T>> {
    let mut groups: IndexMap<K, Vec<T>> = IndexMap::new();
    for item in items {
        groups.entry(key_of(&item)).or_default().push(item);
    }
    groups.into_values().collect()
}

impl SortedRun {
    fn new(name: String, passes: Vec<Vec<Process>>) -> Self {
        let names: Vec<String> = passes.iter().map(|processes| processes[0].pass_name()).collect();
        let mut run = Self { name, passes: Vec::new() };
        for (processes, mut name) in passes.into_iter().zip(names.clone()) {
            if names.iter().filter(|other| **other == name).count() > 1 {
                name.clone_from(&processes[0].place.prefix);
                if name.is_empty() || run.passes.iter().any(|(other, _)| other.name == name) {
                    name = format!("{name}#{}", run.passes.len() + 1);
                }
            }
            let mut merged_from = processes.iter().find_map(|process| process.merged_from.clone());
            if processes.iter().any(|process| process.has_merged_replays) {
                merged_from.get_or_insert_default();
            }
            run.passes.push((Pass { name, merged_from }, processes));
        }
        // Once they are known to be one run, numbered folders are its ranks. No process or job has the number 0.
        if run.processes().all(|process| process.place.number.is_some())
            && run.processes().any(|process| process.place.number == Some(0))
            && run.processes().any(|process| process.place.number != Some(0))
        {
            for process in run.passes.iter_mut().flat_map(|(_, processes)| processes) {
                process.rank = process.rank.or(process.place.number);
            }
        }
        run
    }

    pub(super) fn processes(&self) -> impl Iterator<Item = &Process> {
        self.passes.iter().flat_map(|(_, processes)| processes)
    }
}
