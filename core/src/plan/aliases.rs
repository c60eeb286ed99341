//! Two names for one event abort the SDK when they share a pass. So a plan collects one and reads the other from it.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use crate::catalog::{Catalog, CounterId, Event};
use crate::expr::Mode;
use crate::hash::HashMap;
use crate::request::Item;

/// What two totals of one event must share to give the same values: mode, kind and dimensions.
type Shape<'a> = (Mode, bool, Vec<(&'a str, u32)>);

/// For each of `asked` that gives way, the counter to collect in its place. One that has no such alias stays, and
/// the packer keeps it apart.
pub(crate) fn choose(catalog: &Catalog, asked: impl Iterator<Item = CounterId>) -> BTreeMap<CounterId, CounterId> {
    let asked: &BTreeSet<CounterId> = &asked.collect();
    let uses = |counter: &CounterId| {
        let counter = *counter;
        catalog.counters[counter].uses().iter().map(move |used| (used.event, used.basic, counter))
    };
    let mut users: Vec<(Event, CounterId, CounterId)> = asked.iter().flat_map(uses).collect();
    users.sort_unstable();
    let totals = &LazyCell::new(|| totals(catalog, asked));
    let mut read_from = BTreeMap::new();
    for users in users.chunk_by(|a, b| a.0 == b.0).filter(|users| users[0].1 != users[users.len() - 1].1) {
        let aliases_under = |name: CounterId| {
            let others = users.iter().filter(move |(_, basic, _)| *basic != name);
            others.map(move |&(.., counter)| Some((counter, *totals.get(&(name, shape(catalog, counter)?.1))?)))
        };
        let drawbacks = |name: &CounterId| {
            let unasked = aliases_under(*name).flatten().filter(|(_, alias)| !asked.contains(alias)).count();
            (aliases_under(*name).filter(Option::is_none).count(), catalog.counters[*name].definition.extra, unasked)
        };
        let names = users.chunk_by(|a, b| a.1 == b.1).map(|same| same[0].1);
        read_from.extend(names.min_by_key(drawbacks).into_iter().flat_map(aliases_under).flatten());
    }
    read_from
}

/// The item that is collected for `item`, given what [`choose`] returned.
pub(crate) fn stand_in(read_from: &BTreeMap<CounterId, CounterId>, item: Item) -> Item {
    Item { counter: read_from.get(&item.counter).copied().unwrap_or(item.counter), ..item }
}

/// The basic counter that `id` is a total of, and in what shape.
fn shape(catalog: &Catalog, id: CounterId) -> Option<(CounterId, Shape<'_>)> {
    let (used, counter) = (catalog.total_of(id)?, &catalog.counters[id]);
    let dimensions = counter.dimensions.iter().map(|dimension| (dimension.name.as_str(), dimension.size));
    Some((used.basic, (used.mode, counter.is_basic(), dimensions.collect())))
}

/// The counter for each total and shape: the first that was asked for, or else the first.
fn totals<'a>(catalog: &'a Catalog, asked: &BTreeSet<CounterId>) -> HashMap<(CounterId, Shape<'a>), CounterId> {
    let last_wins = (0..catalog.counters.len()).rev().chain(asked.iter().rev().copied());
    last_wins.filter_map(|id| Some((shape(catalog, id)?, id))).collect()
}
