//! The state of the sampler, for `status` and Prometheus.

use std::sync::Arc;
use std::time::Duration;

use rocpmc_core::catalog::Agent;

use super::Gap;
use crate::device::profilers::Profiler;
use crate::device::{GpuProblem, Usage};

#[derive(Clone, Debug, Default)]
pub struct Health {
    /// All workers together, under the pid of the first.
    pub worker: Option<Usage>,
    /// One worker for each card that is being sampled.
    pub workers: Vec<Usage>,
    /// The processor time of all workers so far.
    pub worker_cpu: Duration,
    pub starts: u64,
    pub failures: u64,
    pub last_failure: Option<Arc<str>>,
    pub gpus: Vec<GpuHealth>,
    /// The profilers that use a GPU which is not held.
    pub profilers: Vec<Profiler>,
}

#[derive(Clone, Debug)]
pub struct GpuHealth {
    pub agent: Arc<Agent>,
    pub subscribers: usize,
    pub passes: usize,
    pub window: Duration,
    pub gap: Option<Gap>,
    pub problems: Vec<GpuProblem>,
}
