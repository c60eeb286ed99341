//! The dispatches of one side of a comparison, sorted by the size of their grid and workgroup.

use std::borrow::Cow;

use indexmap::IndexMap;

use crate::recording::{Kernel, Shape};

/// A first dispatch is slow if it is this many interquartile ranges above the others' upper quartile, which is Tukey's
/// fence for what is far out, and also this many times as slow as nine in ten of them.
const FAR_OUT_RANGES: f64 = 3.0;
const FAR_OUT_FACTOR: f64 = 1.2;
const ENOUGH_FOR_QUARTILES: usize = 4;

/// A dispatch of the pass that gives its kernel's time.
#[derive(Clone, Copy)]
pub(super) struct Dispatch {
    /// The position of its process among those of the entry.
    pub rank: usize,
    pub number: u32,
    /// NaN if it was not timed.
    pub seconds: f64,
    /// How many dispatches it stands for, itself included.
    pub weight: f64,
}

/// The dispatches that have one shape, rank after rank, each in the order of their launch.
pub(super) struct Launches {
    pub shape: Shape,
    /// Of its first dispatch, among those of the kernel's other shapes.
    pub place: usize,
    pub recorded: Vec<Dispatch>,
}

/// Says how many of a kernel's dispatches were set aside, and how long they took.
#[serde_with::skip_serializing_none]
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Portion {
    pub dispatches: usize,
    /// This is their time together, or `None` if any was not timed.
    pub seconds: Option<f64>,
}

/// Groups the dispatches of all ranks by shape, in the order in which the shapes first ran.
pub(super) fn by_shape(ranks: &[Cow<Kernel>]) -> Vec<Launches> {
    let mut shapes: IndexMap<Shape, Vec<Dispatch>> = IndexMap::new();
    for (rank, kernel) in ranks.iter().enumerate() {
        for run in kernel.timing_runs() {
            for (row, ((shape, nanoseconds), weight)) in
                run.shapes().zip(run.nanoseconds()).zip(run.weights()).enumerate()
            {
                let dispatch = Dispatch { rank, number: run.numbers[row], seconds: nanoseconds / 1e9, weight };
                shapes.entry(shape).or_default().push(dispatch);
            }
        }
    }
    let order = |dispatch: &Dispatch| (dispatch.rank, dispatch.number);
    for recorded in shapes.values_mut() {
        recorded.sort_by_key(order);
    }
    shapes.sort_by(|_, one, _, other| order(&one[0]).cmp(&order(&other[0])));
    shapes.into_iter().enumerate().map(|(place, (shape, recorded))| Launches { shape, place, recorded }).collect()
}

pub(super) fn dispatches(shapes: &[Launches]) -> f64 {
    shapes.iter().map(Launches::dispatches).sum()
}

/// The least of `numbers` that more than this share of them do not exceed.
fn quantile(numbers: &mut [f64], share: f64) -> f64 {
    *numbers.select_nth_unstable_by((share * numbers.len() as f64) as usize, f64::total_cmp).1
}

impl Launches {
    pub(super) fn dispatches(&self) -> f64 {
        self.recorded.iter().map(|dispatch| dispatch.weight).sum()
    }

    fn by_rank(&self) -> impl Iterator<Item = &[Dispatch]> {
        self.recorded.chunk_by(|one, other| one.rank == other.rank)
    }

    pub(super) fn is_repeated(&self) -> bool {
        self.by_rank().any(|own| own.len() > 1)
    }

    /// The times of all but each rank's first dispatch.
    fn later_seconds(&self) -> Vec<f64> {
        self.by_rank().flat_map(|own| &own[1..]).map(|dispatch| dispatch.seconds).collect()
    }

    /// Whether the ranks' first dispatches took far longer than the rest, as when pages and caches are cold. If such
    /// times keep coming, here or on the `other` side, they are those of more work. Both must be repeated.
    pub(super) fn starts_slowly(&self, other: &Self) -> bool {
        let mut later = self.later_seconds();
        if later.len() < ENOUGH_FOR_QUARTILES {
            return false;
        }
        let first = self.by_rank().map(|own| own[0].seconds).sum::<f64>() / self.by_rank().count() as f64;
        let [lower, upper, slow] = [0.25, 0.75, 0.9].map(|share| quantile(&mut later, share));
        let slow = slow.max(quantile(&mut other.later_seconds(), 0.9));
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
