//! What one process recorded in one pass: the form in which every format hands its file over.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::run::Run;
use rocpmc_core::catalog::{Gpu, Release};

/// What one process recorded in one pass. The builder fills in what it can, and the format the rest.
#[derive(Default)]
pub(super) struct Process {
    pub id: u64,
    pub host: String,
    pub rank: Option<u32>,
    /// The pass that its file's name or folder puts it in.
    pub pass: String,
    /// What to call its pass if that name turns out to cover several.
    pub label: String,
    /// Which replay of its kernels this is, from 1.
    pub replay: Option<usize>,
    /// Its dispatches were replayed, and the file does not say which counter is from which replay.
    pub has_merged_replays: bool,
    /// From the start of its first dispatch to the end of its last, by its host's clock, whatever the filter wants.
    pub lifetime: Option<RangeInclusive<u64>>,
    pub counters: BTreeSet<Arc<str>>,
    pub takes_turns: bool,
    /// The first release of ROCm that writes such a file, if that is known.
    pub oldest_release: Option<Release>,
    pub kernels: Vec<Found>,
}

/// One kernel of a process, on one GPU.
pub(super) struct Found {
    pub name: String,
    pub gpu: String,
    pub facts: Option<Arc<Gpu>>,
    pub runs: Vec<Run>,
}

impl Process {
    /// Takes in the counters of one of its runs.
    pub(super) fn note(&mut self, run: &Run) {
        let is_same =
            self.counters.len() == run.counters.len() && run.counters.iter().all(|name| self.counters.contains(name));
        if !is_same && !run.counters.is_empty() {
            self.takes_turns |= !self.counters.is_empty();
            self.counters.extend(run.counters.iter().cloned());
        }
    }

    /// Gives each kernel the facts of its GPU.
    pub(super) fn describe_gpus(&mut self, facts_of: impl Fn(&str) -> Option<Arc<Gpu>>) {
        for kernel in &mut self.kernels {
            kernel.facts = facts_of(&kernel.gpu);
        }
    }
}
