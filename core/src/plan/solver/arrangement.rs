//! A fixed number of bins that never overflow, with running counts of which sets are whole.
//!
//! The local searches change it by one kind of move: make a set whole in a bin, evicting what is in the way.

use super::effort::Effort;
use super::problem::{Bin, Problem, Slot, SlotId};

/// Above this many (set or slot, bin) pairs the tables would outgrow the memory that a request may use.
const MAX_CELLS: usize = 12_000_000;
/// What evicting a slot that has only just arrived costs, so that it is the last resort.
const JUST_ARRIVED: u64 = 1 << 48;

pub(crate) struct Arrangement<'a> {
    problem: &'a Problem,
    sets: &'a [&'a [SlotId]],
    bins: usize,
    sets_with: Vec<Vec<usize>>,
    /// By set: its slots in each block.
    runs: Vec<Vec<(usize, &'a [SlotId])>>,
    /// Each block of each bin has an entry.
    contents: Vec<BlockContent>,
    /// There is a cell for each slot of each bin.
    cells: Vec<Cell>,
    /// By slot: it is in the set that is being moved, and so cannot be evicted.
    is_moving: Vec<bool>,
    /// By set and bin: how many of its slots the bin lacks.
    missing: Vec<u16>,
    /// Says for each set which bins hold it whole.
    holders: Vec<Holders>,
    weights: Vec<u64>,
    /// The sets that no bin holds, and each one's place in this list.
    broken: Vec<usize>,
    places: Vec<usize>,
    /// Each (bin, slot) toggled since [`Arrangement::commit`].
    journal: Vec<(usize, SlotId)>,
    clock: u64,
    random: u64,
}

/// What a bin has of one block.
#[derive(Clone, Default)]
struct BlockContent {
    /// At most 64, as are a block's registers.
    slots: Vec<SlotId>,
    load: u32,
}

#[derive(Clone, Copy, Default)]
struct Cell {
    present: bool,
    /// The weight of the sets that are whole nowhere else and need this slot here.
    loss: u64,
    protected_until: u64,
}

/// Counts the bins that hold a set whole.
#[derive(Clone, Copy, Default)]
struct Holders {
    count: usize,
    /// The sum of their numbers names the bin when there is just one.
    sum: usize,
}

