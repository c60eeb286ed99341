//! The dispatches of one side of a comparison, sorted by the size of their grid and workgroup.

use std::borrow::Cow;

use rocpmc_core::measure::quantile;

use crate::recording::{Kernel, Shape};
use crate::report::launches::{Dispatch, Group, group_by};

/// A first dispatch is slow if it is this many interquartile ranges above the others' upper quartile, which is Tukey's
/// fence for what is far out, and also this many times as slow as nine in ten of them.
const FAR_OUT_RANGES: f64 = 3.0;
const FAR_OUT_FACTOR: f64 = 1.2;
const ENOUGH_FOR_QUARTILES: usize = 4;

/// The dispatches that have one shape, rank after rank, each in the order of their launch.
pub(super) type Launches = Group<Shape>;

/// Says how many of a kernel's dispatches were set aside, and how long they took.
#[serde_with::skip_serializing_none]
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Portion {
    pub dispatches: usize,
    /// The time of them all, or `None` if any was not timed.
    pub seconds: Option<f64>,
}

/// Groups the dispatches of all ranks by shape, in the order in which the shapes first ran.
pub(super) fn by_shape(ranks: &[Cow<Kernel>]) -> Vec<Launches> {
    let mut shapes = group_by(ranks.iter().map(AsRef::as_ref), Shape::of);
    for launches in &mut shapes {
        launches.recorded.sort_by_key(|dispatch| (dispatch.rank, dispatch.number));
    }
    shapes.sort_by_key(|launches| (launches.recorded[0].rank, launches.recorded[0].number));
    shapes
}

pub(super) fn dispatches(shapes: &[Launches]) -> f64 {
    shapes.iter().map(Launches::dispatches).sum()
}

impl Launches {
    fn by_rank(&self) -> impl Iterator<Item = &[Dispatch]> {
        self.recorded.chunk_by(|one, other| one.rank == other.rank)
    }

    pub(super) fn is_repeated(&self) -> bool {
        self.by_rank().any(|own| own.len() > 1)
    }

    /// Returns a quantile of the times of all but each rank's first dispatch, or NaN.
    fn quantile_of_later(&self, share: f64) -> f64 {
        quantile(self.by_rank().flat_map(|own| &own[1..]).map(|dispatch| dispatch.seconds), share).unwrap_or(f64::NAN)
    }

    /// Whether the ranks' first dispatches took far longer than the rest, as when pages and caches are cold. If such
    /// times keep coming, here or on the `other` side, they are those of more work. Both must be repeated.
    pub(super) fn starts_slowly(&self, other: &Self) -> bool {
        if self.recorded.len() - self.by_rank().count() < ENOUGH_FOR_QUARTILES {
            return false;
        }
        let first = self.by_rank().map(|own| own[0].seconds).sum::<f64>() / self.by_rank().count() as f64;
        let [lower, upper, slow] = [0.25, 0.75, 0.9].map(|share| self.quantile_of_later(share));
        let slow = slow.max(other.quantile_of_later(0.9));
        first > upper + FAR_OUT_RANGES * (upper - lower) && first > FAR_OUT_FACTOR * slow
    }

    /// Takes out each rank's first dispatch.
    pub(super) fn take_first(&mut self) -> Vec<Dispatch> {
        let first = self.by_rank().map(|own| own[0]).collect();
        self.recorded = self.by_rank().flat_map(|own| &own[1..]).copied().collect();
        first
    }
}

impl Portion {
    /// `None` if there are no dispatches.
    pub(super) fn of<'a>(recorded: impl IntoIterator<Item = &'a Dispatch>) -> Option<Self> {
        let (mut dispatches, mut seconds) = (0.0, 0.0);
        for dispatch in recorded {
            dispatches += dispatch.weight;
            seconds += dispatch.weight * dispatch.seconds;
        }
        let seconds = if seconds.is_nan() { None } else { Some(seconds) };
        if dispatches > 0.0 { Some(Self { dispatches: dispatches.round() as usize, seconds }) } else { None }
    }
}
