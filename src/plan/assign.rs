//! From bins of registers to passes of names. A name is repeated only where a group would be split without it.

use std::borrow::Cow;
use std::cmp::Reverse;

use indexmap::{IndexMap, IndexSet};

use super::encoding::Encoding;
use super::solver::{Bin, Index, Problem, Set, union};
use crate::request::Item;

/// Items that some bin holds together, and that are to be read from one pass.
pub struct Unit<'a> {
    items: Cow<'a, [Item]>,
    set: Set,
}

impl<'a> Unit<'a> {
    pub fn new(encoding: &Encoding, items: Cow<'a, [Item]>) -> Self {
        Self { set: union(encoding.sets_of(&items)), items }
    }
}

/// The items of each pass, in the order of the request, and the pass of each unit that has items.
pub fn to_passes(problem: &Problem, units: &[Unit], bins: &[Bin]) -> (Vec<Vec<Item>>, Vec<Option<usize>>) {
    let index = Index::new(problem, bins);
    let mut names = IndexSet::new();
    let members: Vec<Vec<usize>> =
        units.iter().map(|unit| unit.items.iter().map(|item| names.insert_full(*item).0).collect()).collect();
    let choices: Vec<Vec<usize>> = units.iter().map(|unit| index.holders(bins, &unit.set).collect()).collect();

    // By name: the bins that have it so far, and how many units read it in each.
    let mut copies: Vec<Vec<(usize, usize)>> = vec![Vec::new(); names.len()];
    let readers = |copies: &[Vec<(usize, usize)>], name: usize, bin| {
        copies[name].iter().find(|copy| copy.0 == bin).map_or(0, |copy| copy.1)
    };
    let shift = |copies: &mut [Vec<(usize, usize)>], unit: usize, bin, change: isize| {
        for &name in &members[unit] {
            match copies[name].iter_mut().find(|copy| copy.0 == bin) {
                Some(copy) => copy.1 = copy.1.saturating_add_signed(change),
                None => copies[name].push((bin, 1)),
            }
        }
    };
    let mut homes = vec![0; units.len()];
    let mut order: Vec<usize> = (0..units.len()).collect();
    order.sort_by_key(|unit| (choices[*unit].len(), Reverse(members[*unit].len())));
    for &unit in &order {
        let new_names = |bin: &usize| members[unit].iter().filter(|name| readers(&copies, **name, *bin) == 0).count();
        homes[unit] = choices[unit].iter().copied().min_by_key(new_names).expect("a bin holds every unit");
        shift(&mut copies, unit, homes[unit], 1);
    }

    // Drops each copy whose readers are all whole in other passes. Nothing is added, so one round is enough.
    let mut users: Vec<Vec<usize>> = vec![Vec::new(); names.len()];
    members.iter().enumerate().for_each(|(unit, names)| names.iter().for_each(|name| users[*name].push(unit)));
    for (name, users) in users.iter().enumerate() {
        for copy in (0..copies[name].len()).filter(|_| users.len() > 1) {
            let bin = copies[name][copy].0;
            let elsewhere = |unit: &usize| {
                let has_all = |other: &usize| members[*unit].iter().all(|name| readers(&copies, *name, *other) > 0);
                Some((*unit, choices[*unit].iter().copied().filter(|other| *other != bin).find(has_all)?))
            };
            let moves: Option<Vec<_>> = users.iter().filter(|unit| homes[**unit] == bin).map(elsewhere).collect();
            for (unit, other) in moves.into_iter().flatten() {
                shift(&mut copies, unit, bin, -1);
                shift(&mut copies, unit, other, 1);
                homes[unit] = other;
            }
        }
    }

    let mut passes: IndexMap<usize, IndexSet<usize>> = IndexMap::new();
    let place = |(names, home): (&Vec<usize>, usize)| {
        let pass = (!names.is_empty()).then(|| passes.entry(home))?;
        let position = pass.index();
        pass.or_default().extend(names);
        Some(position)
    };
    let homes = members.iter().zip(homes).map(place).collect();
    (passes.into_values().map(|pass| pass.into_iter().map(|name| names[name]).collect()).collect(), homes)
}