impl<'a> Arrangement<'a> {
    /// `None` if the tables would be too large, or `effort` does not pay for making it.
    pub(crate) fn new(
        problem: &'a Problem,
        sets: &'a [&'a [SlotId]],
        weights: Vec<u64>,
        start: &[Bin],
        effort: &mut Effort,
    ) -> Option<Self> {
        let bins = start.len();
        if (sets.len() + problem.slots.len() * 8) * bins > MAX_CELLS
            || !effort.spend((sets.len() + problem.slots.len()) * bins)
        {
            return None;
        }
        let mut sets_with = vec![Vec::new(); problem.slots.len()];
        for (index, set) in sets.iter().enumerate() {
            for slot in set.iter() {
                sets_with[*slot].push(index);
            }
        }
        let mut arrangement = Self {
            problem,
            sets,
            bins,
            sets_with,
            runs: sets.iter().map(|set| problem.by_block(set).collect()).collect(),
            contents: vec![BlockContent::default(); bins * problem.capacities.len()],
            is_moving: vec![false; problem.slots.len()],
            cells: vec![Cell::default(); bins * problem.slots.len()],
            missing: sets.iter().flat_map(|set| std::iter::repeat_n(set.len() as u16, bins)).collect(),
            holders: vec![Holders::default(); sets.len()],
            weights,
            broken: (0..sets.len()).collect(),
            places: (0..sets.len()).collect(),
            journal: Vec::new(),
            clock: 0,
            random: 0x9e37_79b9_7f4a_7c15,
        };
        for (index, bin) in start.iter().enumerate() {
            for slot in bin.slots() {
                arrangement.toggle(index, *slot);
            }
        }
        Some(arrangement)
    }

    pub(crate) fn bin_count(&self) -> usize {
        self.bins
    }

    pub(crate) fn broken(&self) -> &[usize] {
        &self.broken
    }

    pub(crate) fn weight(&self, set: usize) -> u64 {
        self.weights[set]
    }

    /// Makes every broken set matter more. Losses count whole sets only, so they stay right.
    pub(crate) fn raise_weights_of_broken(&mut self) {
        for set in &self.broken {
            self.weights[*set] += 1;
        }
    }

    /// A number below `limit` from a fixed sequence (xorshift).
    pub(crate) fn random(&mut self, limit: usize) -> usize {
        self.random ^= self.random << 13;
        self.random ^= self.random >> 7;
        self.random ^= self.random << 17;
        (((self.random >> 32) * limit as u64) >> 32) as usize
    }

    pub(crate) fn to_bins(&self) -> Vec<Bin> {
        let fill = |contents: &[BlockContent]| {
            let mut bin = Bin::empty(self.problem);
            for content in contents {
                bin.add(self.problem, &content.slots);
            }
            bin
        };
        self.contents.chunks(self.problem.capacities.len()).map(fill).collect()
    }

    /// A bin that holds some of `set` already, if there is one.
    pub(crate) fn random_bin_near(&mut self, set: usize) -> usize {
        let start = self.random(self.bins);
        let near = |bin: &usize| usize::from(self.missing[set * self.bins + bin]) < self.sets[set].len();
        (start..self.bins).chain(0..start).find(near).unwrap_or(start)
    }

    /// The bin where making `set` whole breaks the least weight, and the steps spent on finding it.
    pub(crate) fn cheapest_bin(&mut self, set: usize) -> (usize, usize) {
        let start = self.random(self.bins);
        let (mut least, mut bin) = ((u64::MAX, u16::MAX), start);
        self.mark_moving(set, true);
        for other in (start..self.bins).chain(0..start) {
            let price = (self.victims(set, other, least.0, |_| {}), self.missing[set * self.bins + other]);
            if price < least {
                (least, bin) = (price, other);
            }
        }
        self.mark_moving(set, false);
        (bin, self.bins * (self.sets[set].len() + 8))
    }

    /// Makes `set` whole in `bin`, and shields its slots there for the next `tenure` moves.
    pub(crate) fn force(&mut self, set: usize, bin: usize, tenure: u64) {
        let mut journal = std::mem::take(&mut self.journal);
        let earlier = journal.len();
        self.mark_moving(set, true);
        self.victims(set, bin, u64::MAX, |victim| journal.push((bin, victim)));
        self.mark_moving(set, false);
        self.clock += 1;
        for &slot in self.sets[set] {
            let cell = &mut self.cells[bin * self.problem.slots.len() + slot];
            cell.protected_until = self.clock + tenure;
            if !cell.present {
                journal.push((bin, slot));
            }
        }
        for (_, slot) in &journal[earlier..] {
            self.toggle(bin, *slot);
        }
        self.journal = journal;
    }

    pub(crate) fn commit(&mut self) {
        self.journal.clear();
    }

    /// Takes back every move since the last commit.
    pub(crate) fn undo(&mut self) {
        while let Some((bin, slot)) = self.journal.pop() {
            self.toggle(bin, slot);
        }
    }

    /// Lifts every shield that lasts at most `tenure` more moves.
    pub(crate) fn expire(&mut self, tenure: u64) {
        self.clock += tenure;
    }

    fn mark_moving(&mut self, set: usize, is_moving: bool) {
        for slot in self.sets[set] {
            self.is_moving[*slot] = is_moving;
        }
    }

    /// Tells `evict` what must leave `bin` for the moving `set` to fit, and returns the weight that this breaks. It
    /// stops as soon as that is above `ceiling`.
    fn victims(&self, set: usize, bin: usize, ceiling: u64, mut evict: impl FnMut(SlotId)) -> u64 {
        let Problem { slots, capacities } = self.problem;
        let cells = &self.cells[bin * slots.len()..][..slots.len()];
        let loss =
            |slot: SlotId| cells[slot].loss + if cells[slot].protected_until > self.clock { JUST_ARRIVED } else { 0 };
        let mut total = 0;
        for &(block, run) in &self.runs[set] {
            let content = &self.contents[bin * capacities.len() + block];
            // Bits stand for places in `content.slots`.
            let (mut load, mut conflicts, mut gone) = (content.load, 0_u64, 0_u64);
            for slot in run.iter().filter(|slot| !cells[**slot].present).map(|slot| &slots[*slot]) {
                load += slot.cost;
                let places =
                    slot.conflicts.iter().filter_map(|other| content.slots.iter().position(|there| there == other));
                conflicts = places.fold(conflicts, |bits, place| bits | 1 << place);
            }
            while conflicts != 0 || load > capacities[block] {
                let place = if conflicts != 0 {
                    conflicts.trailing_zeros() as usize
                } else {
                    self.cheapest(content, gone, loss)
                };
                (gone, conflicts) = (gone | 1 << place, conflicts & !(1 << place));
                let victim = content.slots[place];
                evict(victim);
                load -= slots[victim].cost;
                total += loss(victim);
                if total > ceiling {
                    return total;
                }
            }
        }
        total
    }

    /// The place of the cheapest slot that may still leave. There is one, as every set fits an empty bin.
    fn cheapest(&self, content: &BlockContent, gone: u64, loss: impl Fn(SlotId) -> u64) -> usize {
        let mut least = (u64::MAX, 0);
        for (place, &slot) in content.slots.iter().enumerate() {
            if loss(slot) < least.0 && gone >> place & 1 == 0 && !self.is_moving[slot] {
                least = (loss(slot), place);
            }
        }
        least.1
    }

    fn toggle(&mut self, bin: usize, slot: SlotId) {
        let cell = &mut self.cells[bin * self.problem.slots.len() + slot];
        cell.present = !cell.present;
        let arriving = cell.present;
        let Slot { block, cost, .. } = self.problem.slots[slot];
        let content = &mut self.contents[bin * self.problem.capacities.len() + block];
        if arriving {
            content.slots.push(slot);
            content.load += cost;
        } else {
            content.slots.retain(|there| *there != slot);
            content.load -= cost;
        }
        for index in 0..self.sets_with[slot].len() {
            let set = self.sets_with[slot][index];
            let missing = &mut self.missing[set * self.bins + bin];
            let was_whole = *missing == 0;
            *missing = if arriving { *missing - 1 } else { *missing + 1 };
            if was_whole || *missing == 0 {
                let Holders { count, sum } = self.holders[set];
                let holders = if arriving {
                    Holders { count: count + 1, sum: sum + bin }
                } else {
                    Holders { count: count - 1, sum: sum - bin }
                };
                self.set_holders(set, holders);
            }
        }
    }

    fn set_holders(&mut self, set: usize, holders: Holders) {
        let (weight, slots) = (self.weights[set], self.problem.slots.len());
        match std::mem::replace(&mut self.holders[set], holders) {
            Holders { count: 0, .. } => {
                let place = self.places[set];
                self.broken.swap_remove(place);
                if let Some(&moved) = self.broken.get(place) {
                    self.places[moved] = place;
                }
            }
            Holders { count: 1, sum: bin } => {
                for slot in self.sets[set] {
                    self.cells[bin * slots + slot].loss -= weight;
                }
            }
            _ => {}
        }
        match holders {
            Holders { count: 0, .. } => {
                self.places[set] = self.broken.len();
                self.broken.push(set);
            }
            Holders { count: 1, sum: bin } => {
                for slot in self.sets[set] {
                    self.cells[bin * slots + slot].loss += weight;
                }
            }
            _ => {}
        }
    }
}
