//! Turns counters into the solver's numbers: a slot for each register that they program on each device.

use std::collections::{BTreeMap, BTreeSet};

use super::solver::{Problem, Set, Slot, SlotId, union};
use super::{Policy, Rules};
use crate::catalog::{BlockId, Catalog, CounterId, Use};
use crate::expr::Mode;
use crate::request::Item;

/// What a block of the solver stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Registers(BlockId),
    /// The one accumulator that the conservative policy allows.
    Accumulator,
}

pub struct Encoding<'a> {
    pub catalog: &'a Catalog,
    pub problem: Problem,
    /// By block of the problem.
    pub resources: Vec<Resource>,
    conservative: bool,
    sets: BTreeMap<(CounterId, Option<u32>), Set>,
}

impl<'a> Encoding<'a> {
    /// Sorting makes the numbering independent of the order of `items`.
    pub fn new(catalog: &'a Catalog, rules: &Rules, items: impl Iterator<Item = Item>) -> Self {
        let conservative = rules.policy == Policy::Conservative;
        let wanted: BTreeSet<(CounterId, Option<u32>)> = items.map(|item| (item.counter, item.device)).collect();
        // A device that nobody names runs a subset of what the named ones run, so it needs no slots of its own.
        let mut devices: BTreeSet<u32> = wanted.iter().filter_map(|(_, device)| *device).collect();
        devices.extend(devices.is_empty().then_some(0));
        let keys_of = |&(counter, device): &(CounterId, Option<u32>)| {
            let on = devices.iter().copied().filter(move |other| device.is_none_or(|device| device == *other));
            on.flat_map(move |device| {
                let uses = catalog.counters[counter].uses().iter();
                let accumulators = uses.clone().filter(move |used| conservative && used.mode != Mode::Plain);
                let registers = uses.map(move |used| (device, Resource::Registers(used.event.block), *used));
                registers.chain(accumulators.map(move |used| (device, Resource::Accumulator, *used)))
            })
        };
        let mut keys: Vec<(u32, Resource, Use)> = wanted.iter().flat_map(keys_of).collect();
        keys.sort_unstable();
        keys.dedup();

        let mut problem = Problem { capacities: Vec::new(), slots: Vec::with_capacity(keys.len()) };
        let mut resources = Vec::new();
        for block in keys.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            let resource = block[0].1;
            for event in block.chunk_by(|a, b| a.2.event == b.2.event) {
                let same_event = problem.slots.len()..problem.slots.len() + event.len();
                for (slot, (.., used)) in same_event.clone().zip(event) {
                    let cost = if resource == Resource::Accumulator { 1 } else { used.mode.registers() };
                    let rivals = same_event.clone().filter(|other| *other != slot).collect();
                    problem.slots.push(Slot { block: resources.len(), cost, rivals });
                }
            }
            problem.capacities.push(if let Resource::Registers(block) = resource {
                rules.limits.get(block).registers
            } else {
                1
            });
            resources.push(resource);
        }
        let set = |counter| {
            keys_of(counter).map(|key| keys.partition_point(|other| *other < key)).collect::<BTreeSet<SlotId>>()
        };
        let sets = wanted.iter().map(|counter| (*counter, set(counter).into_iter().collect())).collect();
        Self { catalog, problem, resources, conservative, sets }
    }

    /// Empty for a constant.
    pub fn set_of(&self, item: Item) -> &[SlotId] {
        &self.sets[&(item.counter, item.device)]
    }

    /// The sets of `items`; a run of channels gives its set once.
    pub fn sets_of<'b>(&'b self, items: &'b [Item]) -> impl Iterator<Item = &'b [SlotId]> {
        items.chunk_by(|a, b| (a.counter, a.device) == (b.counter, b.device)).map(|run| self.set_of(run[0]))
    }

    /// The counter itself, if the policy gives it a pass alone.
    pub fn isolation(&self, item: Item) -> Option<CounterId> {
        let alone = self.conservative
            && matches!(self.catalog.name(item.counter), "FETCH_SIZE" | "WRITE_SIZE" | "FetchSize" | "WriteSize");
        alone.then_some(item.counter)
    }

    pub fn fits(&self, items: &[Item]) -> bool {
        let one_lane = items.iter().all(|item| self.isolation(*item) == self.isolation(items[0]));
        one_lane
            && match items {
                [only] => self.problem.fits(self.set_of(*only)),
                _ => self.problem.fits(&union(self.sets_of(items))),
            }
    }
}
