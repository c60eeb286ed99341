//! The packing problem in numbers. A slot is one thing that takes registers; a set is slots that must share a bin.

use std::collections::BTreeMap;

/// A slot's id is its position in [`Problem::slots`].
pub type SlotId = usize;
/// A set has slots that must share a bin. They are sorted, and none is repeated.
pub type Set = Vec<SlotId>;

/// A slot is one thing that takes registers of a block.
#[derive(Clone, Debug)]
pub struct Slot {
    pub block: usize,
    pub cost: u32,
    /// Slots that may not share a bin with this one. They are in the same block, and list it in turn.
    pub conflicts: Vec<SlotId>,
}

/// A problem has the slots, and how many registers of each block a bin holds. Slots are numbered block by block, so a
/// sorted set is grouped by block.
#[derive(Clone, Debug)]
pub struct Problem {
    pub capacities: Vec<u32>,
    pub slots: Vec<Slot>,
}

/// A bin is a pass in the making. Sets that share a slot pay for it once.
#[derive(Clone, Debug)]
pub struct Bin {
    slots: Set,
    loads: Vec<u32>,
}

impl Problem {
    pub(crate) fn cost(&self, slots: &[SlotId]) -> u32 {
        slots.iter().map(|slot| self.slots[*slot].cost).sum()
    }

    /// The runs of `set` that lie in one block, each with that block.
    pub(crate) fn by_block<'a>(&'a self, set: &'a [SlotId]) -> impl Iterator<Item = (usize, &'a [SlotId])> {
        set.chunk_by(|a, b| self.slots[*a].block == self.slots[*b].block).map(|run| (self.slots[run[0]].block, run))
    }

    /// Says whether an empty bin could hold `set`: no block is overfull, and no two slots are conflicts.
    pub fn fits(&self, set: &[SlotId]) -> bool {
        self.by_block(set).all(|(block, run)| self.cost(run) <= self.capacities[block])
            && set.iter().all(|slot| self.slots[*slot].conflicts.iter().all(|other| set.binary_search(other).is_err()))
    }

    /// Returns `sets` without repeats and without any that another contains, largest first. The order depends on the
    /// sets alone, so the order of a request cannot change its plan.
    pub fn maximal<'a>(&self, sets: impl IntoIterator<Item = &'a [SlotId]>) -> Vec<&'a [SlotId]> {
        let mut sets: Vec<&[SlotId]> = sets.into_iter().filter(|set| !set.is_empty()).collect();
        sets.sort_by_cached_key(|set| (std::cmp::Reverse(self.cost(set)), *set));
        sets.dedup();
        let mut holders: BTreeMap<SlotId, Vec<&[SlotId]>> = BTreeMap::new();
        sets.retain(|set| {
            let fewest = set.iter().map(|slot| holders.get(slot)).min_by_key(|holders| holders.map(Vec::len));
            let contained = fewest.flatten().into_iter().flatten().any(|holder| is_subset(set, holder));
            if !contained && set.len() > 1 {
                for slot in set.iter() {
                    holders.entry(*slot).or_default().push(set);
                }
            }
            !contained
        });
        sets
    }
}

pub(crate) fn is_subset(part: &[SlotId], whole: &[SlotId]) -> bool {
    part.iter().all(|slot| whole.binary_search(slot).is_ok())
}

/// Joins `sets` into one, which is sorted and has no repeats.
pub fn union<'a>(sets: impl IntoIterator<Item = &'a [SlotId]>) -> Set {
    let mut all: Set = sets.into_iter().flatten().copied().collect();
    all.sort_unstable();
    all.dedup();
    all
}

/// The bins that have each slot, which keeps a search among thousands of bins short.
pub(crate) struct Index(Vec<Vec<usize>>);

impl Index {
    pub(crate) fn new(problem: &Problem, bins: &[Bin]) -> Self {
        let mut holders = vec![Vec::new(); problem.slots.len()];
        for (position, bin) in bins.iter().enumerate() {
            for slot in &bin.slots {
                holders[*slot].push(position);
            }
        }
        Self(holders)
    }

    /// Returns the indexed `bins` that hold all of `set`. Every bin holds an empty set.
    pub(crate) fn holders<'a>(&'a self, bins: &'a [Bin], set: &'a [SlotId]) -> impl Iterator<Item = usize> {
        let rarest = set.iter().map(|slot| self.0[*slot].as_slice()).min_by_key(|holders| holders.len());
        let every = if set.is_empty() { 0..bins.len() } else { 0..0 };
        rarest.into_iter().flatten().copied().filter(|bin| bins[*bin].holds(set)).chain(every)
    }
}

impl Bin {
    pub(crate) fn empty(problem: &Problem) -> Self {
        Self { slots: Vec::new(), loads: vec![0; problem.capacities.len()] }
    }

    /// Returns what it holds, sorted.
    pub fn slots(&self) -> &[SlotId] {
        &self.slots
    }

    pub(crate) fn load(&self, block: usize) -> u32 {
        self.loads[block]
    }

    /// Says whether `slot` is in it, for whichever set.
    pub fn has(&self, slot: SlotId) -> bool {
        self.slots.binary_search(&slot).is_ok()
    }

    /// Says whether every slot of `set` is in it, so that the set is whole here.
    pub fn holds(&self, set: &[SlotId]) -> bool {
        is_subset(set, &self.slots)
    }

    /// The registers that adding `set` would take, or `None` if it does not fit.
    pub(crate) fn price(&self, problem: &Problem, set: &[SlotId]) -> Option<u32> {
        let mut total = 0;
        for (block, run) in problem.by_block(set) {
            let mut load = self.loads[block];
            for slot in run.iter().filter(|slot| !self.has(**slot)).map(|slot| &problem.slots[*slot]) {
                load += slot.cost;
                if load > problem.capacities[block] || slot.conflicts.iter().any(|other| self.has(*other)) {
                    return None;
                }
            }
            total += load - self.loads[block];
        }
        Some(total)
    }

    pub(crate) fn add(&mut self, problem: &Problem, set: &[SlotId]) {
        for &slot in set {
            if let Err(place) = self.slots.binary_search(&slot) {
                self.slots.insert(place, slot);
                self.loads[problem.slots[slot].block] += problem.slots[slot].cost;
            }
        }
    }
}
