//! Groups a kernel's dispatches by how they were launched, and gives each group its time.

use std::borrow::Cow;
use std::hash::Hash;

use indexmap::IndexMap;
use rocpmc_core::measure::Variance;

use super::Spread;
use crate::recording::{Kernel, Launch, Shape};

/// A dispatch of the pass that gives its kernel's time.
#[derive(Clone, Copy)]
pub(crate) struct Dispatch {
    /// The position of its kernel among those that were grouped.
    pub rank: usize,
    pub number: u32,
    /// The time is NaN if the dispatch was not timed.
    pub seconds: f64,
    /// How many dispatches it stands for, itself included.
    pub weight: f64,
}

/// The dispatches whose launches have one key, rank after rank.
pub(crate) struct Group<Key> {
    pub key: Key,
    pub recorded: Vec<Dispatch>,
}

/// Groups the dispatches of `kernels` by what `key_of` makes of their launches, in the order of their first appearance.
pub(crate) fn group_by<'a, Key: Hash + Eq>(
    kernels: impl IntoIterator<Item = &'a Kernel>,
    key_of: impl Fn(&Launch) -> Key,
) -> Vec<Group<Key>> {
    let mut groups: IndexMap<Key, Vec<Dispatch>> = IndexMap::new();
    for (rank, kernel) in kernels.into_iter().enumerate() {
        for run in kernel.loaded().timing_runs() {
            let times = run.nanoseconds().zip(run.weights()).zip(&run.numbers);
            let mut recorded = times.map(|((nanoseconds, weight), &number)| Dispatch {
                rank,
                number,
                seconds: nanoseconds / 1e9,
                weight,
            });
            // Launches mostly repeat, so they are looked up once for each stretch.
            for stretch in run.launch_of.chunk_by(|a, b| a == b) {
                let group = groups.entry(key_of(&run.launches[stretch[0] as usize])).or_default();
                group.extend(recorded.by_ref().take(stretch.len()));
            }
        }
    }
    groups.into_iter().map(|(key, recorded)| Group { key, recorded }).collect()
}

/// Returns the spread of the dispatches' times, if half of them or more are not within a factor of two of the mean.
/// `seconds` is the time of all the dispatches of `kernels`.
pub(crate) fn scattered_seconds(kernels: &[Cow<Kernel>], seconds: f64) -> Option<Spread> {
    let mean = seconds / kernels.iter().map(|kernel| kernel.dispatches()).sum::<usize>() as f64;
    let timed = || {
        let runs = kernels.iter().flat_map(|kernel| kernel.timing_runs());
        let times = runs.flat_map(|run| run.nanoseconds().map(|nanoseconds| nanoseconds / 1e9).zip(run.weights()));
        times.filter(|(seconds, _)| !seconds.is_nan())
    };
    let is_near = |seconds| (mean / 2.0..=mean * 2.0).contains(&seconds);
    let excess_of_near: f64 = timed().map(|(seconds, weight)| if is_near(seconds) { weight } else { -weight }).sum();
    if excess_of_near > 0.0 { None } else { Spread::of(timed().map(|(seconds, _)| seconds).collect()) }
}

impl<Key> Group<Key> {
    /// Counts the dispatches that the recorded ones stand for.
    pub(crate) fn dispatches(&self) -> f64 {
        self.recorded.iter().map(|dispatch| dispatch.weight).sum()
    }

    pub(crate) fn timed(&self) -> impl Iterator<Item = &Dispatch> {
        self.recorded.iter().filter(|dispatch| !dispatch.seconds.is_nan())
    }

    /// Counts the dispatches that the timed ones stand for.
    pub(crate) fn timed_dispatches(&self) -> f64 {
        self.timed().map(|dispatch| dispatch.weight).sum()
    }

    fn timed_seconds(&self) -> f64 {
        self.timed().map(|dispatch| dispatch.weight * dispatch.seconds).sum()
    }

    /// Returns the time of the average dispatch, if any was timed.
    pub(crate) fn mean_seconds(&self) -> Option<f64> {
        Some(self.timed_seconds() / self.timed_dispatches()).filter(|mean| !mean.is_nan())
    }
}

/// Groups dispatches by their whole launch, and gives each group the seconds of its average dispatch. A group with no
/// timed dispatch takes as long for each work item as the others. If no group has one, the seconds are NaN.
fn with_mean_seconds<'a>(kernels: impl IntoIterator<Item = &'a Kernel>) -> Vec<(Group<Launch>, f64)> {
    let groups = group_by(kernels, |launch| *launch);
    let work_items = |group: &Group<Launch>| Shape::of(&group.key).grid().unwrap_or(1.0).max(1.0);
    let seconds: f64 = groups.iter().map(Group::timed_seconds).sum();
    let items: f64 = groups.iter().map(|group| group.timed_dispatches() * work_items(group)).sum();
    let with_mean = |group: Group<Launch>| {
        let mean = group.mean_seconds().unwrap_or(work_items(&group) * seconds / items);
        (group, mean)
    };
    groups.into_iter().map(with_mean).collect()
}

/// Returns the time of these kernels together, which have one name, unless no dispatch was timed.
pub(crate) fn seconds<'a>(kernels: impl Iterator<Item = &'a Kernel> + Clone) -> Option<f64> {
    let exact: Option<f64> = kernels.clone().map(Kernel::exact_seconds).sum();
    let estimate = || with_mean_seconds(kernels).iter().map(|(group, mean)| group.dispatches() * mean).sum();
    Some(exact.unwrap_or_else(estimate)).filter(|seconds| !seconds.is_nan())
}

/// Returns the variance, in seconds squared, that the untimed dispatches add to [`seconds`].
pub(crate) fn variance_of_untimed<'a>(kernels: impl IntoIterator<Item = &'a Kernel>) -> Variance {
    let of_group = |(group, mean): (Group<Launch>, f64)| {
        let times: Vec<f64> = group.timed().map(|dispatch| dispatch.seconds).collect();
        let (seen, untimed) = (times.len().max(1) as f64, group.dispatches() - group.timed_dispatches());
        Variance::among(&times).unwrap_or(Variance::presumed(mean, seen)).times(untimed + untimed.powi(2) / seen)
    };
    with_mean_seconds(kernels).into_iter().map(of_group).sum()
}

/// Returns the shape of the launch that takes the most time, or that has the most dispatches if none was timed.
pub(crate) fn main_shape<'a>(kernels: impl IntoIterator<Item = &'a Kernel>) -> Option<Shape> {
    let weight = |(group, mean): &(Group<Launch>, f64)| group.dispatches() * if mean.is_nan() { 1.0 } else { *mean };
    let (main, _) = with_mean_seconds(kernels).into_iter().rev().max_by(|a, b| weight(a).total_cmp(&weight(b)))?;
    Some(Shape::of(&main.key)).filter(|shape| shape.grid().is_some())
}
