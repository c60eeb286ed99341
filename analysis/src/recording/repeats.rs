//! Tells processes that ran together from later runs of the same program with the same counters.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::process::Process;
use super::{Run, Shape};

/// A process takes longer than this to start and to launch its first kernel. So after a shorter pause it was already
/// there while the other ran.
const LEAST_NANOSECONDS_TO_START: u64 = 50_000_000;
/// The runtime's own kernels, which any program may have.
const RUNTIME_KERNELS: &str = "__amd_rocclr_";

/// The runs, earliest first. On each host a new one begins where a process, after all earlier ones have ended, does
/// just what one of them did. The steps of a size sweep have the same kernels, but not the same shapes.
pub(super) fn split(processes: Vec<Process>) -> Vec<Vec<Process>> {
    // Each host has a clock of its own.
    let mut by_host: BTreeMap<&str, Vec<Timed>> = BTreeMap::new();
    for (position, process) in processes.iter().enumerate() {
        if let Some(lifetime) = &process.lifetime {
            by_host.entry(&process.host).or_default().push(Timed {
                position,
                start: *lifetime.start(),
                end: *lifetime.end(),
            });
        }
    }
    let mut run_of = vec![0; processes.len()];
    for on_host in by_host.into_values() {
        let (mut run, mut work_of_run) = (0, HashSet::new());
        for together in overlapping(on_host) {
            let work: HashSet<Work> = together.iter().filter_map(|position| work_of(&processes[*position])).collect();
            if !work.is_disjoint(&work_of_run) {
                run += 1;
                work_of_run.clear();
            }
            work_of_run.extend(work);
            for position in together {
                run_of[position] = run;
            }
        }
    }
    let mut runs: BTreeMap<usize, Vec<Process>> = BTreeMap::new();
    for (run, process) in run_of.into_iter().zip(processes) {
        runs.entry(run).or_default().push(process);
    }
    runs.into_values().collect()
}

struct Timed {
    position: usize,
    start: u64,
    end: u64,
}

#[derive(PartialEq, Eq, Hash)]
struct Work<'a> {
    rank: Option<u32>,
    /// The GPU, the kernel and the shape of each kind of launch.
    launches: BTreeSet<(&'a str, &'a str, Shape)>,
}

/// `None` if it has no kernel of its own.
fn work_of(process: &Process) -> Option<Work<'_>> {
    let mut launches = BTreeSet::new();
    for kernel in process.kernels.iter().filter(|kernel| !kernel.name.starts_with(RUNTIME_KERNELS)) {
        let mut shapes = BTreeSet::new();
        shapes.extend(kernel.runs.iter().flat_map(Run::shapes));
        launches.extend(shapes.into_iter().map(|shape| (&*kernel.gpu, &*kernel.name, shape)));
    }
    if launches.is_empty() { None } else { Some(Work { rank: process.rank, launches }) }
}

/// The positions of the processes, in groups between which none was running.
fn overlapping(mut processes: Vec<Timed>) -> Vec<Vec<usize>> {
    processes.sort_by_key(|process| process.start);
    let mut groups: Vec<Vec<usize>> = Vec::new();
    let mut last_end: u64 = 0;
    for Timed { position, start, end } in processes {
        match groups.last_mut() {
            Some(group) if start < last_end.saturating_add(LEAST_NANOSECONDS_TO_START) => group.push(position),
            _ => groups.push(vec![position]),
        }
        last_end = last_end.max(end);
    }
    groups
}
