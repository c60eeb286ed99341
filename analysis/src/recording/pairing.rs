//! Finds each process again in the other passes. Where that is ambiguous, the passes are kept apart.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::process::{Process, ProcessKernel};
use super::{KernelId, Origin, Pass, ProgramRun, Recording, Warning, dispatches};

/// What a process's use of one GPU is known by in every pass.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct ProcessKey {
    cohort: usize,
    site: ProcessSite,
    /// The process's place, by id, among the processes that share the site.
    position: usize,
    arch: Option<String>,
}

/// Where a process ran. Only what has to be the same in every pass is filled in.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct ProcessSite {
    rank: Option<u32>,
    host: String,
    gpu: String,
}

/// Passes that ran with the same processes in the same places.
struct Cohort {
    /// Empty if processes are not known by their hosts.
    hosts: BTreeSet<String>,
    /// By rank, how many processes had each site.
    process_counts: BTreeMap<Option<u32>, BTreeMap<ProcessSite, usize>>,
}

struct PairedProcess {
    /// The GPU's name in the first pass.
    gpu: String,
    origin: Arc<Origin>,
    kernels: Vec<ProcessKernel>,
}

/// Adds the kernels of one run to `recording`, and warns if its passes could not be paired.
pub(super) fn add_run(name: &str, passes: Vec<(Pass, Vec<Process>)>, recording: &mut Recording) -> Vec<Warning> {
    let (passes, processes_by_pass): (Vec<Pass>, Vec<Vec<Process>>) = passes.into_iter().unzip();
    let passes = passes.into_iter().map(|pass| position_of(pass, &mut recording.passes)).collect();
    let run = Arc::new(ProgramRun { name: name.into(), passes });
    let processes = || processes_by_pass.iter().flatten();
    let has_ranks = processes().all(|process| process.rank.is_some());
    // A rank that has one GPU may be given another in the next pass.
    let has_one_gpu_each = has_ranks && has_one_gpu_for_each_rank(&processes_by_pass);
    let mut cohorts: Vec<Cohort> = Vec::new();
    let mut paired: BTreeMap<ProcessKey, PairedProcess> = BTreeMap::new();
    for (pass, mut processes) in run.passes.iter().zip(processes_by_pass) {
        // Without ranks, a host stands for the same ones only if all the other hosts are the same too.
        let mut hosts: BTreeSet<String> = processes.iter().map(|process| process.host.clone()).collect();
        if has_ranks || hosts.len() == 1 {
            hosts.clear();
        }
        let site_of = |process: &Process, gpu: &String| ProcessSite {
            rank: if has_ranks { process.rank } else { None },
            host: if hosts.is_empty() { String::new() } else { process.host.clone() },
            gpu: if has_one_gpu_each { String::new() } else { gpu.clone() },
        };
        let mut own = Cohort { hosts: hosts.clone(), process_counts: BTreeMap::new() };
        for process in &processes {
            for gpu in BTreeSet::from_iter(process.kernels.iter().map(|kernel| &kernel.gpu)) {
                let site = site_of(process, gpu);
                *own.process_counts.entry(site.rank).or_default().entry(site).or_default() += 1;
            }
        }
        let cohort = recording.cohorts + own.join(&mut cohorts);
        processes.sort_by_key(|process| process.id);
        let mut sites: BTreeMap<ProcessSite, Vec<PairedProcess>> = BTreeMap::new();
        for mut process in processes {
            let origin = Arc::new(Origin { rank: process.rank, host: process.host.clone(), cohort, run: run.clone() });
            for (gpu, kernels) in by_gpu(std::mem::take(&mut process.kernels), *pass, run.passes.len()) {
                sites.entry(site_of(&process, &gpu)).or_default().push(PairedProcess {
                    gpu,
                    origin: origin.clone(),
                    kernels,
                });
            }
        }
        for (site, users) in sites {
            for (position, user) in users.into_iter().enumerate() {
                let arch = user.kernels[0].facts.as_ref().map(|gpu| gpu.arch.clone());
                let key = ProcessKey { cohort, site: site.clone(), position, arch };
                pair(key, user, &mut paired);
            }
        }
    }
    recording.cohorts += cohorts.len();
    let mut warnings = Vec::new();
    if cohorts.len() > 1 {
        warnings.push(Warning::UnpairedProcesses);
    }
    let dropped: usize = paired.values_mut().map(|process| keep_regions_of_one_pass(&mut process.kernels)).sum();
    if dropped > 0 {
        warnings.push(Warning::RegionsDiffer);
    }
    add_kernels(paired.into_values(), recording);
    warnings
}

