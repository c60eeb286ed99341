//! Turns names, request files and metrics into what must be collected, and what belongs together.

mod channels;
mod command;
mod extra_counters;
pub mod file;
mod file_problems;
mod file_rows;
mod finder;
pub mod inputs;
mod job_keys;
mod jobs_file;
mod metric_needs;
mod misreading;
pub mod name;
pub mod pattern;
mod problem;
mod resolve;
mod script;
mod text_file;
mod written_names;

use std::collections::BTreeMap;

pub(crate) use extra_counters::MAX_EXTRA_BYTES;
pub use extra_counters::{judge_redefinitions, offset_of_definition};
pub use metric_needs::{MetricNeed, Unplannable};
pub use misreading::Misreading;
pub(crate) use misreading::some_of;
pub use problem::{Problem, Violation, Warning};
pub use resolve::{MAX_VIOLATIONS, resolve};
pub use written_names::{GivenDefinitions, NameFinding, judge_names, judge_repeated_options};

use crate::catalog::{Catalog, CounterId, Equivalent};
use crate::metrics::{Metric, Per};

/// A request may have this many counters, with each channel counted. All of gfx950's panels have about 10,000.
pub const MAX_ITEMS: usize = 250_000;
/// A request may have this many rows, groups and metrics. All of gfx950's panels have about 500.
pub const MAX_GROUPS: usize = 10_000;
/// A request may tell this many devices apart: eight GPUs of eight partitions.
pub const MAX_DEVICES: usize = 64;
/// The most events in a request, counted once for each item and device that takes them. It sizes the planner's work.
pub(crate) const MAX_LOAD: usize = 1_000_000;
/// The most counters to add wherever there is room. Each is tried in every pass.
pub(crate) const MAX_SPARE: usize = 16;
/// A job may have this many [`JobSettings::bytes`]. Every pass carries a copy of its job.
pub const MAX_JOB_BYTES: usize = 8 << 10;

/// rocprof v1's name for the sum over time of the SQ counter before it.
const ACCUMULATOR: &str = "SQ_ACCUM_PREV_HIRES";

/// Says what a user asks for, in their own spelling.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub counters: Vec<String>,
    pub rows: Vec<Row>,
    /// Groups that must each be in one pass.
    pub together: Vec<Vec<String>>,
    pub metrics: Vec<Metric>,
    pub per: Per,
    /// Renames counters of other GPU generations, where the equivalent is sure.
    pub translate: bool,
    /// To be added to every pass that has room for them.
    pub spare: Vec<String>,
}

impl Request {
    fn names(&self, origin: Origin) -> &[String] {
        match origin {
            Origin::Counters => &self.counters,
            Origin::Row(row) => &self.rows[row].counters,
            Origin::Together(group) => &self.together[group],
            Origin::Spare => &self.spare,
        }
    }
}

/// A row is one pass as a user wrote it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Row {
    pub counters: Vec<String>,
    pub job: JobSettings,
    /// A bare list, whose names were not grouped on purpose.
    pub loose: bool,
}

/// Holds the filters and settings that a row runs under. Rows of different jobs never share a pass.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct JobSettings {
    /// rocprof v1's `kernel:`: parts of kernel names.
    pub kernels: Vec<String>,
    /// rocprof v1's `gpu:`.
    pub gpus: Vec<u32>,
    /// rocprof v1's `range:`, such as `3:9`: positions among all dispatches.
    pub range: String,
    /// The other keys of a rocprofv3 job, with their values as JSON.
    pub options: BTreeMap<String, String>,
    /// Its passes take turns within one run, as rocprofv3's `pmc_groups`.
    pub rotates: bool,
}

impl JobSettings {
    /// Returns roughly the memory that its filters and settings take.
    pub fn bytes(&self) -> usize {
        let texts = self.kernels.iter().chain(self.options.iter().flat_map(|(key, value)| [key, value]));
        texts.map(|text| size_of::<String>() + text.len()).sum::<usize>()
            + size_of_val(&self.gpus[..])
            + self.range.len()
    }
}

/// Names the limit that a request is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TooLarge {
    #[error("a request may have at most {MAX_GROUPS} rows, groups and metrics; split it")]
    Groups,
    #[error("a request may have at most {MAX_ITEMS} counters and channels; split it")]
    Items,
    #[error("a request may name at most {MAX_DEVICES} devices; split it")]
    Devices,
    #[error("a request may take at most {MAX_LOAD} events, over all its counters and devices; split it")]
    Load,
    #[error("at most {MAX_SPARE} counters and channels may be spare")]
    Spare,
    #[error("the filters and settings of a job may take at most {} KiB; shorten them", MAX_JOB_BYTES >> 10)]
    JobSettings,
}

/// An item is one value to collect: a counter, or one channel of it, on every device or on one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Item {
    pub counter: CounterId,
    pub channel: Option<u32>,
    pub device: Option<u32>,
}

impl Item {
    /// Asks for the whole of `counter`, on every device.
    pub fn of(counter: CounterId) -> Self {
        Self { counter, channel: None, device: None }
    }

    /// Spells it as rocprofv3 takes it, such as `TCC_HIT[3]:device=1`.
    pub fn name(&self, catalog: &Catalog) -> String {
        self.spelled(catalog, self.channel).into()
    }

    /// The name of the channels from this one to `last`.
    fn spelled<'a>(&self, catalog: &'a Catalog, last: Option<u32>) -> name::Name<'a> {
        let channels = self.channel.zip(last).map(|(first, last)| name::Channels::Range(first, last));
        name::Name { counter: catalog.name(self.counter), channels, device: self.device }
    }

    /// Whether the two differ at most in their channel, and so take the same registers.
    pub(crate) fn is_sibling(&self, other: &Self) -> bool {
        (self.counter, self.device) == (other.counter, other.device)
    }
}

/// Returns the names of `items`, with runs of channels written as ranges.
pub fn short_names(catalog: &Catalog, items: impl IntoIterator<Item = Item>) -> Vec<String> {
    let items: Vec<Item> = items.into_iter().collect();
    let continues =
        |a: &Item, b: &Item| a.is_sibling(b) && a.channel.is_some() && a.channel.map(|at| at + 1) == b.channel;
    name::abbreviate(items.chunk_by(continues).map(|run| run[0].spelled(catalog, run[run.len() - 1].channel)))
}

/// Points to one of the lists of names in a [`Request`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Counters,
    Row(usize),
    Together(usize),
    Spare,
}

/// A group is one of a request's lists of names, resolved to items.
#[derive(Clone, Debug)]
pub struct Group {
    pub origin: Origin,
    /// A position in [`Demand::jobs`].
    pub job: usize,
    pub loose: bool,
    /// Distinct, in the order asked for.
    pub items: Vec<Item>,
}

/// A demand is a [`Request`] with every name resolved in one catalog.
#[derive(Clone, Debug, Default)]
pub struct Demand {
    pub groups: Vec<Group>,
    /// One for each of the request's metrics. They belong to the first job.
    pub metrics: Vec<Result<MetricNeed, Unplannable>>,
    /// The distinct settings of the rows. The first are the defaults, with no filters.
    pub jobs: Vec<JobSettings>,
    pub spare: Vec<Item>,
    /// Each name as it was written, and the counter, metric or formula that took its place.
    pub translations: Vec<(String, String)>,
    /// The translations that are no single counter. Their counters are in the groups; a caller that reports metrics
    /// adds [`Equivalent::metric`] to the request.
    pub computed: Vec<Equivalent>,
    pub warnings: Vec<Warning>,
}
