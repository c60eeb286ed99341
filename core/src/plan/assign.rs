//! From bins of registers to passes of names. A name is repeated only where a group would be split without it.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::encoding::SlotEncoding;
use super::solver::{Bin, Index, Problem, Set, union};
use crate::hash::{IndexMap, IndexSet};
use crate::request::Item;

/// How many of the bins that hold a unit are considered. Only a plan of more passes than this can have more.
const MAX_CHOICES: usize = 64;
/// How many names may be looked up in search of needless copies. Real requests take far fewer.
const MAX_LOOKUPS: usize = 50_000_000;

/// Items that some bin holds together, and that are to be read from one pass.
pub(crate) struct Unit<'a> {
    items: Cow<'a, [Item]>,
    set: Set,
}

impl<'a> Unit<'a> {
    pub(crate) fn new(encoding: &SlotEncoding, items: Cow<'a, [Item]>) -> Self {
        Self { set: union(encoding.sets_of(&items)), items }
    }
}

/// Which bin each unit is read from. Items go by number, as names.
struct Assignment {
    /// By unit: its names, the bins that could have it, and the one that does.
    members: Vec<Vec<usize>>,
    choices: Vec<Vec<usize>>,
    homes: Vec<usize>,
    /// By name: each bin that has had it, in order, and how many units read it there.
    copies: Vec<Vec<(usize, usize)>>,
}

/// The items of each pass, in the order of the request, and the pass of each unit that has items.
pub(crate) fn to_passes(problem: &Problem, units: &[Unit], bins: &[Bin]) -> (Vec<Vec<Item>>, Vec<Option<usize>>) {
    let index = Index::new(problem, bins);
    let mut names: Vec<Item> = units.iter().flat_map(|unit| &*unit.items).copied().collect();
    names.sort();
    names.dedup();
    let numbers = |unit: &Unit| unit.items.iter().map(|item| names.partition_point(|name| name < item)).collect();
    let mut homes = Assignment {
        members: units.iter().map(numbers).collect(),
        choices: units.iter().map(|unit| index.holders(bins, &unit.set).take(MAX_CHOICES).collect()).collect(),
        homes: vec![0; units.len()],
        copies: vec![Vec::new(); names.len()],
    };
    homes.settle();
    homes.drop_needless_copies();

    let mut passes: IndexMap<usize, IndexSet<usize>> = IndexMap::default();
    let place = |(names, home): (&Vec<usize>, &usize)| {
        if names.is_empty() {
            return None;
        }
        let pass = passes.entry(*home);
        let position = pass.index();
        pass.or_default().extend(names);
        Some(position)
    };
    let places = homes.members.iter().zip(&homes.homes).map(place).collect();
    (passes.into_values().map(|pass| pass.into_iter().map(|name| names[name]).collect()).collect(), places)
}

impl Assignment {
    fn has(&self, bin: usize, name: usize) -> bool {
        let copies = &self.copies[name];
        copies.binary_search_by_key(&bin, |copy| copy.0).is_ok_and(|place| copies[place].1 > 0)
    }

    fn count_readers(&mut self, unit: usize, change: isize) {
        let bin = self.homes[unit];
        for name in &self.members[unit] {
            let copies = &mut self.copies[*name];
            match copies.binary_search_by_key(&bin, |copy| copy.0) {
                Ok(place) => copies[place].1 = copies[place].1.saturating_add_signed(change),
                Err(place) => copies.insert(place, (bin, 1)),
            }
        }
    }

    /// Puts each unit where it adds the fewest names, those with the least choice first.
    fn settle(&mut self) {
        let mut order: Vec<usize> = (0..self.members.len()).collect();
        order.sort_by_key(|unit| (self.choices[*unit].len(), Reverse(self.members[*unit].len())));
        for unit in order {
            let new_names = |bin: &usize| self.members[unit].iter().filter(|name| !self.has(*bin, **name)).count();
            self.homes[unit] =
                self.choices[unit].iter().copied().min_by_key(new_names).expect("a bin holds every unit");
            self.count_readers(unit, 1);
        }
    }

    /// Drops each copy whose readers are all whole in other passes. Nothing is added, so one round is enough.
    fn drop_needless_copies(&mut self) {
        let mut users: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for (unit, names) in self.members.iter().enumerate() {
            let repeated = names.iter().filter(|name| self.copies[**name].len() > 1);
            for name in repeated {
                users.entry(*name).or_default().push(unit);
            }
        }
        let mut lookups = 0;
        for users in users.into_values() {
            let mut readers: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
            for unit in users {
                readers.entry(self.homes[unit]).or_default().push(unit);
            }
            while lookups < MAX_LOOKUPS
                && let Some((_, units)) = readers.pop_first()
            {
                let moves: Option<Vec<_>> =
                    units.into_iter().map(|unit| Some((unit, self.other_home(unit, &mut lookups)?))).collect();
                for (unit, other) in moves.into_iter().flatten() {
                    self.count_readers(unit, -1);
                    self.homes[unit] = other;
                    self.count_readers(unit, 1);
                    readers.entry(other).and_modify(|units| units.push(unit));
                }
            }
        }
    }

    /// Another bin that has all the unit's names already.
    fn other_home(&self, unit: usize, lookups: &mut usize) -> Option<usize> {
        let mut others = self.choices[unit].iter().copied().filter(|bin| *bin != self.homes[unit]);
        others.find(|bin| self.members[unit].iter().inspect(|_| *lookups += 1).all(|name| self.has(*bin, *name)))
    }
}
