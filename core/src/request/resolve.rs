//! Looks every name of a request up in a catalog, and reports all that are wrong at once.

use std::collections::{BTreeSet, HashMap};

use indexmap::{IndexMap, IndexSet};

use super::channels::channel_range;
use super::name::Name;
use super::{
    ACCUMULATOR, Demand, Group, Item, JobSettings, MAX_DEVICES, MAX_GROUPS, MAX_ITEMS, MAX_JOB_BYTES, MAX_LOAD,
    MAX_SPARE, MetricNeed, Origin, Problem, Request, TooLarge, Violation, Warning, metric_needs,
};
use crate::catalog::{Catalog, CounterId, Equivalent, builtin, equivalent, lookup};

/// Past this many faults the request is taken for the wrong file, and the rest go unlisted.
pub const MAX_VIOLATIONS: usize = 100;

/// Looks up every name of `request`, and binds its metrics. It fails with all the faults, up to [`MAX_VIOLATIONS`].
pub fn resolve(catalog: &Catalog, request: &Request) -> Result<Demand, Vec<Violation>> {
    let too_large = |limit: TooLarge| {
        vec![Violation { origin: Origin::Counters, position: None, problem: Problem::TooLarge(limit) }]
    };
    if request.rows.len() + request.together.len() + request.metrics.len() > MAX_GROUPS {
        return Err(too_large(TooLarge::Groups));
    }
    let mut resolver = Resolver {
        catalog,
        request,
        room: Some(MAX_ITEMS),
        explained: HashMap::new(),
        violations: Vec::new(),
        translations: IndexSet::new(),
        computed: IndexSet::new(),
        warnings: IndexMap::new(),
    };
    let (groups, jobs) = resolver.groups();
    let spare = resolver.items(Origin::Spare, &request.spare);
    let metrics = resolver.room.and_then(|room| metric_needs::of(catalog, &request.metrics, request.per, room));
    let metrics = metrics.ok_or_else(|| too_large(TooLarge::Items))?;
    let Resolver { violations, translations, computed, warnings, .. } = resolver;
    if !violations.is_empty() {
        return Err(violations);
    }
    let (translations, warnings) = (translations.into_iter().collect(), warnings.into_values().collect());
    let demand =
        Demand { groups, metrics, jobs, spare, translations, computed: computed.into_iter().collect(), warnings };
    check_size(catalog, &demand).map_err(too_large)?;
    Ok(demand)
}

fn check_size(catalog: &Catalog, demand: &Demand) -> Result<(), TooLarge> {
    let named = demand.groups.iter().flat_map(|group| &group.items).chain(&demand.spare);
    let devices = named.clone().filter_map(|item| item.device).collect::<BTreeSet<_>>().len();
    let load = |item: Item| {
        catalog.counters[item.counter].uses().len() * if item.device.is_some() { 1 } else { devices.max(1) }
    };
    let items = named.copied().chain(demand.metrics.iter().flatten().flat_map(MetricNeed::all_items));
    let limits = [
        (devices > MAX_DEVICES, TooLarge::Devices),
        (items.map(load).sum::<usize>() > MAX_LOAD, TooLarge::Load),
        (demand.spare.len() > MAX_SPARE, TooLarge::Spare),
        (demand.jobs.iter().any(|job| job.bytes() > MAX_JOB_BYTES), TooLarge::JobSettings),
    ];
    limits.into_iter().find(|(is_over, _)| *is_over).map_or(Ok(()), |(_, limit)| Err(limit))
}

struct Resolver<'a> {
    catalog: &'a Catalog,
    request: &'a Request,
    /// How many more items may be asked for; `None` once there are too many.
    room: Option<usize>,
    /// The outcome for each name that is not in the catalog's spelling, since finding that out is slow.
    explained: HashMap<String, Result<Meaning, Problem>>,
    violations: Vec<Violation>,
    translations: IndexSet<(String, String)>,
    computed: IndexSet<Equivalent>,
    /// A counter is warned of once, however often it is named.
    warnings: IndexMap<(CounterId, &'static str), Warning>,
}

/// What a name that is not in the catalog's spelling stands for.
#[derive(Clone)]
enum Meaning {
    Counter(CounterId),
    Translated(Equivalent),
}

/// The items of one list so far, with repeats.
#[derive(Default)]
struct List {
    /// The list runs under filters or settings, which metrics cannot.
    is_filtered: bool,
    items: Vec<Item>,
    /// The position of the latest SQ counter.
    last_in_sq: Option<usize>,
}

