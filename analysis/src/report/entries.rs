//! Sorts a recording's kernels into the entries of a report: over ranks, by shape, or by dispatch.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::iter;
use std::sync::Arc;

use indexmap::IndexMap;
use rayon::prelude::*;

use super::gpus::Placed;
use super::{By, Captured, Diagnosis, GpuFact, KernelReport, Location, Ranks, Spread, launches, passes, turns};
use crate::recording::{Kernel, KernelId, Launch, Origin, Recording, Shape};
use rocpmc_core::catalog::Gpu;
use rocpmc_core::metrics::{ACCUMULATION_REGISTERS, VECTOR_REGISTERS};

/// Launches whose grids differ by this factor are hardly the same work.
const DIFFERING_GRIDS: f64 = 10.0;

/// The vector and accumulation registers of a [`Launch`]. These numbers tell apart compiled kernels that share a name.
type Registers = [u64; 2];

/// What one line of the list of kernels stands for.
pub(crate) struct Entry<'a> {
    /// One for each process and GPU.
    pub members: Vec<Member<'a>>,
    pub seconds: Option<f64>,
    /// Its kernel's share of the program's time, by which findings are weighed. A kernel that the user named has 1.
    pub importance: f64,
}

/// Dispatches of one kernel in one process on one GPU.
pub(crate) struct Member<'a> {
    pub id: &'a KernelId,
    pub gpu: Arc<Gpu>,
    /// The number of its kind of GPU.
    pub kind: usize,
    kernel: Cow<'a, Kernel>,
    /// Only this one of the kernel's dispatches. It is copied out when it is needed, as there may be millions.
    dispatch: Option<u32>,
    /// How the kernel's dispatches differ from pass to pass, if they do.
    difference: Option<Arc<str>>,
}

/// What the members of an entry have in common.
#[derive(PartialEq, Eq, Hash)]
struct Key<'a> {
    name: &'a str,
    region: &'a str,
    kind: usize,
    cohort: usize,
    shape: Option<(Shape, Registers)>,
}

/// The time of all the kernels of each cohort, but for those of which no dispatch was timed.
pub(crate) struct TotalSeconds<'a> {
    of_cohorts: HashMap<usize, f64>,
    /// The keys are a cohort and a kernel's name.
    of_kernels: HashMap<(usize, &'a str), f64>,
}

/// Groups `kernels` into entries as `by` says, and puts those that took the most time first.
pub(crate) fn hottest_first<'a>(mut kernels: Vec<Placed<'a>>, by: By, recording: &Recording) -> Vec<Entry<'a>> {
    kernels.sort_by_key(|placed| placed.id);
    let mut apart = Vec::new();
    let mut together: IndexMap<Key, Vec<Member>> = IndexMap::new();
    for Placed { id, kernel: whole, gpu, kind } in kernels {
        let member = |kernel: Cow<'a, Kernel>| {
            let difference = passes::difference(&kernel, &recording.passes).map(Into::into);
            Member { id, gpu: gpu.clone(), kind, kernel, dispatch: None, difference }
        };
        let key = |shape| Key { name: &id.name, region: &id.region, kind, cohort: whole.origin.cohort, shape };
        match by {
            By::Kernel | By::Region => together.entry(key(None)).or_default().push(member(Cow::Borrowed(whole))),
            By::Shape => {
                let parts = whole.loaded().split_by(|launch| (Shape::of(launch), registers(launch)));
                let is_whole = parts.len() == 1;
                for (shape, part) in parts {
                    let kernel = if is_whole { Cow::Borrowed(whole) } else { Cow::Owned(part) };
                    together.entry(key(Some(shape))).or_default().push(member(kernel));
                }
            }
            By::Rank => apart.push(vec![member(Cow::Borrowed(whole))]),
            By::Dispatch => {
                let Member { difference, .. } = member(Cow::Borrowed(whole));
                let loaded = whole.loaded();
                let numbers: BTreeSet<u32> = loaded.runs.iter().flat_map(|run| run.numbers.iter().copied()).collect();
                for number in numbers {
                    let kernel = match &loaded {
                        Cow::Borrowed(_) => Cow::Borrowed(whole),
                        Cow::Owned(loaded) => Cow::Owned(loaded.only_dispatch(number)),
                    };
                    let (gpu, difference) = (gpu.clone(), difference.clone());
                    apart.push(vec![Member { id, gpu, kind, kernel, dispatch: Some(number), difference }]);
                }
            }
        }
    }
    let timed = |members: Vec<Member<'a>>| {
        let kernels: Vec<Cow<Kernel>> = members.iter().map(Member::unloaded).collect();
        let seconds = launches::seconds(kernels.iter().map(AsRef::as_ref));
        Entry { members, seconds, importance: 1.0 }
    };
    let mut entries: Vec<Entry> = apart.into_iter().chain(together.into_values()).map(timed).collect();
    entries.sort_by(|a, b| b.seconds.unwrap_or(0.0).total_cmp(&a.seconds.unwrap_or(0.0)));
    entries
}

