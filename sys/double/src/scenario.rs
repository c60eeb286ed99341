//! The file through which a test tells the library what host to imitate.

use serde::{Deserialize, Serialize};

use crate::{Gpu, Release};

/// Lies in the library's directory.
pub(crate) const SCENARIO_FILE: &str = "rocpmc-double.json";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Scenario {
    pub release: Release,
    pub agent_size: Option<usize>,
    pub cpus: u32,
    /// Each physical GPU, as its partitions.
    pub cards: Vec<Vec<Gpu>>,
    pub faults: Vec<InjectedFault>,
}

/// What a call does in place of its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fault {
    /// Writes `injected hang in CALL` to stderr and never returns.
    Hang,
    /// Writes `injected abort in CALL` to stderr as a fatal log line, and aborts.
    Abort,
    /// Returns this status.
    Status(u32),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct InjectedFault {
    pub call: String,
    /// Counts from 1 in each process. `None` strikes every call.
    pub nth: Option<u64>,
    pub fault: Fault,
}

/// Where a fault can strike. The config functions go by these names in every release.
pub(crate) const FAULTABLE_CALLS: &[&str] = &[
    "dlopen",
    "rocprofiler_get_version",
    "rocprofiler_query_available_agents",
    "rocprofiler_iterate_agent_supported_counters",
    "rocprofiler_query_counter_info",
    "rocprofiler_iterate_counter_dimensions",
    "rocprofiler_create_counter_config",
    "rocprofiler_destroy_counter_config",
];
