//! Reads what a profiler recorded, whichever one it was: for each kernel, its dispatches in each pass.
//!
//! `contents` finds the files. Each format has a module, which feeds a file's dispatches to the `builder` and gets its
//! processes back. `separation` sorts those into runs and passes, and `pairing` finds each again in the other passes.

mod builder;
mod contents;
mod copies;
mod csv_file;
mod dispatch_file;
mod filter;
mod folder;
pub mod manifest;
mod missing;
mod once;
mod pairing;
pub mod pc_samples;
mod place;
mod process;
mod ranges;
mod reading;
pub(crate) mod region;
mod rocpd;
mod rocprofv3;
mod run;
pub(crate) mod sample_counts;
mod separation;
mod spelling;
mod sysinfo;
mod table;
mod timing;
mod warning;
mod workload;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

pub use contents::{has_counters, is_part_of_recording};
pub use filter::Filter;
use indexmap::{IndexMap, IndexSet};
use manifest::Manifest;
use once::stored::Stored;
use rocpmc_core::catalog::{Gpu, Release};
use rocpmc_core::files;
use rocpmc_tool::format::Totals;
pub(crate) use run::{Launch, Run, Shape};
use timing::Timing;
pub(crate) use warning::and_more;
pub use warning::{Shortfall, Warning};

/// There is no estimate if two ways of scaling, which are equally likely, are further apart than this factor.
pub(crate) const MOST_DISAGREEMENT: f64 = 4.0;

/// A recording holds the counts of every kernel in every pass, in one form whichever profiler wrote them.
#[derive(Debug, Default)]
pub struct Recording {
    pub(crate) path: PathBuf,
    /// Several runs have one only if they had the same plan.
    pub(crate) manifest: Option<Manifest>,
    /// Some of its counts are from a mock GPU.
    pub(crate) is_mock: bool,
    /// rocprof-compute made the recording, so panels chose its counters, and no person did.
    pub(crate) is_workload: bool,
    /// The names of its runs, if it has several.
    pub(crate) run_names: Vec<String>,
    /// The ROCm that made it, if it says.
    pub(crate) release: Option<Release>,
    /// The oldest release that can have made it, if the format of its files shows that.
    pub(crate) oldest_release: Option<Release>,
    pub(crate) passes: Vec<Pass>,
    pub(crate) kernels: IndexMap<KernelId, Kernel>,
    pub(crate) warnings: Vec<Warning>,
    /// How many cohorts and processes have been numbered so far.
    cohorts: usize,
    processes_by_gpu: BTreeMap<String, u32>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Pass {
    pub name: String,
    /// Set if it is really several passes merged: the counters of each, as far as they are known.
    pub merged_from: Option<Vec<HashSet<String>>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct KernelId {
    pub name: String,
    /// Such as `GPU 1`, as `rocpmc agents` numbers it. If the recording does not tell that, the profiler's own label.
    pub gpu: String,
    /// From 1, among the processes that used this GPU. Process ids change from pass to pass, and their order need not.
    pub process: u32,
    /// The names of the open ranges, joined by `/`. It is empty outside all ranges, and without [`Filter::by_region`].
    pub region: Arc<str>,
}

/// One kernel, as one process ran it on one GPU.
#[derive(Clone, Debug, Default)]
pub(crate) struct Kernel {
    pub gpu: Option<Arc<Gpu>>,
    pub origin: Arc<Origin>,
    /// In the order of their passes. A pass has several if its groups of counters took turns.
    pub runs: Vec<Run>,
    pub timing: Timing,
    /// Set if its samples are still in their file. It then has no runs and no timing until it is [`Self::loaded`].
    pub stored: Option<Arc<Stored>>,
}

/// Says which process ran a kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Origin {
    pub rank: Option<u32>,
    /// The process's host in the first pass that has it. The name is empty if it is not known.
    pub host: String,
    /// Each cohort holds the whole program. Separate runs are in different ones, as are passes that cannot be paired.
    pub cohort: usize,
    pub run: Arc<ProgramRun>,
}

/// One run of the program, with all its passes. No value and no sum spans two.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct ProgramRun {
    /// The name is empty if the recording has no other run.
    pub name: String,
    /// Positions in [`Recording::passes`], which runs share where their passes have the same name.
    pub passes: Vec<usize>,
}

