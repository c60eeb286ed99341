//! Splits a kernel into the portions that are judged apart, since the mean of unlike launches says nothing about any.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::recording::{Kernel, Launch};
use crate::report::launches::{self, Group};
use rocpmc_core::catalog::{Fact, Gpu};
use rocpmc_core::measure::weighted_quantile;
use rocpmc_core::metrics::{GRID_SIZE, WORKGROUP_SIZE};

/// Dispatches of one rank that were launched much alike.
pub(crate) struct Portion<'a> {
    /// The position of its rank among the entry's members.
    pub member: usize,
    pub kernel: Cow<'a, Kernel>,
    pub time: Time,
}

/// Sums up how long a portion's dispatches took, in the pass that gives the kernel's time.
#[derive(Clone, Copy)]
pub(crate) struct Time {
    pub dispatches: f64,
    /// Of one dispatch, in seconds. Both are absent if none was timed.
    pub mean: Option<f64>,
    /// Half of the time is in dispatches that take no longer than this.
    pub typical: Option<f64>,
}

pub(crate) fn of<'a>(member: usize, kernel: &'a Kernel, gpu: &Gpu) -> Vec<Portion<'a>> {
    let compute_units = gpu.fact(&Fact::ComputeUnits).unwrap_or(1.0);
    let class_of = |launch: &Launch| class_of(launch, compute_units);
    let mut groups = launches::group_by([kernel], class_of);
    groups.sort_by_key(|group| group.key);
    let mut parts = if groups.len() > 1 { kernel.split_by(class_of) } else { BTreeMap::new() };
    let mut portions = Vec::new();
    for group in groups {
        let own = parts.remove(&group.key).map_or(Cow::Borrowed(kernel), Cow::Owned);
        portions.push(Portion { member, kernel: own, time: Time::of(&group) });
    }
    portions
}

/// A launch, with a grid that fills the GPU rounded down to a power of two times its compute units. A kernel that never
/// repeats a grid then has few portions, and each has had a turn of every group of counters.
fn class_of(launch: &Launch, compute_units: f64) -> Launch {
    let full_grid = f64::from_bits(launch[WORKGROUP_SIZE]) * compute_units;
    let fillings = f64::from_bits(launch[GRID_SIZE]) / full_grid;
    let mut class = *launch;
    if fillings >= 1.0 {
        class[GRID_SIZE] = (full_grid * fillings.log2().floor().exp2()).to_bits();
    }
    class
}

impl Time {
    fn of(group: &Group<Launch>) -> Self {
        let by_time = group.timed().map(|dispatch| (dispatch.seconds, dispatch.seconds * dispatch.weight));
        Self { dispatches: group.dispatches(), mean: group.mean_seconds(), typical: weighted_quantile(by_time, 0.5) }
    }

    /// Returns the seconds of all its dispatches, or zero if they were not timed.
    pub(crate) fn total(self) -> f64 {
        self.dispatches * self.mean.unwrap_or(0.0)
    }
}
