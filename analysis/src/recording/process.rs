//! What one process recorded in one pass: the form in which every format hands its file over.

use std::collections::{BTreeSet, HashSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use indexmap::IndexSet;
use rocpmc_core::catalog::{Gpu, Release};

use super::once::stored::Stored;
use super::place::{PassLayout, Place};
use super::run::Run;
use super::timing::Timing;

/// What one process recorded in one pass. The builder fills in what it can, and the format the rest. The filter
/// changes only its kernels, so it has no say in which processes are one run.
#[derive(Default)]
pub(super) struct Process {
    /// The id is 0 in a format that names no process.
    pub id: u64,
    pub host: String,
    pub rank: Option<u32>,
    pub place: Place,
    /// The process's place among all the processes that were read.
    pub position: usize,
    pub is_from_database: bool,
    /// Which replay of its kernels this is, from 1.
    pub replay: Option<usize>,
    /// The dispatches were replayed, and the file does not say which counter is from which replay.
    pub has_merged_replays: bool,
    /// If its file merges several passes, these are the counters of each, as far as they are known.
    pub merged_from: Option<Vec<HashSet<String>>>,
    /// When its first dispatch began, by its host's clock.
    pub first_dispatch: Option<u64>,
    /// The time for which it is known to have been running, by that clock.
    pub lifetime: Option<RangeInclusive<u64>>,
    /// A kernel trace has none.
    pub counters: BTreeSet<Arc<str>>,
    pub takes_turns: bool,
    /// The ROCm that made its file, if the file says.
    pub release: Option<Release>,
    /// The first release of ROCm that writes such a file, if that is known.
    pub oldest_release: Option<Release>,
    pub kernels: Vec<ProcessKernel>,
}

/// One kernel of a process, on one GPU.
#[derive(Default)]
pub(super) struct ProcessKernel {
    pub name: String,
    pub region: Arc<str>,
    /// The profiler's label, such as `Agent 2`.
    pub gpu: String,
    /// The GPU's place among its host's GPUs, which is the number that `rocpmc agents` shows.
    pub gpu_number: Option<u32>,
    pub facts: Option<Arc<Gpu>>,
    pub runs: Vec<Run>,
    pub timing: Timing,
    pub stored: Option<Arc<Stored>>,
}

impl Process {
    /// Takes in the counters of some of its dispatches.
    pub(super) fn note(&mut self, counters: &IndexSet<Arc<str>>) {
        let is_same = self.counters.len() == counters.len() && counters.iter().all(|name| self.counters.contains(name));
        if !is_same && !counters.is_empty() {
            self.takes_turns |= !self.counters.is_empty();
            self.counters.extend(counters.iter().cloned());
        }
    }

    /// Gives each kernel the facts of its GPU, which is known by its label.
    pub(super) fn describe_gpus(&mut self, facts_of: impl Fn(&str) -> Option<Arc<Gpu>>) {
        for kernel in &mut self.kernels {
            kernel.facts = facts_of(&kernel.gpu);
        }
    }

    /// Gives each kernel the number of its GPU, unless it has one.
    pub(super) fn number_gpus(&mut self, number_of: impl Fn(&str) -> Option<u32>) {
        for kernel in &mut self.kernels {
            kernel.gpu_number = kernel.gpu_number.or_else(|| number_of(&kernel.gpu));
        }
    }

    /// Fills in what its file does not say from where that file lies.
    pub(super) fn locate(&mut self, place: &Place) {
        self.place = place.of_process(self.id);
        self.rank = self.rank.or(place.rank);
        if self.host.is_empty() {
            self.host.clone_from(&place.host);
        }
        if let Some(results) = &place.results {
            self.number_gpus(|_| results.manifest.device());
        }
    }

    pub(super) fn pass_name(&self) -> String {
        self.replay.map_or_else(|| self.place.pass.clone(), |replay| format!("{}.{replay}", self.place.pass))
    }

    /// Returns what processes must share for their times to be compared: a host, or a folder if the host is unknown.
    pub(super) fn clock(&self) -> (PassLayout, &str, &[String]) {
        match self.place.layout {
            PassLayout::Results => (PassLayout::Results, "", &[]),
            layout if self.host.is_empty() => (layout, "", self.place.folders()),
            layout => (layout, &self.host, &[]),
        }
    }
}