impl Recording {
    /// Returns what was planned, if `rocpmc run` made the recording.
    pub fn manifest(&self) -> Option<&Manifest> {
        self.manifest.as_ref()
    }

    /// Lets reports show the arguments that a manifest of an earlier version holds.
    pub fn reveal_arguments(&mut self) {
        if let Some(manifest) = &mut self.manifest
            && let Some(command) = manifest.hidden_command.take()
        {
            manifest.command = command;
        }
    }

    /// Returns the names of the separate runs that it holds, or none if it is one run.
    pub fn run_names(&self) -> &[String] {
        &self.run_names
    }

    pub(crate) fn kernel_names(&self) -> IndexSet<&str> {
        self.kernels.keys().map(|id| id.name.as_str()).collect()
    }

    /// Fails if a file that was left on disk could not be read again, so that what was worked out from it is incomplete.
    pub fn check_files(&self) -> Result<(), files::Error> {
        self.kernels.values().filter_map(|kernel| kernel.stored.as_deref()).try_for_each(Stored::check)
    }

    /// Goes through what [`Kernel::runs_or_digest`] gives for every kernel.
    pub(crate) fn runs(&self) -> impl Iterator<Item = &Run> {
        self.kernels.values().flat_map(Kernel::runs_or_digest)
    }

    /// The counters of the passes that `is_wanted` accepts, in the order in which they were recorded.
    pub(crate) fn counters(&self, is_wanted: impl Fn(usize) -> bool) -> IndexSet<&Arc<str>> {
        let mut seen = HashSet::new();
        let mut counters = IndexSet::new();
        for run in self.runs() {
            if is_wanted(run.pass) && seen.insert(Arc::as_ptr(&run.counters)) {
                counters.extend(run.counters.iter());
            }
        }
        counters
    }
}

