//! Turns counters into the solver's numbers: a slot for each register that they program on each device.

use super::solver::{Problem, Set, Slot, SlotId, union};
use super::{Policy, Rules};
use crate::catalog::{BlockId, Catalog, CounterId, Register, Release};
use crate::expr::Mode;
use crate::request::Item;

/// What a block of the solver stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Resource {
    Registers(BlockId),
    /// The one accumulator that the conservative policy allows.
    Accumulator,
}

/// Registers that a pass must fit apart from all others: those of one device, under one release's formulas.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    device: u32,
    /// `None` stands for the catalog's own formulas.
    release: Option<Release>,
}

/// Where something is taken, what is taken there, and by which use.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    place: Place,
    resource: Resource,
    used: Register,
}

pub(crate) struct SlotEncoding<'a> {
    pub catalog: &'a Catalog,
    pub rules: &'a Rules,
    pub problem: Problem,
    /// What each block of the solver's problem stands for.
    pub resources: Vec<Resource>,
    /// By block of the problem: the release whose formulas it is for, if not the catalog's own.
    pub releases: Vec<Option<Release>>,
    /// These are the slots of each counter on each device, sorted for a binary search.
    sets: Vec<((CounterId, Option<u32>), Set)>,
}

impl<'a> SlotEncoding<'a> {
    /// Sorting makes the numbering independent of the order of `items`.
    pub(crate) fn new(catalog: &'a Catalog, rules: &'a Rules, items: impl Iterator<Item = Item>) -> Self {
        let conservative = rules.policy == Policy::Conservative;
        let wanted = sorted(items.map(|item| (item.counter, item.device)));
        // A device that nobody names runs a subset of what the named ones run, so it needs no slots of its own.
        let mut devices = sorted(wanted.iter().filter_map(|(_, device)| *device));
        if devices.is_empty() {
            devices.push(0);
        }
        let differences = differences(catalog, wanted.iter().map(|(counter, _)| *counter));
        let keys_of = |&(counter, named_device): &(CounterId, Option<u32>)| {
            let counter = &catalog.counters[counter];
            let mut keys = Vec::new();
            for &device in devices.iter().filter(|device| named_device.is_none_or(|named| named == **device)) {
                let place = Place { device, release: None };
                for used in counter.uses() {
                    keys.push(Key { place, resource: Resource::Registers(used.event.block), used: *used });
                    if conservative && used.mode != Mode::Plain {
                        keys.push(Key { place, resource: Resource::Accumulator, used: *used });
                    }
                }
                for &(release, block) in &differences {
                    let place = Place { device, release: Some(release) };
                    let in_block = counter.uses_under(place.release).iter().filter(|used| used.event.block == block);
                    keys.extend(in_block.map(|used| Key { place, resource: Resource::Registers(block), used: *used }));
                }
            }
            keys.into_iter()
        };
        let keys: Vec<Key> = sorted(wanted.iter().flat_map(keys_of));
        let set = |counter| sorted(keys_of(counter).map(|key| keys.partition_point(|other| *other < key)));
        let sets = wanted.iter().map(|counter| (*counter, set(counter))).collect();
        let problem = Problem { capacities: Vec::new(), slots: Vec::with_capacity(keys.len()) };
        let mut encoding = Self { catalog, rules, problem, resources: Vec::new(), releases: Vec::new(), sets };
        for block in keys.chunk_by(|a, b| a.place == b.place && a.resource == b.resource) {
            encoding.add_block(block);
        }
        encoding
    }

    /// `keys` are those of one resource in one place.
    fn add_block(&mut self, keys: &[Key]) {
        let (resource, slots) = (keys[0].resource, &mut self.problem.slots);
        for event in keys.chunk_by(|a, b| a.used.event == b.used.event) {
            let same_event = slots.len()..slots.len() + event.len();
            for (slot, Key { used, .. }) in same_event.clone().zip(event) {
                let cost = if resource == Resource::Accumulator { 1 } else { used.mode.registers() };
                let conflicts = same_event.clone().filter(|other| *other != slot).collect();
                slots.push(Slot { block: self.resources.len(), cost, conflicts });
            }
        }
        self.problem.capacities.push(match resource {
            Resource::Registers(block) => self.rules.limits.get(block).registers,
            Resource::Accumulator => 1,
        });
        self.resources.push(resource);
        self.releases.push(keys[0].place.release);
    }

    /// The slots that `item` takes. A constant takes none.
    pub(crate) fn set_of(&self, item: Item) -> &[SlotId] {
        let position = self.sets.binary_search_by_key(&(item.counter, item.device), |(key, _)| *key);
        &self.sets[position.expect("every item was encoded")].1
    }

    /// The sets of `items`; a run of channels gives its set once.
    pub(crate) fn sets_of<'b>(&'b self, items: &'b [Item]) -> impl Iterator<Item = &'b [SlotId]> {
        items.chunk_by(Item::is_sibling).map(|run| self.set_of(run[0]))
    }

    /// The counter itself, if the policy gives it a pass alone.
    pub(crate) fn isolation(&self, item: Item) -> Option<CounterId> {
        let alone = self.rules.policy == Policy::Conservative
            && matches!(self.catalog.name(item.counter), "FETCH_SIZE" | "WRITE_SIZE" | "FetchSize" | "WriteSize");
        if alone { Some(item.counter) } else { None }
    }

    pub(crate) fn fits(&self, items: &[Item]) -> bool {
        let one_family = items.iter().all(|item| self.isolation(*item) == self.isolation(items[0]));
        one_family
            && match items {
                [only] => self.problem.fits(self.set_of(*only)),
                _ => self.problem.fits(&union(self.sets_of(items))),
            }
    }
}

/// The releases under which one of `counters` takes other registers, each with a block in which it does.
fn differences(catalog: &Catalog, counters: impl Iterator<Item = CounterId>) -> Vec<(Release, BlockId)> {
    let mut differences = Vec::new();
    for counter in counters.map(|counter| &catalog.counters[counter]) {
        for (release, uses) in &counter.other_uses {
            let changed = uses.iter().filter(|used| !counter.uses().contains(used));
            differences.extend(changed.map(|used| (*release, used.event.block)));
        }
    }
    sorted(differences.into_iter())
}

fn sorted<T: Ord>(values: impl Iterator<Item = T>) -> Vec<T> {
    let mut values: Vec<T> = values.collect();
    values.sort_unstable();
    values.dedup();
    values
}
