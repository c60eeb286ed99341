//! The dispatches of one side of a comparison, sorted by the size of their grid and workgroup.

use std::borrow::Cow;

use rocpmc_core::measure::quantile;

use crate::recording::{Kernel, Shape};
use crate::report::launches::{Dispatch, Group, group_by};

/// This share of a shape's dispatches, and at least one, may be outliers.
const OUTLIER_SHARE: f64 = 0.02;
/// Of two dispatches, neither can be called the outlier.
const ENOUGH_FOR_AN_OUTLIER: usize = 3;

/// The dispatches that have one shape, rank after rank, each in the order of their launch.
pub(super) type Launches = Group<Shape>;

/// Says how many of a kernel's dispatches were set aside, and how long they took.
#[serde_with::skip_serializing_none]
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Portion {
    pub dispatches: usize,
    /// The time of them all, or `None` if a shape has no timed dispatch.
    pub seconds: Option<f64>,
}

/// Groups the dispatches of all ranks by shape.
pub(super) fn by_shape(ranks: &[Cow<Kernel>]) -> Vec<Launches> {
    let mut shapes = group_by(ranks.iter().map(AsRef::as_ref), Shape::of);
    for launches in &mut shapes {
        launches.recorded.sort_by_key(|dispatch| (dispatch.rank, dispatch.number));
    }
    shapes
}

/// Returns the dispatches of the rank that the others wait for. One outlier does not make a rank the slowest.
pub(super) fn of_slowest_rank(ranks: &[Cow<Kernel>]) -> Vec<Launches> {
    let usual_seconds = |launches: &Launches| launches.capped(launches.ceiling()).seconds().unwrap_or(0.0);
    let timed = ranks.chunks(1).map(by_shape).map(|shapes| (shapes.iter().map(usual_seconds).sum::<f64>(), shapes));
    timed.max_by(|one, other| one.0.total_cmp(&other.0)).map(|(_, shapes)| shapes).unwrap_or_default()
}

pub(super) fn dispatches(shapes: &[Launches]) -> f64 {
    shapes.iter().map(Launches::dispatches).sum()
}

impl Launches {
    fn seconds(&self) -> Option<f64> {
        Some(self.mean_seconds()? * self.dispatches())
    }

    /// Returns the time of the slowest dispatch that cannot be an outlier.
    pub(super) fn ceiling(&self) -> f64 {
        let count = self.timed().count();
        let outliers = if count < ENOUGH_FOR_AN_OUTLIER { 0.0 } else { (OUTLIER_SHARE * count as f64).ceil() };
        let share = 1.0 - outliers / (count as f64 - 1.0).max(1.0);
        quantile(self.timed().map(|dispatch| dispatch.seconds), share).unwrap_or(f64::INFINITY)
    }

    /// Returns the dispatches as if none took longer than `ceiling`. Their mean is then a winsorised one.
    pub(super) fn capped(&self, ceiling: f64) -> Self {
        // Unlike `min`, `clamp` keeps the NaN of an untimed dispatch.
        let capped = |one: &Dispatch| Dispatch { seconds: one.seconds.clamp(f64::MIN, ceiling), ..*one };
        Self { key: self.key, recorded: self.recorded.iter().map(capped).collect() }
    }
}

impl Portion {
    /// Returns `None` if there are no dispatches.
    pub(super) fn of<'a>(shapes: impl Iterator<Item = &'a Launches> + Clone) -> Option<Self> {
        let dispatches = shapes.clone().map(Launches::dispatches).sum::<f64>().round() as usize;
        (dispatches > 0).then(|| Self { dispatches, seconds: shapes.map(Launches::seconds).sum() })
    }
}