impl Resolver<'_> {
    fn groups(&mut self) -> (Vec<Group>, Vec<JobSettings>) {
        let (request, unfiltered) = (self.request, JobSettings::default());
        let mut jobs = IndexSet::from([&unfiltered]);
        let mut groups = Vec::new();
        let mut add = |origin, job, loose, names: &[String]| {
            groups.push(Group { origin, job, loose, items: self.items(origin, names) })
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
        (groups, jobs.into_iter().cloned().collect())
    }

    fn items(&mut self, origin: Origin, names: &[String]) -> Vec<Item> {
        let is_filtered = matches!(origin, Origin::Row(row) if self.request.rows[row].job != JobSettings::default());
        let mut list = List { is_filtered, ..List::default() };
        for (position, name) in names.iter().enumerate() {
            if self.room.is_none() || self.violations.len() >= MAX_VIOLATIONS {
                break;
            }
            if let Err(problem) = self.add(name, &mut list) {
                self.violations.push(Violation { origin, position: Some(position), problem });
            }
        }
        list.items.into_iter().collect::<IndexSet<_>>().into_iter().collect()
    }

    fn add(&mut self, written: &str, list: &mut List) -> Result<(), Problem> {
        let name = Name::parse(written)?;
        if name.counter.eq_ignore_ascii_case(ACCUMULATOR) && self.accumulate_previous(list).is_some() {
            return Ok(());
        }
        let found = match self.meaning(name.counter)? {
            Meaning::Counter(counter) => return self.add_counter(counter, name, list),
            Meaning::Translated(found) => found,
        };
        for counter in &found.counters {
            self.add_counter(*counter, name, list)?;
        }
        self.translations.insert((name.counter.into(), found.name.clone()));
        if found.counters.len() > 1 && !list.is_filtered && name.device.is_none() {
            self.computed.insert(found);
        }
        Ok(())
    }

    /// Adds `counter`, with the channels and the device of `name`.
    fn add_counter(&mut self, counter: CounterId, name: Name, list: &mut List) -> Result<(), Problem> {
        let spelling = self.catalog.name(counter);
        if let Err(defect) = &self.catalog.counters[counter].uses {
            return Err(Problem::Uncollectable { name: spelling.into(), defect: defect.clone() });
        }
        if let Some(defect) = self.catalog.counters[counter].known_defect {
            self.warn(counter, Warning::CounterDefect { name: spelling.into(), defect });
        }
        let item = Item { counter, channel: None, device: name.device };
        let channels = name.channels.map(|channels| channel_range(self.catalog, counter, channels));
        let channels = channels.transpose()?;
        self.room =
            self.room.and_then(|room| room.checked_sub(channels.as_ref().map_or(1, |range| range.size_hint().0)));
        match channels {
            Some(channels) if self.room.is_some() => {
                list.items.extend(channels.map(|channel| Item { channel: Some(channel), ..item }))
            }
            _ => list.items.push(item),
        }
        if spelling.starts_with("SQ") {
            list.last_in_sq = Some(list.items.len() - 1);
        }
        Ok(())
    }

    /// rocprof v1 accumulated the SQ counter before `SQ_ACCUM_PREV_HIRES`. rocprofv3 reorders counters, and reads 0.
    fn accumulate_previous(&mut self, list: &mut List) -> Option<()> {
        let level = &mut list.items[list.last_in_sq?];
        let name =
            Some(self.catalog.name(level.counter)).filter(|name| builtin::is_level(name) && level.channel.is_none())?;
        let accumulated = self.catalog.id(&format!("{name}_ACCUM"));
        level.counter = accumulated.filter(|id| self.catalog.counters[*id].uses.is_ok())?;
        self.warn(level.counter, Warning::AccumulatorRenamed { level: name.into() });
        Some(())
    }

    fn warn(&mut self, counter: CounterId, warning: Warning) {
        self.warnings.insert((counter, (&warning).into()), warning);
    }

    fn meaning(&mut self, name: &str) -> Result<Meaning, Problem> {
        if let Some(counter) = self.catalog.id(name) {
            return Ok(Meaning::Counter(counter));
        }
        if let Some(known) = self.explained.get(name) {
            return known.clone();
        }
        let outcome = match (lookup::find(self.catalog, name), equivalent(self.catalog, name)) {
            (Some(counter), _) => Ok(Meaning::Counter(counter)),
            (None, Some(found)) if found.sure && self.request.translate => Ok(Meaning::Translated(found)),
            _ => Err(Problem::Lookup(lookup::explain(self.catalog, name).into())),
        };
        self.explained.insert(name.into(), outcome.clone());
        outcome
    }
}
