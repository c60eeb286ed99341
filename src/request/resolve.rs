//! Looks every name of a request up in a catalog, and reports all that are wrong at once.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;

use indexmap::IndexSet;

use super::name::{Channels, Name};
use super::{Demand, Group, Item, Job, MAX_DEVICES, MAX_GROUPS, MAX_ITEMS, Origin, Request, Violation, metric_needs};
use crate::catalog::{Catalog, CounterId, Equivalent, INSTANCE, XCC, builtin, equivalent, known_defects, lookup};

/// Past this many faults the request is taken for the wrong file, and the rest go unlisted.
const MAX_VIOLATIONS: usize = 100;

pub fn resolve(catalog: &Catalog, request: &Request) -> Result<Demand, Vec<Violation>> {
    let too_large = |problem: String| vec![Violation { origin: Origin::Counters, position: None, problem }];
    if request.rows.len() + request.together.len() + request.metrics.len() > MAX_GROUPS {
        return Err(too_large(format!("a request may have at most {MAX_GROUPS} rows, groups and metrics; split it")));
    }
    let mut resolver = Resolver {
        catalog,
        request,
        room: Some(MAX_ITEMS),
        explained: HashMap::new(),
        violations: Vec::new(),
        translations: IndexSet::new(),
        warnings: IndexSet::new(),
    };
    let unfiltered = Job::default();
    let mut jobs = IndexSet::from([&unfiltered]);
    let mut groups = Vec::new();
    let mut add = |origin, job, loose, names: &[String]| {
        groups.push(Group { origin, job, loose, items: resolver.items(origin, names) })
    };
    if !request.counters.is_empty() {
        add(Origin::Counters, 0, true, &request.counters);
    }
    for (index, row) in request.rows.iter().enumerate() {
        add(Origin::Row(index), jobs.insert_full(&row.job).0, row.loose, &row.counters);
    }
    for (index, names) in request.together.iter().enumerate() {
        add(Origin::Together(index), 0, false, names);
    }
    let spare = resolver.items(Origin::Spare, &request.spare);
    let metrics = resolver.room.and_then(|room| metric_needs::of(catalog, &request.metrics, request.per, room));
    let Some(metrics) = metrics else {
        return Err(too_large(format!("a request may have at most {MAX_ITEMS} counters and channels; split it")));
    };
    if !resolver.violations.is_empty() {
        return Err(resolver.violations);
    }
    let named = groups.iter().flat_map(|group| &group.items).chain(&spare);
    if named.clone().filter_map(|item| item.device).collect::<BTreeSet<_>>().len() > MAX_DEVICES {
        return Err(too_large(format!("a request may name at most {MAX_DEVICES} devices; split it")));
    }
    for item in named {
        let defect = known_defects::of(catalog, item.counter);
        resolver
            .warnings
            .extend(defect.map(|defect| format!("{} is not to be trusted: {defect}", catalog.name(item.counter))));
    }
    Ok(Demand {
        groups,
        metrics,
        jobs: jobs.into_iter().cloned().collect(),
        spare,
        translations: resolver.translations.into_iter().collect(),
        warnings: resolver.warnings.into_iter().collect(),
    })
}

struct Resolver<'a> {
    catalog: &'a Catalog,
    request: &'a Request,
    /// How many more items may be asked for; `None` once there are too many.
    room: Option<usize>,
    /// The outcome for each name that is not in the catalog's spelling, since finding that out is slow.
    explained: HashMap<String, Result<CounterId, String>>,
    violations: Vec<Violation>,
    translations: IndexSet<(String, String)>,
    warnings: IndexSet<String>,
}

