//! A fixed number of bins that never overflow, with running counts of which sets are whole.
//!
//! The local searches change it by one kind of move: make a set whole in a bin, evicting what is in the way.

use super::problem::{Bin, Problem, SlotId};

/// Above this many (set or slot, bin) pairs the tables would outgrow the memory that a request may use.
const MAX_CELLS: usize = 4_000_000;
/// What evicting a slot that has only just arrived costs, so that it is the last resort.
const FRESH: u64 = 1 << 48;

pub struct Board<'a> {
    problem: &'a Problem,
    sets: &'a [&'a [SlotId]],
    bins: usize,
    sets_with: Vec<Vec<usize>>,
    /// By bin and block.
    members: Vec<Vec<SlotId>>,
    /// By bin and slot.
    cells: Vec<Cell>,
    /// By set and bin: how many of its slots the bin lacks.
    missing: Vec<u16>,
    /// By set: how many bins hold it whole, and the sum of their numbers, which names the bin when there is one.
    homes: Vec<(usize, usize)>,
    weights: Vec<u64>,
    /// The sets that no bin holds, and each one's place in this list.
    broken: Vec<usize>,
    places: Vec<usize>,
    /// Each (bin, slot) toggled since [`Board::commit`].
    journal: Vec<(usize, SlotId)>,
    clock: u64,
    random: u64,
}

#[derive(Clone, Copy, Default)]
struct Cell {
    present: bool,
    /// The weight of the sets that are whole nowhere else and need this slot here.
    stake: u64,
    protected_until: u64,
}