fn registers(launch: &Launch) -> Registers {
    [launch[VECTOR_REGISTERS], launch[ACCUMULATION_REGISTERS]]
}

fn captured(kernels: &[Cow<Kernel>]) -> Option<Captured> {
    let (mut captured, mut has_outside) = (Captured { dispatches: 0, seconds: 0.0, unseen_dispatches: 0 }, false);
    for kernel in kernels {
        let totals = kernel.timing.totals()?;
        captured.dispatches += totals.captured.dispatches;
        captured.seconds += totals.captured.nanoseconds as f64 / 1e9;
        captured.unseen_dispatches += kernel.dispatches().saturating_sub(kernel.counted_dispatches()) as u64;
        has_outside |= totals.outside.dispatches > 0;
    }
    has_outside.then_some(captured)
}

impl<'a> TotalSeconds<'a> {
    pub(crate) fn of(recording: &'a Recording) -> Self {
        let mut by_name: IndexMap<(usize, &str), Vec<&Kernel>> = IndexMap::new();
        for (id, kernel) in &recording.kernels {
            by_name.entry((kernel.origin.cohort, &id.name)).or_default().push(kernel);
        }
        let mut totals = Self { of_cohorts: HashMap::new(), of_kernels: HashMap::new() };
        for ((cohort, name), kernels) in by_name {
            let Some(seconds) = launches::seconds(kernels.into_iter()) else { continue };
            *totals.of_cohorts.entry(cohort).or_default() += seconds;
            totals.of_kernels.insert((cohort, name), seconds);
        }
        totals
    }

    pub(crate) fn share_of_entry(&self, entry: &Entry) -> Option<f64> {
        entry.seconds.map(|own| own / self.of_cohorts[&entry.members[0].kernel.origin.cohort])
    }

    /// Returns the share of the time that the member's kernel took, in all its dispatches and ranks.
    pub(crate) fn share_of_kernel(&self, member: &Member) -> Option<f64> {
        let cohort = member.kernel.origin.cohort;
        Some(self.of_kernels.get(&(cohort, &*member.id.name))? / self.of_cohorts[&cohort])
    }
}

impl Member<'_> {
    pub(crate) fn kernel(&self) -> Cow<'_, Kernel> {
        if self.kernel.stored.is_some() { self.kernel.loaded() } else { self.unloaded() }
    }

    /// Gives enough to tell the kernel's time, and reads no file.
    fn unloaded(&self) -> Cow<'_, Kernel> {
        match self.dispatch {
            Some(number) => Cow::Owned(self.kernel.only_dispatch(number)),
            None => Cow::Borrowed(&self.kernel),
        }
    }

    /// If the passes differ, the dispatches that have one number in each need not be the same one.
    pub(crate) fn may_pair_passes(&self) -> bool {
        self.dispatch.is_none() || self.difference.is_none()
    }

    pub(crate) fn location(&self) -> Location {
        let (KernelId { gpu, process, .. }, origin) = (self.id, &self.kernel.origin);
        Location { gpu: gpu.clone(), process: *process, rank: origin.rank, host: origin.host.clone() }
    }
}

