//! The settings of the holds, the jobs and the monitor.

use std::sync::Arc;
use std::time::Duration;

use rocpmc_core::metrics::Library;

use super::DutyCycle;
use crate::sampler::WatchSpec;

/// What a reload may change.
#[derive(Clone, Debug)]
pub struct Settings {
    pub library: Arc<Library>,
    /// How much a worker may grow once it is open.
    pub max_worker_bytes: u64,
    pub monitor: Option<MonitorSettings>,
    /// What to sample for a job, and whether to unless it says otherwise.
    pub for_jobs: WatchSpec,
    pub sample_jobs: bool,
    /// With no duty cycle, a sampled job is sampled all the time.
    pub duty_of_jobs: Option<DutyCycle>,
    /// A job's hold ends this long after the job's start, if the site has such a limit.
    pub longest_hold_of_job: Option<Duration>,
    pub kept_reports: usize,
    pub longest_job: Duration,
    pub longest_hold: Duration,
}

impl Settings {
    /// Nothing is sampled unless someone asks.
    pub fn new(library: Arc<Library>) -> Self {
        Self {
            library,
            // The SDK keeps some memory for good for each pass that it has counted.
            max_worker_bytes: 256 << 20,
            monitor: None,
            for_jobs: WatchSpec { with_parts: true, ..WatchSpec::default() },
            sample_jobs: false,
            duty_of_jobs: None,
            longest_hold_of_job: None,
            kept_reports: 1000,
            longest_job: Duration::from_secs(30 * 86_400),
            longest_hold: Duration::from_secs(86_400),
        }
    }
}

#[derive(Clone, Debug)]
pub struct MonitorSettings {
    pub wanted: WatchSpec,
    pub interval: Duration,
    /// The GPUs to monitor, or none for all.
    pub devices: Vec<u32>,
    /// With no duty cycle, the monitor counts all the time.
    pub duty: Option<DutyCycle>,
}
