//! Tells which processes ran together as one pass, and which are other runs of the program.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::folder::ONLY_PASS;
use super::process::Process;
use super::{Pass, Recording, Warning, repeats};

/// The processes of one file.
pub(super) struct Batch {
    pub processes: Vec<Process>,
    /// If the file merges several passes, these are the counters of each, as far as they are known.
    pub merged_from: Option<Vec<HashSet<String>>>,
}

/// A pass, and the processes that ran in it.
pub(super) struct Execution {
    pub pass: Pass,
    pub processes: Vec<Process>,
}

/// Keeps the order of `batches`.
pub(super) fn sort_into_passes(batches: Vec<Batch>, recording: &mut Recording) -> Vec<Execution> {
    let mut by_name: IndexMap<String, Execution> = IndexMap::new();
    for Batch { processes, merged_from } in batches {
        for process in processes {
            let name = match process.replay {
                Some(replay) => format!("{}.{replay}", process.pass),
                None => process.pass.clone(),
            };
            let pass = Pass { name: name.clone(), merged_from: merged_from.clone() };
            by_name.entry(name).or_insert(Execution { pass, processes: Vec::new() }).processes.push(process);
        }
    }
    let mut executions = Vec::new();
    for execution in by_name.into_values() {
        // In these recordings each pass has a place of its own, so no name can cover several runs.
        if recording.manifest.is_some() || recording.is_workload || recording.is_one_run {
            executions.push(execution);
        } else {
            executions.extend(split(execution, &mut recording.warnings));
        }
    }
    for Execution { pass, processes } in &mut executions {
        if processes.iter().any(|process| process.has_merged_replays) {
            pass.merged_from.get_or_insert_default();
            recording.warnings.push(Warning::MergedReplays { pass: pass.name.clone() });
        }
    }
    executions
}

/// Several runs of a profiler may have written into one folder.
fn split(Execution { pass, processes }: Execution, warnings: &mut Vec<Warning>) -> Vec<Execution> {
    let mut runs: Vec<Vec<Process>> = Vec::new();
    for process in processes {
        let mut own = runs.iter().position(|run| counts_alike(&run[0], &process));
        if own.is_none() {
            own = runs.iter().position(|run| run.iter().any(|other| ran_together(other, &process)));
        }
        match own {
            Some(position) => runs[position].push(process),
            None => runs.push(vec![process]),
        }
    }
    let mut repeated: Vec<Vec<Vec<Process>>> = runs.into_iter().map(repeats::split).collect();
    if let [only] = &mut repeated[..]
        && only.len() == 1
    {
        return vec![Execution { pass, processes: only.remove(0) }];
    }
    let mut executions: Vec<Execution> = Vec::new();
    for repeats in repeated {
        let first = executions.len();
        for processes in repeats {
            let label = &processes[0].label;
            let mut name = if pass.name == ONLY_PASS { label.clone() } else { format!("{}/{label}", pass.name) };
            if label.is_empty() || executions.iter().any(|other| other.pass.name == name) {
                name = format!("{name}#{}", executions.len() + 1);
            }
            executions.push(Execution { pass: Pass { name, merged_from: pass.merged_from.clone() }, processes });
        }
        if let [earliest, next, rest @ ..] = &executions[first..] {
            let (earliest, next) = (earliest.pass.name.clone(), next.pass.name.clone());
            warnings.push(Warning::RepeatedRuns { earliest, next, others: rest.len() });
        }
    }
    executions
}

fn counts_alike(a: &Process, b: &Process) -> bool {
    // Where groups take turns, a process with few dispatches does not get to them all.
    let covers = |all: &Process, some: &Process| all.takes_turns && all.counters.is_superset(&some.counters);
    a.counters == b.counters || covers(a, b) || covers(b, a)
}

/// Whether processes with different counters were nevertheless parts of one run.
fn ran_together(a: &Process, b: &Process) -> bool {
    // The profiler leaves out the counters that a GPU does not have.
    let differ_in_arch = match (&a.kernels[0].facts, &b.kernels[0].facts) {
        (Some(a), Some(b)) => a.arch != b.arch,
        _ => false,
    };
    differ_in_arch || (a.id != b.id && overlap(a, b))
}

/// Says whether both ran at one time. Hosts have clocks of their own, so that can be told only on one host.
fn overlap(a: &Process, b: &Process) -> bool {
    match (&a.lifetime, &b.lifetime) {
        (Some(first), Some(second)) => a.host == b.host && first.start() < second.end() && second.start() < first.end(),
        _ => false,
    }
}