impl Entry<'_> {
    pub(crate) fn kernels(&self) -> Vec<Cow<'_, Kernel>> {
        self.members.par_iter().map(Member::kernel).collect()
    }

    /// Counts the members that [`Self::kernels`] has to read from their files.
    pub(crate) fn stored_members(&self) -> usize {
        self.members.iter().filter(|member| member.kernel.stored.is_some()).count()
    }

    pub(crate) fn has_differing_registers(kernels: &[Cow<Kernel>]) -> bool {
        launches::group_by(kernels.iter().map(AsRef::as_ref), registers).len() > 1
    }

    /// All that can be said without a counter. `usual` is the GPU that the report describes.
    pub(crate) fn outline(&self, kernels: &[Cow<Kernel>], totals: &TotalSeconds, usual: &Gpu) -> KernelReport<'static> {
        let first = &self.members[0];
        let shapes: BTreeSet<Shape> = kernels.iter().flat_map(|kernel| kernel.shapes()).collect();
        let grids = Spread::of(shapes.iter().filter_map(|shape| shape.grid()).collect());
        let only_shape = if shapes.len() == 1 { shapes.first() } else { None };
        let mut facts = first.gpu.facts.clone();
        facts.retain(|fact, value| {
            usual.fact(fact) != Some(*value) && self.members.iter().all(|member| member.gpu.fact(fact) == Some(*value))
        });
        let ranks = self.ranks(kernels);
        let Location { gpu, process, rank, host } =
            if ranks.is_none() { first.location() } else { Location::default() };
        KernelReport {
            name: first.id.name.clone(),
            region: first.id.region.to_string(),
            run: first.kernel.origin.run.name.clone(),
            gpu,
            process,
            rank,
            host,
            ranks,
            dispatches: kernels.iter().map(|kernel| kernel.dispatches()).sum(),
            dispatch: first.dispatch,
            seconds: self.seconds,
            seconds_error: self
                .seconds
                .and(turns::error_of_seconds(&Vec::from_iter(kernels.iter().map(AsRef::as_ref)))),
            share: totals.share_of_entry(self),
            grid_size: only_shape.and_then(|shape| shape.grid()),
            workgroup_size: only_shape.and_then(|shape| shape.workgroup()),
            differing_grids: grids.filter(|grids| grids.most >= DIFFERING_GRIDS * grids.least.max(1.0)),
            differing_seconds: self.seconds.and_then(|seconds| launches::scattered_seconds(kernels, seconds)),
            difference: self.members.iter().find_map(|member| member.difference.as_deref()).unwrap_or_default().into(),
            facts: facts.iter().map(GpuFact::from).collect(),
            metrics: Vec::new(),
            roofline: None,
            pc_samples: None,
            cache_roofline: Vec::new(),
            captured: captured(kernels),
            diagnosis: Diagnosis::default(),
        }
    }

    fn ranks(&self, kernels: &[Cow<Kernel>]) -> Option<Ranks> {
        if self.members.len() == 1 {
            return None;
        }
        let time_of = |kernel: &Cow<Kernel>| launches::seconds(iter::once(&**kernel));
        let times: Vec<f64> = kernels.iter().map(time_of).collect::<Option<_>>().unwrap_or_default();
        // A process has one origin, however many GPUs it used.
        let processes: HashSet<*const Origin> = kernels.iter().map(|kernel| Arc::as_ptr(&kernel.origin)).collect();
        let seconds = Spread::of(times.clone());
        let slowest = seconds.and_then(|seconds| times.iter().position(|time| *time == seconds.most));
        Some(Ranks {
            count: kernels.len(),
            processes: processes.len(),
            seconds,
            slowest: slowest.map(|slowest| self.members[slowest].location()),
        })
    }
}
