//! The file through which a test tells the library what host to imitate.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::fault::InjectedFault;
use crate::{Gpu, Release};

/// Lies in the library's directory.
pub(crate) const SCENARIO_FILE: &str = "rocpmc-double.json";

/// Counts per second of each instance of a counter, unless [`Install::rate`](crate::Install::rate) sets another.
/// GRBM_COUNT and GRBM_GUI_ACTIVE count the GPU's top clock instead.
pub const DEFAULT_RATE: f64 = 1e6;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Scenario {
    pub release: Release,
    pub agent_size: Option<usize>,
    pub cpus: u32,
    /// Each physical GPU, as its partitions.
    pub cards: Vec<Vec<Gpu>>,
    pub faults: Vec<InjectedFault>,
    pub habits: Habits,
}

/// How sampling goes when no fault strikes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Habits {
    pub rates: BTreeMap<String, f64>,
    pub without_capability: bool,
    pub unstable_power_state: bool,
    pub reported_delays: bool,
    pub real_runtime: bool,
}
