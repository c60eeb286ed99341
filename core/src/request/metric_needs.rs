//! What must be collected for each metric on one GPU.

use super::Item;
use super::channels::{ChannelError, channel_range};
use super::name::Channels;
use crate::catalog::lookup::{self, LookupError};
use crate::catalog::{self, Catalog};
use crate::hash::IndexSet;
use crate::measure::{Binder, Input, Measure, Scope, Unbound};
use crate::metrics::{Metric, Per};

/// Holds a bound metric, and the counters that a profiler must be asked for to give it.
#[derive(Clone, Debug)]
pub struct MetricNeed {
    pub measure: Measure,
    /// What gives each of its inputs.
    pub items: Vec<Vec<Item>>,
    pub priority: bool,
}

/// Says why a metric cannot be collected on this GPU.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unplannable {
    #[error("{0}")]
    Unbound(#[from] Unbound),
    #[error("{0}")]
    NoCounter(Box<LookupError>),
    #[error("{0} cannot be collected: {1}")]
    Counter(String, catalog::Defect),
    #[error("{0}")]
    Channel(#[from] ChannelError),
    /// A counter of the metric is too big for a pass on its own.
    #[error("{counter} fits no pass: {reason}")]
    Unfit { counter: String, reason: String },
    /// Somebody else wrote the passes.
    #[error("the passes lack one of its counters")]
    NotInPasses,
}

impl MetricNeed {
    /// Finds what gives each input of `measure`. A metric with `priority` is kept whole before others.
    pub fn new(catalog: &Catalog, measure: Measure, priority: bool) -> Result<Self, Unplannable> {
        let items = measure.inputs.iter().map(|input| items_for(catalog, input)).collect::<Result<_, _>>()?;
        Ok(Self { measure, items, priority })
    }

    /// Goes through the items of all its inputs, with repeats.
    pub fn all_items(&self) -> impl Iterator<Item = Item> + Clone {
        self.items.iter().flatten().copied()
    }

    /// Returns what gives the inputs at these positions, each item once.
    pub fn items_of(&self, inputs: &[usize]) -> Vec<Item> {
        let distinct: IndexSet<Item> = inputs.iter().flat_map(|input| &self.items[*input]).copied().collect();
        distinct.into_iter().collect()
    }
}

fn items_for(catalog: &Catalog, input: &Input) -> Result<Vec<Item>, Unplannable> {
    let name = || input.name(catalog).to_owned();
    let id = input.id().ok_or_else(|| Unplannable::NoCounter(lookup::explain(catalog, &name()).into()))?;
    let counter = &catalog.counters[id];
    counter.uses.as_ref().map_err(|defect| Unplannable::Counter(name(), defect.clone()))?;
    let channels = match input.scope {
        Scope::Channel(channel) => Channels::Range(channel, channel),
        Scope::EachChannel => Channels::All,
        // A profiler keeps instances apart only if each has a name of its own.
        Scope::Instances if counter.has_a_channel_per_instance() && counter.channels() > 1 => Channels::All,
        Scope::Instances | Scope::Total => return Ok(vec![Item::of(id)]),
    };
    Ok(channel_range(catalog, id, channels)?.map(|channel| Item { channel: Some(channel), ..Item::of(id) }).collect())
}

/// `None` if they need more than `room` items in all.
pub(super) fn of(
    catalog: &Catalog,
    metrics: &[Metric],
    per: Per,
    mut room: usize,
) -> Option<Vec<Result<MetricNeed, Unplannable>>> {
    let mut binder = Binder::new(catalog, metrics, per);
    let mut needs = Vec::with_capacity(metrics.len());
    for (position, metric) in metrics.iter().enumerate() {
        let measure = binder.metric(position, usize::MAX).map_err(Unplannable::from);
        let need = measure.and_then(|measure| MetricNeed::new(catalog, measure, metric.priority));
        room = room.checked_sub(need.iter().flat_map(|need| &need.items).map(Vec::len).sum())?;
        needs.push(need);
    }
    Some(needs)
}