/// An entry has the time of its own fullest pass, so dispatches that are in another region in each pass would count
/// twice. For each kernel, the pass with the most dispatches settles how many a region has. Returns how often another
/// pass had more, and was left out.
fn keep_regions_of_one_pass(kernels: &mut Vec<ProcessKernel>) -> usize {
    if kernels.iter().all(|kernel| kernel.region.is_empty()) {
        return 0;
    }
    let pass_of = |kernel: &ProcessKernel| kernel.runs.first().map(|run| run.pass);
    // Of two passes with equally many dispatches, one that has markers is better.
    let mut merits: HashMap<&str, BTreeMap<_, (usize, bool)>> = HashMap::new();
    for kernel in kernels.iter() {
        let (count, has_regions) = merits.entry(&kernel.name).or_default().entry(pass_of(kernel)).or_default();
        *count += dispatches(&kernel.runs);
        *has_regions |= !kernel.region.is_empty();
    }
    let best_pass = |name: &str| merits[name].iter().rev().max_by_key(|(_, merit)| *merit).map(|(pass, _)| *pass);
    let of_best = kernels.iter().filter(|kernel| best_pass(&kernel.name) == Some(pass_of(kernel)));
    let most: HashMap<_, usize> =
        of_best.map(|kernel| ((&kernel.name, &kernel.region), dispatches(&kernel.runs))).collect();
    let fits =
        |kernel: &ProcessKernel| dispatches(&kernel.runs) <= *most.get(&(&kernel.name, &kernel.region)).unwrap_or(&0);
    let (mut is_kept, all) = (Vec::from_iter(kernels.iter().map(fits)).into_iter(), kernels.len());
    kernels.retain(|_| is_kept.next() == Some(true));
    all - kernels.len()
}

/// Adds `pass` to `passes` unless an earlier run had it.
fn position_of(pass: Pass, passes: &mut Vec<Pass>) -> usize {
    passes.iter().position(|known| *known == pass).unwrap_or_else(|| {
        passes.push(pass);
        passes.len() - 1
    })
}

impl Cohort {
    /// Adds itself to the first of `cohorts` that it fits, or else to the list. Gives its position there.
    fn join(self, cohorts: &mut Vec<Self>) -> usize {
        let Some(position) = cohorts.iter().position(|cohort| self.fits(cohort)) else {
            cohorts.push(self);
            return cohorts.len() - 1;
        };
        for (rank, sites) in self.process_counts {
            cohorts[position].process_counts.entry(rank).or_default().extend(sites);
        }
        position
    }

    /// A pass may lack some sites, as when it counts on one GPU only. If each has sites that the other lacks, the same
    /// work may have moved, and would count twice.
    fn fits(&self, other: &Self) -> bool {
        let is_within = |some: &BTreeMap<ProcessSite, usize>, all: &BTreeMap<ProcessSite, usize>| {
            some.iter().all(|(site, process_counts)| all.get(site) == Some(process_counts))
        };
        let agrees = |(rank, own)| {
            other.process_counts.get(rank).is_none_or(|others| is_within(own, others) || is_within(others, own))
        };
        self.hosts == other.hosts && self.process_counts.iter().all(agrees)
    }
}

fn has_one_gpu_for_each_rank(passes: &[Vec<Process>]) -> bool {
    passes.iter().all(|processes| {
        let mut gpu_by_rank = BTreeMap::new();
        processes.iter().all(|process| {
            process.kernels.iter().all(|kernel| *gpu_by_rank.entry(process.rank).or_insert(&kernel.gpu) == &kernel.gpu)
        })
    })
}

/// Groups `kernels` by their GPU, and tells each run its pass, which is one of so many `passes`.
fn by_gpu(kernels: Vec<ProcessKernel>, pass: usize, passes: usize) -> BTreeMap<String, Vec<ProcessKernel>> {
    let mut by_gpu: BTreeMap<String, Vec<ProcessKernel>> = BTreeMap::new();
    for mut kernel in kernels {
        // A kernel that other passes add their runs to cannot stay in its file.
        if let Some(stored) = kernel.stored.take_if(|_| passes > 1) {
            (kernel.runs, kernel.timing) = stored.load(pass);
        }
        for run in kernel.runs.iter_mut().chain(kernel.timing.sample.as_deref_mut()) {
            run.pass = pass;
        }
        by_gpu.entry(kernel.gpu.clone()).or_default().push(kernel);
    }
    by_gpu
}

/// GPUs of different architectures are never paired, but a pass that does not describe its GPU goes with any.
fn pair(key: ProcessKey, user: PairedProcess, paired: &mut BTreeMap<ProcessKey, PairedProcess>) {
    let undescribed = ProcessKey { arch: None, ..key.clone() };
    for (known, earlier) in paired.range_mut(&undescribed..) {
        if (ProcessKey { arch: None, ..known.clone() }) != undescribed {
            break;
        }
        if known.arch.is_none() || key.arch.is_none() || known.arch == key.arch {
            earlier.kernels.extend(user.kernels);
            return;
        }
    }
    paired.insert(key, user);
}

fn add_kernels(paired: impl Iterator<Item = PairedProcess>, recording: &mut Recording) {
    for PairedProcess { gpu, origin, kernels } in paired {
        let gpu = kernels[0].gpu_number.map_or(gpu, |number| format!("GPU {number}"));
        let process = recording.processes_by_gpu.entry(gpu.clone()).or_default();
        *process += 1;
        for ProcessKernel { name, region, facts, runs, timing, stored, .. } in kernels {
            let id = KernelId { name, gpu: gpu.clone(), process: *process, region };
            let kernel = recording.kernels.entry(id).or_default();
            kernel.gpu = kernel.gpu.take().or(facts);
            kernel.origin = origin.clone();
            kernel.runs.extend(runs);
            (kernel.timing, kernel.stored) = (timing, stored);
        }
    }
}
