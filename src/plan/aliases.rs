//! Two names for one event abort the SDK when they share a pass. So a plan collects one and reads the other from it.

use std::collections::{BTreeMap, BTreeSet};

use crate::catalog::{Catalog, CounterId, Event};

/// For each of `asked` that gives way, the counter to collect in its place. One that has no such twin stays, and
/// the packer keeps it apart.
pub fn choose(catalog: &Catalog, asked: impl Iterator<Item = CounterId>) -> BTreeMap<CounterId, CounterId> {
    let asked: &BTreeSet<CounterId> = &asked.collect();
    let mut users: BTreeMap<Event, Vec<(CounterId, CounterId)>> = BTreeMap::new();
    for &counter in asked {
        catalog.counters[counter]
            .uses()
            .iter()
            .for_each(|used| users.entry(used.event).or_default().push((used.basic, counter)));
    }
    let mut read_from = BTreeMap::new();
    for users in users.values().filter(|users| users.iter().any(|(basic, _)| *basic != users[0].0)) {
        let twins_under = |name: CounterId| {
            let others = users.iter().filter(move |(basic, _)| *basic != name);
            others.map(move |(_, counter)| twin(catalog, asked, *counter, name).map(|twin| (*counter, twin)))
        };
        let names: BTreeSet<CounterId> = users.iter().map(|(basic, _)| *basic).collect();
        let drawbacks = |name: &CounterId| {
            let unasked = twins_under(*name).flatten().filter(|(_, twin)| !asked.contains(twin)).count();
            (twins_under(*name).filter(Option::is_none).count(), catalog.counters[*name].definition.extra, unasked)
        };
        read_from.extend(names.into_iter().min_by_key(drawbacks).into_iter().flat_map(twins_under).flatten());
    }
    read_from
}

/// The counter that gives the same values as `counter`, but through the basic counter `name`.
fn twin(catalog: &Catalog, asked: &BTreeSet<CounterId>, counter: CounterId, name: CounterId) -> Option<CounterId> {
    let mode = catalog.total_of(counter)?.mode;
    let is_twin = |other: &CounterId| {
        let (one, two) = (&catalog.counters[counter], &catalog.counters[*other]);
        catalog.total_of(*other).is_some_and(|used| used.basic == name && used.mode == mode)
            && (one.is_basic(), &one.dimensions) == (two.is_basic(), &two.dimensions)
    };
    (0..catalog.counters.len()).filter(is_twin).min_by_key(|twin| !asked.contains(twin))
}