impl Kernel {
    /// Returns the kernel with its runs, which are read now if they are still in their file.
    pub(crate) fn loaded(&self) -> Cow<'_, Self> {
        let Some(stored) = &self.stored else { return Cow::Borrowed(self) };
        let (runs, timing) = stored.load(self.origin.run.passes[0]);
        Cow::Owned(Self { timing, ..self.with_runs(runs) })
    }

    /// Returns runs that show which counters and registers its process had, and which counted, without reading a file.
    pub(crate) fn runs_or_digest(&self) -> &[Run] {
        self.stored.as_ref().map_or(&self.runs, |stored| std::slice::from_ref(&stored.digest))
    }

    pub(crate) fn by_pass(&self) -> impl Iterator<Item = &[Run]> {
        self.runs.chunk_by(|a, b| a.pass == b.pass)
    }

    /// Counts its dispatches, in the pass that has the most.
    pub(crate) fn dispatches(&self) -> usize {
        self.timing_sample().map_or_else(|| self.by_pass().map(dispatches).max().unwrap_or(0), dispatches)
    }

    /// Counts the dispatches for which its counters stand. They are fewer than all if no capture saw some shapes.
    pub(crate) fn counted_dispatches(&self) -> usize {
        let has_counters = |runs: &&[Run]| runs.iter().any(|run| !run.counters.is_empty());
        self.by_pass().filter(has_counters).map(dispatches).max().unwrap_or(0)
    }

    /// Counts the dispatches in captures, if the time of all shows that the others did not do the same work.
    pub(crate) fn dispatches_unlike_the_rest(&self) -> Option<usize> {
        let Totals { captured, .. } = self.timing.totals()?;
        let by_number = self.dispatches() as f64 / captured.dispatches as f64;
        let by_time = self.exact_seconds()? * 1e9 / captured.nanoseconds as f64;
        let disagreement = (by_number / by_time).max(by_time / by_number);
        (disagreement.is_finite() && disagreement > MOST_DISAGREEMENT).then_some(captured.dispatches as usize)
    }

    /// Returns dispatches that stand for all, if some were outside captures and so are in none of its runs.
    pub(crate) fn timing_sample(&self) -> Option<&[Run]> {
        self.timing.sample.as_deref().map(std::slice::from_ref)
    }

    /// Returns its time in the first pass that timed all its dispatches, if any did.
    pub(crate) fn exact_seconds(&self) -> Option<f64> {
        if let Some(stored) = &self.stored {
            return stored.seconds;
        }
        if let Some(totals) = self.timing.totals() {
            return Some((totals.captured.nanoseconds as f64 + totals.outside.nanoseconds as f64) / 1e9);
        }
        let seconds = self.timing_runs().iter().map(|run| run.total(run.nanoseconds())).sum::<f64>() / 1e9;
        if seconds.is_nan() { None } else { Some(seconds) }
    }

    /// Returns the runs that give its time: of the passes with all its dispatches, those of the first that timed most.
    pub(crate) fn timing_runs(&self) -> &[Run] {
        if let Some(sample) = self.timing_sample() {
            return sample;
        }
        let most = self.dispatches();
        let fullest = || self.by_pass().filter(|runs| dispatches(runs) == most);
        let untimed = |runs: &&[Run]| runs.iter().flat_map(Run::nanoseconds).filter(|time| time.is_nan()).count();
        fullest().find(|runs| untimed(runs) == 0).or_else(|| fullest().min_by_key(untimed)).unwrap_or_default()
    }

    pub(crate) fn shapes(&self) -> BTreeSet<Shape> {
        let mut shapes = BTreeSet::new();
        for shape in self.timing_sample().unwrap_or(&self.runs).iter().flat_map(Run::shapes) {
            shapes.insert(shape);
        }
        shapes
    }

    /// Splits its dispatches by what `key_of` makes of their launches.
    pub(crate) fn split_by<K: Ord>(&self, key_of: impl Fn(&Launch) -> K) -> BTreeMap<K, Self> {
        let mut parts = BTreeMap::new();
        for run in &self.runs {
            for (key, rows) in run.rows_by(&key_of) {
                parts.entry(key).or_insert_with(|| self.with_runs(Vec::new())).runs.push(run.only(&rows));
            }
        }
        for (key, timing) in self.timing.split_by(&key_of) {
            // Launches that no capture saw have only their times.
            let timed = timing.sample.iter().map(|sample| (**sample).clone());
            parts.entry(key).or_insert_with(|| self.with_runs(timed.collect())).timing = timing.clone();
        }
        parts
    }

    /// The dispatch that has this number, in each pass that has it.
    pub(crate) fn only_dispatch(&self, number: u32) -> Self {
        let only =
            |run: &Run| Some(Run { weights: Vec::new(), ..run.only(&[run.numbers.binary_search(&number).ok()?]) });
        self.with_runs(self.runs.iter().filter_map(only).collect())
    }

    /// One of `batches` that its dispatches are dealt into, shape by shape, so that all have the same mix. A shape with
    /// too few dispatches to go round is in none.
    pub(crate) fn batch(&self, batch: usize, batches: usize) -> Self {
        let mut runs = Vec::new();
        for run in &self.runs {
            let mut rows = Vec::new();
            for alike in run.rows_by_shape().into_values().filter(|alike| alike.len() >= batches) {
                rows.extend(alike.into_iter().skip(batch).step_by(batches));
            }
            rows.sort_unstable();
            if !rows.is_empty() {
                runs.push(run.only(&rows));
            }
        }
        self.with_runs(runs)
    }

    pub(crate) fn with_runs(&self, runs: Vec<Run>) -> Self {
        Self { gpu: self.gpu.clone(), origin: self.origin.clone(), runs, timing: Timing::default(), stored: None }
    }
}

pub(crate) fn dispatches(runs: &[Run]) -> usize {
    runs.iter().map(Run::stands_for).sum::<f64>().round() as usize
}