impl<'a> Board<'a> {
    /// `None` if the board would be too large.
    pub fn new(problem: &'a Problem, sets: &'a [&'a [SlotId]], weights: Vec<u64>, start: &[Bin]) -> Option<Self> {
        let bins = start.len();
        if (sets.len() + problem.slots.len() * 8) * bins > MAX_CELLS {
            return None;
        }
        let mut sets_with = vec![Vec::new(); problem.slots.len()];
        for (index, set) in sets.iter().enumerate() {
            set.iter().for_each(|slot| sets_with[*slot].push(index));
        }
        let mut board = Self {
            problem,
            sets,
            bins,
            sets_with,
            members: vec![Vec::new(); bins * problem.capacities.len()],
            cells: vec![Cell::default(); bins * problem.slots.len()],
            missing: sets.iter().flat_map(|set| std::iter::repeat_n(set.len() as u16, bins)).collect(),
            homes: vec![(0, 0); sets.len()],
            weights,
            broken: (0..sets.len()).collect(),
            places: (0..sets.len()).collect(),
            journal: Vec::new(),
            clock: 0,
            random: 0x9e37_79b9_7f4a_7c15,
        };
        for (index, bin) in start.iter().enumerate() {
            bin.slots().iter().for_each(|slot| board.toggle(index, *slot));
        }
        Some(board)
    }

    /// The steps that making a board of this size is charged.
    pub fn size(&self) -> usize {
        self.cells.len() + self.missing.len()
    }

    pub fn bin_count(&self) -> usize {
        self.bins
    }

    pub fn broken(&self) -> &[usize] {
        &self.broken
    }

    pub fn weight(&self, set: usize) -> u64 {
        self.weights[set]
    }

    /// Makes every broken set matter more. Stakes count whole sets only, so they stay right.
    pub fn stress_broken(&mut self) {
        self.broken.iter().for_each(|set| self.weights[*set] += 1);
    }

    /// A number below `limit` from a fixed sequence (xorshift).
    pub fn random(&mut self, limit: usize) -> usize {
        self.random ^= self.random << 13;
        self.random ^= self.random >> 7;
        self.random ^= self.random << 17;
        (((self.random >> 32) * limit as u64) >> 32) as usize
    }

    pub fn to_bins(&self) -> Vec<Bin> {
        let fill = |members: &[Vec<SlotId>]| {
            let mut bin = Bin::empty(self.problem);
            members.iter().for_each(|slots| bin.add(self.problem, slots));
            bin
        };
        self.members.chunks(self.problem.capacities.len()).map(fill).collect()
    }

    /// A bin that holds some of `set` already, if there is one.
    pub fn random_bin_near(&mut self, set: usize) -> usize {
        let start = self.random(self.bins);
        let near = |bin: &usize| usize::from(self.missing[set * self.bins + bin]) < self.sets[set].len();
        (start..self.bins).chain(0..start).find(near).unwrap_or(start)
    }

    /// The bin where making `set` whole breaks the least weight, and the steps spent on finding it.
    pub fn cheapest_bin(&mut self, set: usize) -> (usize, usize) {
        let start = self.random(self.bins);
        let mut victims = Vec::new();
        let price = |bin: &usize| (self.victims(set, *bin, &mut victims), self.missing[set * self.bins + bin]);
        let bin = (start..self.bins).chain(0..start).min_by_key(price).unwrap_or(start);
        (bin, self.bins * (self.sets[set].len() + 8))
    }

    /// Makes `set` whole in `bin`, and shields its slots there for the next `tenure` moves.
    pub fn force(&mut self, set: usize, bin: usize, tenure: u64) {
        let mut changes = Vec::new();
        self.victims(set, bin, &mut changes);
        self.clock += 1;
        for &slot in self.sets[set] {
            let cell = &mut self.cells[bin * self.problem.slots.len() + slot];
            cell.protected_until = self.clock + tenure;
            changes.extend((!cell.present).then_some(slot));
        }
        for slot in changes {
            self.toggle(bin, slot);
            self.journal.push((bin, slot));
        }
    }

    pub fn commit(&mut self) {
        self.journal.clear();
    }

    /// Takes back every move since the last commit.
    pub fn undo(&mut self) {
        while let Some((bin, slot)) = self.journal.pop() {
            self.toggle(bin, slot);
        }
    }

    /// Lifts every shield that lasts at most `tenure` more moves.
    pub fn expire(&mut self, tenure: u64) {
        self.clock += tenure;
    }

    /// Fills `victims` with what must leave `bin` for `set` to fit, and returns their stake.
    fn victims(&self, set: usize, bin: usize, victims: &mut Vec<SlotId>) -> u64 {
        let problem = self.problem;
        let cells = &self.cells[bin * problem.slots.len()..];
        let stake = |slot: SlotId| cells[slot].stake + if cells[slot].protected_until > self.clock { FRESH } else { 0 };
        victims.clear();
        for (block, run) in problem.by_block(self.sets[set]) {
            let members = &self.members[bin * problem.capacities.len() + block];
            let mut load = problem.cost(members);
            for slot in run.iter().filter(|slot| !cells[**slot].present).map(|slot| &problem.slots[*slot]) {
                load += slot.cost;
                for &rival in slot.rivals.iter().filter(|rival| cells[**rival].present) {
                    victims.push(rival);
                    load -= problem.slots[rival].cost;
                }
            }
            while load > problem.capacities[block] {
                let evictable = members.iter().copied().filter(|slot| !run.contains(slot) && !victims.contains(slot));
                let victim = evictable.min_by_key(|slot| stake(*slot)).expect("every set fits an empty bin");
                victims.push(victim);
                load -= problem.slots[victim].cost;
            }
        }
        victims.iter().map(|slot| stake(*slot)).sum()
    }

    fn toggle(&mut self, bin: usize, slot: SlotId) {
        let cell = &mut self.cells[bin * self.problem.slots.len() + slot];
        cell.present = !cell.present;
        let arriving = cell.present;
        let members = &mut self.members[bin * self.problem.capacities.len() + self.problem.slots[slot].block];
        if arriving {
            members.push(slot);
        } else {
            members.retain(|member| *member != slot);
        }
        for index in 0..self.sets_with[slot].len() {
            let set = self.sets_with[slot][index];
            let missing = &mut self.missing[set * self.bins + bin];
            let was_whole = *missing == 0;
            *missing = if arriving { *missing - 1 } else { *missing + 1 };
            if was_whole || *missing == 0 {
                let (count, sum) = self.homes[set];
                self.rehome(set, if arriving { (count + 1, sum + bin) } else { (count - 1, sum - bin) });
            }
        }
    }

    fn rehome(&mut self, set: usize, homes: (usize, usize)) {
        let (weight, slots) = (self.weights[set], self.problem.slots.len());
        match std::mem::replace(&mut self.homes[set], homes) {
            (0, _) => {
                let place = self.places[set];
                self.broken.swap_remove(place);
                if let Some(&moved) = self.broken.get(place) {
                    self.places[moved] = place;
                }
            }
            (1, bin) => self.sets[set].iter().for_each(|slot| self.cells[bin * slots + slot].stake -= weight),
            _ => {}
        }
        match homes {
            (0, _) => {
                self.places[set] = self.broken.len();
                self.broken.push(set);
            }
            (1, bin) => self.sets[set].iter().for_each(|slot| self.cells[bin * slots + slot].stake += weight),
            _ => {}
        }
    }
}
