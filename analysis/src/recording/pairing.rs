//! Finds each process again in the other passes. Where that is ambiguous, the passes are kept apart.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::passes::Execution;
use super::process::{Found, Process};
use super::{KernelId, Origin, Recording, Warning};

/// What a process's use of one GPU is known by in every pass.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Identity {
    cohort: usize,
    seat: Seat,
    /// Its place, by id, among the processes that share the seat.
    position: usize,
    arch: Option<String>,
}

/// Where a process ran. Only what has to be the same in every pass is filled in.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Seat {
    rank: Option<u32>,
    host: String,
    gpu: String,
}

/// Passes that ran with the same processes in the same places.
struct Cohort {
    /// Empty if processes are not known by their hosts.
    hosts: BTreeSet<String>,
    /// By rank, how many processes had each seat.
    sharers: BTreeMap<Option<u32>, BTreeMap<Seat, usize>>,
}

struct Paired {
    /// The GPU's name in the first pass.
    gpu: String,
    origin: Arc<Origin>,
    kernels: Vec<Found>,
}

pub(super) fn add_passes(executions: Vec<Execution>, recording: &mut Recording) {
    let processes = || executions.iter().flat_map(|execution| &execution.processes);
    let has_ranks = processes().all(|process| process.rank.is_some());
    // A rank that has one GPU may be given another in the next pass.
    let has_one_gpu_each = has_ranks && has_one_gpu_for_each_rank(&executions);
    let mut cohorts: Vec<Cohort> = Vec::new();
    let mut paired: BTreeMap<Identity, Paired> = BTreeMap::new();
    for Execution { pass, mut processes } in executions {
        // Without ranks, a host stands for the same ones only if all the other hosts are the same too.
        let mut hosts: BTreeSet<String> = processes.iter().map(|process| process.host.clone()).collect();
        if has_ranks || hosts.len() == 1 {
            hosts.clear();
        }
        let seat_of = |process: &Process, gpu: &String| Seat {
            rank: if has_ranks { process.rank } else { None },
            host: if hosts.is_empty() { String::new() } else { process.host.clone() },
            gpu: if has_one_gpu_each { String::new() } else { gpu.clone() },
        };
        let mut own = Cohort { hosts: hosts.clone(), sharers: BTreeMap::new() };
        for process in &processes {
            for gpu in BTreeSet::from_iter(process.kernels.iter().map(|kernel| &kernel.gpu)) {
                let seat = seat_of(process, gpu);
                *own.sharers.entry(seat.rank).or_default().entry(seat).or_default() += 1;
            }
        }
        let cohort = own.join(&mut cohorts);
        processes.sort_by_key(|process| process.id);
        let mut seats: BTreeMap<Seat, Vec<Paired>> = BTreeMap::new();
        for mut process in processes {
            let origin = Arc::new(Origin { rank: process.rank, host: process.host.clone(), cohort });
            for (gpu, kernels) in by_gpu(std::mem::take(&mut process.kernels), recording.passes.len()) {
                seats.entry(seat_of(&process, &gpu)).or_default().push(Paired { gpu, origin: origin.clone(), kernels });
            }
        }
        for (seat, users) in seats {
            for (position, user) in users.into_iter().enumerate() {
                let arch = user.kernels[0].facts.as_ref().map(|gpu| gpu.arch.clone());
                let identity = Identity { cohort, seat: seat.clone(), position, arch };
                pair(identity, user, &mut paired);
            }
        }
        recording.passes.push(pass);
    }
    if cohorts.len() > 1 {
        recording.warnings.push(Warning::UnpairedProcesses);
    }
    add_kernels(paired.into_values(), recording);
}

impl Cohort {
    /// Adds itself to the first of `cohorts` that it fits, or else to the list. Gives its position there.
    fn join(self, cohorts: &mut Vec<Self>) -> usize {
        let Some(position) = cohorts.iter().position(|cohort| self.fits(cohort)) else {
            cohorts.push(self);
            return cohorts.len() - 1;
        };
        for (rank, seats) in self.sharers {
            cohorts[position].sharers.entry(rank).or_default().extend(seats);
        }
        position
    }

    /// A pass may lack some seats, as when it counts on one GPU only. If each has seats that the other lacks, the same
    /// work may have moved, and would count twice.
    fn fits(&self, other: &Self) -> bool {
        let is_within = |some: &BTreeMap<Seat, usize>, all: &BTreeMap<Seat, usize>| {
            some.iter().all(|(seat, sharers)| all.get(seat) == Some(sharers))
        };
        let agrees =
            |(rank, own)| other.sharers.get(rank).is_none_or(|others| is_within(own, others) || is_within(others, own));
        self.hosts == other.hosts && self.sharers.iter().all(agrees)
    }
}

fn has_one_gpu_for_each_rank(executions: &[Execution]) -> bool {
    executions.iter().all(|execution| {
        let mut gpu_by_rank = BTreeMap::new();
        execution.processes.iter().all(|process| {
            process.kernels.iter().all(|kernel| *gpu_by_rank.entry(process.rank).or_insert(&kernel.gpu) == &kernel.gpu)
        })
    })
}

/// Groups `kernels` by their GPU, and tells each run its pass.
fn by_gpu(kernels: Vec<Found>, pass: usize) -> BTreeMap<String, Vec<Found>> {
    let mut by_gpu: BTreeMap<String, Vec<Found>> = BTreeMap::new();
    for mut kernel in kernels {
        for run in &mut kernel.runs {
            run.pass = pass;
        }
        by_gpu.entry(kernel.gpu.clone()).or_default().push(kernel);
    }
    by_gpu
}

/// GPUs of different architectures are never paired, but a pass that does not describe its GPU goes with any.
fn pair(identity: Identity, user: Paired, paired: &mut BTreeMap<Identity, Paired>) {
    let undescribed = Identity { arch: None, ..identity.clone() };
    for (known, earlier) in paired.range_mut(&undescribed..) {
        if (Identity { arch: None, ..known.clone() }) != undescribed {
            break;
        }
        if known.arch.is_none() || identity.arch.is_none() || known.arch == identity.arch {
            earlier.kernels.extend(user.kernels);
            return;
        }
    }
    paired.insert(identity, user);
}

fn add_kernels(paired: impl Iterator<Item = Paired>, recording: &mut Recording) {
    let mut users_by_gpu: BTreeMap<String, u32> = BTreeMap::new();
    for Paired { gpu, origin, kernels } in paired {
        let process = users_by_gpu.entry(gpu.clone()).or_default();
        *process += 1;
        for Found { name, facts, runs, .. } in kernels {
            let kernel = recording.kernels.entry(KernelId { name, gpu: gpu.clone(), process: *process }).or_default();
            kernel.gpu = kernel.gpu.take().or(facts);
            kernel.origin = origin.clone();
            kernel.runs.extend(runs);
        }
    }
}
