//! A report and its entries. The types serialise as the messages of `report.proto`, which describes every field.

use indexmap::IndexSet;
use rocpmc_core::catalog::Fact;
use rocpmc_core::metrics::Per;
use serde::{Serialize, Serializer};
use serde_with::skip_serializing_none;

use super::diagnosis::{Diagnosis, Location};
use super::lines::answer::KernelSamples;
use super::metric::{MetricReport, enum_name};
use super::query::By;
use super::spread::Spread;
use crate::warning::{self, CodedWarning};

/// A report has the metrics of a recording's kernels, with what its reader must know to trust them.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    /// The architecture, the product and the facts are those of the GPU that ran the hottest kernel.
    pub arch: String,
    pub product: String,
    pub mock: bool,
    pub facts: Vec<GpuFact>,
    pub command: Vec<String>,
    #[serde(serialize_with = "per_name")]
    pub per: Per,
    pub passes: Vec<String>,
    /// The query's `top` left this many entries out.
    pub more_kernels: usize,
    pub arithmetic_roofs: Vec<ArithmeticRoof>,
    pub peak_bytes_per_second: Option<f64>,
    #[serde(flatten, serialize_with = "warning::as_both_fields")]
    pub warnings: Vec<CodedWarning>,
    pub by: By,
    /// These passes would settle the rules for which the recording lacks counters.
    pub next_passes: Vec<NextPass>,
    /// Device memory is always first.
    pub memory_roofs: Vec<MemoryRoof>,
    /// The entries, hottest first, without the metrics and diagnoses that [`super::Reporter`] works out on request.
    /// They come last, where the Python package looks for them.
    pub kernels: Vec<KernelReport<'static>>,
}

/// One entry of a report. Over several ranks, its dispatches, seconds and share are their sums, and its values their
/// medians.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize)]
pub struct KernelReport<'a> {
    pub name: String,
    /// The GPU, process, rank and host are as in [`Location`], and are empty if the entry has `ranks`.
    pub gpu: String,
    pub process: u32,
    pub dispatches: usize,
    pub seconds: Option<f64>,
    /// The entry's share of the time of all recorded kernels, from 0 to 1.
    pub share: Option<f64>,
    /// How its dispatches differ from pass to pass. The text is empty if they do not.
    pub difference: String,
    pub metrics: Vec<MetricReport<'a>>,
    /// The entry's place on the roofline of device memory.
    pub roofline: Option<Point>,
    pub rank: Option<u32>,
    pub host: String,
    pub ranks: Option<Ranks>,
    /// The sizes are in work items, and are present if all dispatches have the same.
    pub grid_size: Option<f64>,
    pub workgroup_size: Option<f64>,
    /// The sizes of its grids, if they differ so much that its values say little about any one launch.
    pub differing_grids: Option<Spread>,
    /// The times of its dispatches, if they differ so much that their mean says little about any one.
    pub differing_seconds: Option<Spread>,
    /// An entry for one dispatch has that dispatch's place among those of its kernel, from 1.
    pub dispatch: Option<u32>,
    /// The facts in which its GPU differs from the report's.
    pub facts: Vec<GpuFact>,
    /// Half the width of a 95% interval around `seconds`, if not every dispatch was timed.
    pub seconds_error: Option<f64>,
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    pub cache_roofline: Vec<Point>,
    /// It is present if some dispatches were outside captures.
    pub captured: Option<Captured>,
    /// Which run of the program it is from. The name is empty if the recording is one run.
    pub run: String,
    /// The ranges in which it was launched, joined by `/`. The text is empty unless entries are by region.
    pub region: String,
    /// Where PC samples found the kernel's waves, if the recording has any.
    pub pc_samples: Option<KernelSamples>,
}

/// The dispatches of an entry that were in captures. Its counters and rates are theirs.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Captured {
    pub dispatches: u64,
    /// Their time, in which they were serialised.
    pub seconds: f64,
    /// So many of the entry's dispatches have shapes that no capture saw, and nothing stands for them.
    pub unseen_dispatches: u64,
}

/// A fact of a GPU, with its value.
#[derive(Clone, Debug, Serialize)]
pub struct GpuFact {
    pub name: Fact,
    pub value: f64,
}

/// The processes that ran a kernel. Each counts once for each GPU that it ran the kernel on.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
pub struct Ranks {
    pub count: usize,
    /// `seconds` and `slowest` are absent if any process was not timed.
    pub seconds: Option<Spread>,
    pub slowest: Option<Location>,
    /// The number is below `count` if a process used several GPUs.
    pub processes: usize,
}

/// One more pass to record. The pass has all that its rules read, so that its own report settles them.
#[derive(Clone, Debug, Serialize)]
pub struct NextPass {
    pub rules: Vec<String>,
    pub metrics: Vec<String>,
    pub command: String,
}

/// A level of memory, each of which has a roofline of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Level {
    #[serde(rename = "MEMORY_LEVEL_HBM")]
    Hbm,
    #[serde(rename = "MEMORY_LEVEL_L2")]
    L2,
    #[serde(rename = "MEMORY_LEVEL_VECTOR_L1")]
    VectorL1,
    #[serde(rename = "MEMORY_LEVEL_LDS")]
    Lds,
}

/// A point places an entry on the roofline of one level of memory.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Point {
    pub flops_per_byte: f64,
    pub flops_per_second: f64,
    pub mixes_passes: bool,
    /// Some kinds of arithmetic were not collected.
    pub is_lower_bound: bool,
    pub level: Level,
}

/// The highest rate of one kind of arithmetic, as advertised and as rocprof-compute measured it.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
pub struct ArithmeticRoof {
    pub name: String,
    pub flops_per_second: f64,
    pub measured_flops_per_second: Option<f64>,
}

/// The highest rate of traffic at one level of memory, as advertised and as rocprof-compute measured it.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
pub struct MemoryRoof {
    pub level: Level,
    pub bytes_per_second: Option<f64>,
    pub measured_bytes_per_second: Option<f64>,
}

impl Report {
    /// Returns the rules that some entry lacks counters for. The entries must have their diagnoses.
    pub fn open_rules(&self) -> IndexSet<&String> {
        // No further pass helps a kernel that was outside all captures.
        let seen = self.kernels.iter().filter(|kernel| kernel.captured.is_none_or(|captured| captured.dispatches > 0));
        seen.flat_map(|kernel| &kernel.diagnosis.open_rules).collect()
    }

    /// Returns the first pass that settles the most open rules, and the rules that it settles.
    pub fn best_next_pass(&self) -> Option<(&NextPass, Vec<&String>)> {
        let open = self.open_rules();
        let passes = self.next_passes.iter().rev();
        let with_rules = passes.map(|pass| (pass, Vec::from_iter(pass.rules.iter().filter(|id| open.contains(id)))));
        with_rules.max_by_key(|(_, settled)| settled.len()).filter(|(_, settled)| !settled.is_empty())
    }
}

impl KernelReport<'_> {
    /// Returns the time of the average dispatch.
    pub fn seconds_of_dispatch(&self) -> Option<f64> {
        Some(self.seconds? / self.dispatches as f64)
    }
}

impl From<(&Fact, &f64)> for GpuFact {
    fn from((name, value): (&Fact, &f64)) -> Self {
        Self { name: name.clone(), value: *value }
    }
}

fn per_name<S: Serializer>(per: &Per, serializer: S) -> Result<S::Ok, S::Error> {
    enum_name("PER", per.into()).serialize(serializer)
}
