//! An entry's dispatches, sorted by how they were launched.

use indexmap::IndexMap;

use crate::recording::{Kernel, Launch, Shape};
use rocpmc_core::measure::Variance;

/// The dispatches that have the same grid, workgroup, registers, LDS and scratch.
#[derive(Default)]
pub(crate) struct Alike {
    launch: Launch,
    /// The duration of each that was recorded and timed.
    pub nanoseconds: Vec<f64>,
    /// How many dispatches there were, and how many of those the recorded ones without a duration stand for.
    pub dispatches: f64,
    pub untimed: f64,
    /// With an estimate for those. NaN if no dispatch of any launch was timed.
    pub total_nanoseconds: f64,
    /// Of the entry's time, or of its dispatches if they were not timed.
    pub share: f64,
}

/// Those of the pass that gives each kernel's time, with the largest share first.
pub(crate) fn of<'a>(kernels: impl Iterator<Item = &'a Kernel>) -> Vec<Alike> {
    let mut all: IndexMap<Launch, Alike> = IndexMap::new();
    for run in kernels.flat_map(Kernel::timing_runs) {
        let mut recorded = run.nanoseconds().zip(run.weights());
        // Launches mostly repeat, so they are looked up once for each stretch.
        for stretch in run.launch_of.chunk_by(|a, b| a == b) {
            let launch = run.launches[stretch[0] as usize];
            let alike = all.entry(launch).or_insert_with(|| Alike { launch, ..Alike::default() });
            for (nanoseconds, weight) in recorded.by_ref().take(stretch.len()) {
                alike.dispatches += weight;
                if nanoseconds.is_nan() {
                    alike.untimed += weight;
                } else {
                    alike.nanoseconds.push(nanoseconds);
                    alike.total_nanoseconds += weight * nanoseconds;
                }
            }
        }
    }
    let mut all: Vec<Alike> = all.into_values().collect();
    estimate_untimed(&mut all);
    let time: f64 = all.iter().map(|alike| alike.total_nanoseconds).sum();
    let dispatches: f64 = all.iter().map(|alike| alike.dispatches).sum();
    for alike in &mut all {
        alike.share = if time > 0.0 { alike.total_nanoseconds / time } else { alike.dispatches / dispatches };
    }
    all.sort_by(|a, b| b.share.total_cmp(&a.share));
    all
}

/// An untimed dispatch is taken to last as long as the others of its launch. If none of those was timed, it takes as
/// long for each work item as the kernel's other launches.
fn estimate_untimed(all: &mut [Alike]) {
    let nanoseconds: f64 = all.iter().map(|alike| alike.total_nanoseconds).sum();
    let items: f64 = all.iter().map(|alike| alike.timed() * alike.work_items()).sum();
    for alike in all.iter_mut().filter(|alike| alike.untimed > 0.0) {
        let each = if alike.nanoseconds.is_empty() {
            alike.work_items() * nanoseconds / items
        } else {
            alike.total_nanoseconds / alike.timed()
        };
        alike.total_nanoseconds += alike.untimed * each;
    }
}

/// The time of these kernels together, which are of one name. `None` if no dispatch was timed.
pub(crate) fn seconds<'a>(kernels: impl Iterator<Item = &'a Kernel> + Clone) -> Option<f64> {
    let exact: Option<f64> = kernels.clone().map(Kernel::exact_seconds).sum();
    let seconds = exact.unwrap_or_else(|| of(kernels).iter().map(|alike| alike.total_nanoseconds).sum::<f64>() / 1e9);
    if seconds.is_nan() { None } else { Some(seconds) }
}

impl Alike {
    fn timed(&self) -> f64 {
        self.dispatches - self.untimed
    }

    /// Returns the size of its grid, or one if that is not known.
    fn work_items(&self) -> f64 {
        Shape::of(&self.launch).grid().unwrap_or(1.0).max(1.0)
    }

    /// The variance that the untimed dispatches give `total_nanoseconds`. With no scatter to go by, each is taken to be
    /// off by as much as it lasts.
    pub(crate) fn doubt_of_untimed(&self) -> Variance {
        let presumed = Variance::known((self.total_nanoseconds / self.dispatches).powi(2));
        let of_one = Variance::among(&self.nanoseconds).unwrap_or(presumed);
        of_one.times(self.untimed + self.untimed.powi(2) / self.nanoseconds.len().max(1) as f64)
    }

    /// The sizes of its grid and its workgroup, if they are known.
    pub(crate) fn shape(&self) -> Option<Shape> {
        Some(Shape::of(&self.launch)).filter(|shape| shape.grid().is_some())
    }
}