impl Resolver<'_> {
    fn items(&mut self, origin: Origin, names: &[String]) -> Vec<Item> {
        let mut items = IndexSet::with_capacity(names.len().min(MAX_ITEMS));
        for (position, name) in names.iter().enumerate() {
            if self.room.is_none() || self.violations.len() >= MAX_VIOLATIONS {
                break;
            }
            if let Err(problem) = self.add(name, &mut items) {
                self.violations.push(Violation { origin, position: Some(position), problem });
            }
        }
        items.into_iter().collect()
    }

    fn add(&mut self, written: &str, items: &mut IndexSet<Item>) -> Result<(), String> {
        let name = Name::parse(written).map_err(|error| error.to_string())?;
        if name.counter.eq_ignore_ascii_case("SQ_ACCUM_PREV_HIRES") && self.accumulate_previous(items) {
            return Ok(());
        }
        let counter = self.counter(name.counter)?;
        if let Err(defect) = &self.catalog.counters[counter].uses {
            return Err(format!("{} cannot be collected: {defect}", self.catalog.name(counter)));
        }
        let item = Item { counter, channel: None, device: name.device };
        let channels = name.channels.map(|channels| channel_range(self.catalog, counter, channels)).transpose()?;
        self.room =
            self.room.and_then(|room| room.checked_sub(channels.as_ref().map_or(1, |range| range.size_hint().0)));
        match channels.filter(|_| self.room.is_some()) {
            Some(channels) => items.extend(channels.map(|channel| Item { channel: Some(channel), ..item })),
            None => drop(items.insert(item)),
        }
        Ok(())
    }

    /// rocprof v1 accumulated the SQ counter before `SQ_ACCUM_PREV_HIRES`. rocprofv3 reorders counters, and reads 0.
    fn accumulate_previous(&mut self, items: &mut IndexSet<Item>) -> bool {
        let catalog = self.catalog;
        let previous = items.iter().enumerate().rfind(|(_, item)| catalog.name(item.counter).starts_with("SQ"));
        let Some((place, &level)) = previous.filter(|(_, item)| builtin::is_level(catalog.name(item.counter))) else {
            return false;
        };
        let name = catalog.name(level.counter);
        let Some(counter) = catalog.id(&format!("{name}_ACCUM")) else { return false };
        items.shift_remove_index(place);
        items.insert_before(place, Item { counter, channel: None, ..level });
        self.warnings
            .insert(format!("`{name} SQ_ACCUM_PREV_HIRES` reads zero under rocprofv3, and is taken as {name}_ACCUM"));
        true
    }

    fn counter(&mut self, name: &str) -> Result<CounterId, String> {
        if let Some(known) = self.catalog.id(name).map(Ok).or_else(|| self.explained.get(name).cloned()) {
            return known;
        }
        let found = lookup::find(self.catalog, name).or_else(|| self.translated(name));
        let outcome = found.ok_or_else(|| lookup::explain(self.catalog, name).to_string());
        self.explained.insert(name.into(), outcome.clone());
        outcome
    }

    fn translated(&mut self, written: &str) -> Option<CounterId> {
        let Equivalent { name, .. } =
            equivalent(self.catalog, written).filter(|found| found.sure && self.request.translate)?;
        let counter = self.catalog.id(&name);
        self.translations.insert((written.into(), name));
        counter
    }
}

pub(super) fn channel_range(
    catalog: &Catalog,
    counter: CounterId,
    channels: Channels,
) -> Result<RangeInclusive<u32>, String> {
    let (name, counter) = (catalog.name(counter), &catalog.counters[counter]);
    if !counter.is_basic() {
        return Err(format!("{name} is not a basic counter, and so has no channels"));
    }
    if !counter.dimensions.iter().any(|dimension| dimension.name == INSTANCE || dimension.name == XCC) {
        return Err(format!("no channels are known for {name} on {}; ask for it whole", catalog.arch));
    }
    let last = counter.channels().saturating_sub(1);
    match channels {
        Channels::All => Ok(0..=last),
        Channels::Range(_, beyond) if beyond > last => {
            Err(format!("{name} has channels 0 to {last} here, not {beyond}"))
        }
        Channels::Range(first, last) => Ok(first..=last),
    }
}
