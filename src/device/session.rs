//! Counting, as the sampler sees it on any backend.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use rocpmc_core::catalog::{Agent, Dimension, Register};
use serde::{Deserialize, Serialize};

use super::worker::Failure;

/// The time on a clock that never jumps. Tests put a simulated one in its place.
pub type Clock = Arc<dyn Fn() -> Duration + Send + Sync>;

/// The monotonic clock, which unlike an `Instant` means the same in the worker.
pub fn monotonic_now() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::Monotonic).try_into().unwrap_or_default()
}

/// The registers of one pass, sorted.
pub type PassRegisters = Arc<[Register]>;

/// A GPU to count on, with every register that its passes may use.
pub struct GpuToCount<'a> {
    pub agent: &'a Agent,
    pub uses: BTreeSet<Register>,
}

/// Ends the window that is open on a GPU, if any, and opens the next, if any.
#[derive(Clone, Debug)]
pub struct Turn {
    pub gpu: u32,
    pub next: Option<PassRegisters>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TurnResult<W = Window> {
    pub ended: Option<Result<W, String>>,
    /// Why the next window did not open.
    pub refused: Option<String>,
}

/// What one pass counted between a start and a stop.
#[derive(Debug)]
pub struct Window {
    pub start: Duration,
    pub end: Duration,
    /// Slow calls may have let the pass count for this much longer.
    pub slack: Duration,
    /// One for each register of the pass.
    pub counts: Vec<RegisterCounts>,
}

#[derive(Debug)]
pub struct RegisterCounts {
    pub shape: Arc<[Dimension]>,
    pub values: Vec<u64>,
    /// The sum of the values, worked out once for all subscribers.
    pub total: f64,
    pub highest: u64,
}

impl RegisterCounts {
    pub fn new(shape: Arc<[Dimension]>, values: Vec<u64>) -> Self {
        let total = values.iter().map(|value| u128::from(*value)).sum::<u128>() as f64;
        Self { shape, total, highest: values.iter().copied().max().unwrap_or(0), values }
    }
}

/// Why the SDK may succeed on a GPU and still give wrong numbers.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GpuProblem {
    #[error(
        "without CAP_PERFMON the driver counts nothing in other processes' shaders; use the rocpmc service, which has \
         it, or run as root"
    )]
    NoCapability,
    #[error(
        "this amdgpu driver has no device lock, so it counts nothing in other processes' shaders; install amdgpu-dkms, \
         or a kernel with KFD interface 1.23 or later"
    )]
    NoDeviceLock,
    /// Nothing may be started on this GPU: the two would program the same registers.
    #[error(
        "another profiler has this GPU's device lock; sampling resumes after it ends. Run profilers under `rocpmc hold`"
    )]
    LockTaken,
    #[error(
        "another partition of this GPU got the device lock, so the shaders of programs that were already running here go \
         uncounted; sample this partition alone, or begin before they do"
    )]
    LockOfSibling,
    #[error(
        "the GPU's power state is `{level}`, in which many counters read 0; `amd-smi set -g {gpu} -l stable_std` \
         gives a stable one, but pins the clocks"
    )]
    PowerState { gpu: u32, level: String },
    /// The sampler reports this problem and the next; the device reports the others.
    #[error("GRBM_COUNT shows that another profiler may be using the counters. Run profilers under `rocpmc hold`")]
    ProfilerSuspected,
    #[error("every window is being dropped: {0}")]
    WindowsDropped(Arc<str>),
}

impl GpuProblem {
    pub fn affects(&self, block: &str) -> bool {
        match self {
            Self::NoCapability | Self::NoDeviceLock | Self::LockOfSibling => !matches!(block, "GRBM" | "TCC" | "GL2C"),
            Self::PowerState { .. } => block != "GRBM",
            Self::LockTaken | Self::ProfilerSuspected | Self::WindowsDropped(_) => true,
        }
    }
}

/// What a process costs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub pid: u32,
    pub cpu: Duration,
    pub resident_bytes: u64,
}

impl Usage {
    pub fn of_this_process() -> Self {
        let statm = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
        let pages: u64 = statm.split(' ').nth(1).and_then(|pages| pages.parse().ok()).unwrap_or(0);
        let cpu = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime).try_into().unwrap_or_default();
        Self { pid: std::process::id(), cpu, resident_bytes: pages * rustix::param::page_size() as u64 }
    }

    /// The cost of both processes, under this one's pid.
    pub fn and(self, other: Self) -> Self {
        Self { cpu: self.cpu + other.cpu, resident_bytes: self.resident_bytes + other.resident_bytes, ..self }
    }
}

/// Counting on some GPUs of one card, whose device lock it has until it ends. After an error it can only be ended.
///
/// No call waits, but for the time that it is given. A call that is not done says so, and is repeated until it is.
pub trait Session: Send {
    /// Takes the device lock, and starts no pass. False if it has not got that far yet.
    fn begin(&mut self) -> Result<bool, Failure>;

    /// One result for each turn, in order, or `None` if they take longer than `patience`.
    fn turn(&mut self, turns: &[Turn], patience: Duration) -> Result<Option<Vec<TurnResult>>, Failure>;

    /// Whether `gpu` can be asked to count `used`, or a new session is needed.
    fn can_count(&self, gpu: u32, used: Register) -> bool;

    /// The problems that `gpu` has now.
    fn problems(&self, gpu: u32) -> Vec<GpuProblem>;

    /// The usage of the worker process at its last answer, if there is one.
    fn usage(&self) -> Option<Usage>;

    /// Stops counting. False if the lock is not free yet.
    fn end(&mut self) -> bool;
}
