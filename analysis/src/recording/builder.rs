//! Gathers what one file holds into the runs of each kernel of each process. Every format of AMD's feeds it.
//!
//! A reader names a kernel and the counters, and then for each dispatch calls [`Builder::begin`], and
//! [`Builder::add`] for each counter. Dispatches may come in any order, and one may be begun again.
//!
//! Dispatches that have different counters become different runs of one pass: their groups took turns. If a dispatch
//! comes again with other times, it was replayed, and each group is a pass.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroU32;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::filter::Filter;
use super::process::{Process, ProcessKernel};
use super::run::{Launch, Run};
use rocpmc_core::metrics::LAUNCH_FIELDS;

pub(super) const MAX_KERNELS: usize = 100_000;
pub(super) const MAX_COUNTERS: usize = 16_384;
const MAX_VALUES: usize = 500_000_000;
/// A table that lacks rows at random gives nearly every dispatch a set of counters of its own, and a report's cost grows
/// with their number. So only this many of a kernel's sets are kept, with any more that have a counter of their own.
const MAX_GROUPS: usize = 32;

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("a file may have {MAX_KERNELS} kernels, and {MAX_VALUES} values; record fewer kernels")]
    TooLarge,
    #[error("a file may have {MAX_COUNTERS} counters; keep each pass in its own folder")]
    TooManyCounters,
    #[error("dispatch {0} is there twice with the same counters; keep each run in its own file")]
    Repeated(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct CounterKey(u16);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct KernelKey(usize);

/// A place among the regions of a file, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RegionKey(NonZeroU32);

impl RegionKey {
    /// The region that has no name.
    pub(super) const NONE: Self = Self(NonZeroU32::MIN);
}

#[derive(Clone, Copy)]
pub(super) struct Dispatch {
    pub kernel: KernelKey,
    /// Ids rise in the order of launch.
    pub id: u64,
    /// A dispatch has no key if the filter names a range that it was not launched in.
    pub region: Option<RegionKey>,
    /// As [`Builder::time`] gives them. NaN stands for unknown, here and in `launch`.
    pub start: f64,
    pub end: f64,
    pub launch: [f64; LAUNCH_FIELDS.len()],
}

pub(super) struct Builder<'a> {
    filter: &'a Filter,
    counters: IndexSet<Arc<str>>,
    regions: IndexSet<Arc<str>>,
    /// By process, GPU and name, which are joined so that a look-up allocates nothing.
    kernels: IndexMap<Vec<u8>, KernelValues>,
    joined_key: Vec<u8>,
    current: usize,
    values: usize,
    /// Times are kept from here on, since a float cannot hold a whole timestamp.
    origin: Option<u64>,
}

/// The values of one kernel, in the order in which they came.
#[derive(Default)]
struct KernelValues {
    process: u64,
    gpu: String,
    name: String,
    launches: IndexSet<Launch>,
    spans: Vec<Span>,
    counters: Vec<CounterKey>,
    values: Vec<f64>,
}

/// Values of one dispatch that came one after another.
struct Span {
    id: u64,
    start: f64,
    end: f64,
    launch: u32,
    region: Option<RegionKey>,
    /// Positions in [`KernelValues::values`].
    cells: Range<u32>,
}

/// The sets of counters that a file's dispatches have.
#[derive(Default)]
struct CounterGroups {
    /// Maps each sorted set of counters to their names.
    sets: IndexMap<Vec<CounterKey>, Arc<IndexSet<Arc<str>>>>,
    /// By the counters of a dispatch, in the order in which they came.
    column_maps: IndexMap<Vec<CounterKey>, ColumnMap>,
}

/// Where the values of a dispatch go.
struct ColumnMap {
    group: usize,
    /// For each value, its counter's place in the group.
    columns: Vec<usize>,
    /// For each column, how many values it has. Replays that cannot be told apart are averaged.
    repeats: Vec<u32>,
}

/// A whole dispatch.
struct WholeDispatch<'a> {
    spans: &'a [Span],
    column_map: usize,
    number: u32,
}

impl<'a> Builder<'a> {
    pub(super) fn new(filter: &'a Filter) -> Self {
        let (counters, kernels, joined_key) = Default::default();
        let regions = IndexSet::from([Arc::default()]);
        Self { filter, counters, regions, kernels, joined_key, current: 0, values: 0, origin: None }
    }

    pub(super) fn filter(&self) -> &'a Filter {
        self.filter
    }

    pub(super) fn time(&mut self, nanoseconds: u64) -> f64 {
        let origin = *self.origin.get_or_insert(nanoseconds);
        (i128::from(nanoseconds) - i128::from(origin)) as f64
    }

    pub(super) fn counter(&mut self, name: &str) -> Result<CounterKey, Fault> {
        let position = self.counters.get_index_of(name).unwrap_or_else(|| self.counters.insert_full(name.into()).0);
        if position >= MAX_COUNTERS {
            return Err(Fault::TooManyCounters);
        }
        Ok(CounterKey(position as u16))
    }

    pub(super) fn region(&mut self, name: Arc<str>) -> RegionKey {
        RegionKey(NonZeroU32::MIN.saturating_add(self.regions.insert_full(name).0 as u32))
    }

    pub(super) fn kernel(&mut self, process: u64, gpu: &[u8], name: &[u8]) -> Result<KernelKey, Fault> {
        self.joined_key.clear();
        for piece in [&process.to_le_bytes()[..], gpu, b"\0", name] {
            self.joined_key.extend_from_slice(piece);
        }
        if let Some(position) = self.kernels.get_index_of(&self.joined_key) {
            return Ok(KernelKey(position));
        }
        if self.kernels.len() == MAX_KERNELS {
            return Err(Fault::TooLarge);
        }
        let [gpu, name] = [gpu, name].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        let values = KernelValues { process, gpu, name, ..KernelValues::default() };
        Ok(KernelKey(self.kernels.insert_full(self.joined_key.clone(), values).0))
    }

    pub(super) fn begin(&mut self, dispatch: &Dispatch) -> Result<(), Fault> {
        if self.values > MAX_VALUES {
            return Err(Fault::TooLarge);
        }
        let Dispatch { kernel, id, region, start, end, launch } = *dispatch;
        self.current = kernel.0;
        let kernel = &mut self.kernels[kernel.0];
        if kernel.spans.last().is_some_and(|last| last.key() == (id, start.to_bits())) {
            return Ok(());
        }
        let launch = launch.map(f64::to_bits);
        let launch = match kernel.spans.last() {
            Some(last) if kernel.launches[last.launch as usize] == launch => last.launch,
            _ => kernel.launches.insert_full(launch).0 as u32,
        };
        // No kernel takes no time: such timestamps were not measured.
        let end = if end > start { end } else { f64::NAN };
        let first = kernel.values.len() as u32;
        kernel.spans.push(Span { id, start, end, launch, region, cells: first..first });
        // A dispatch takes memory even if it has no values.
        self.values += 1;
        Ok(())
    }

    /// Records a counter of the dispatch that was begun last.
    #[inline]
    pub(super) fn add(&mut self, counter: CounterKey, value: f64) {
        self.values += 1;
        if self.values <= MAX_VALUES {
            let kernel = &mut self.kernels[self.current];
            kernel.counters.push(counter);
            kernel.values.push(value);
        }
    }

    pub(super) fn finish(mut self) -> Result<Vec<Process>, Fault> {
        if self.values > MAX_VALUES {
            return Err(Fault::TooLarge);
        }
        let mut kernels: Vec<KernelValues> = std::mem::take(&mut self.kernels).into_values().collect();
        for kernel in &mut kernels {
            kernel.sort();
        }
        let is_replayed = kernels.iter().any(KernelValues::is_replayed);
        let mut groups = CounterGroups::default();
        let mut processes: BTreeMap<(u64, Option<usize>), Process> = BTreeMap::new();
        let lifetimes = self.lifetimes(&kernels);
        for kernel in kernels {
            let launches: Arc<[Launch]> = kernel.launches.iter().copied().collect();
            let mut runs_by_replay: BTreeMap<(Option<usize>, RegionKey), Vec<Run>> = BTreeMap::new();
            for (group, mut rows) in self.rows_by_group(&kernel, &mut groups, is_replayed)? {
                let replay = if is_replayed { Some(group + 1) } else { None };
                let process = processes.entry((kernel.process, replay)).or_default();
                if rows.is_empty() {
                    process.note(&groups.sets[group]);
                    continue;
                }
                let has_repeats =
                    |row: &WholeDispatch| groups.column_maps[row.column_map].columns.len() > groups.sets[group].len();
                process.has_merged_replays |= rows.iter().any(has_repeats);
                let region_of = |row: &WholeDispatch| row.spans[0].region.unwrap_or(RegionKey::NONE);
                if self.filter.by_region {
                    rows.sort_by_key(region_of);
                }
                for rows in rows.chunk_by(|a, b| region_of(a) == region_of(b)) {
                    let run = kernel.run(rows, &groups, launches.clone());
                    process.note(&run.counters);
                    runs_by_replay.entry((replay, region_of(&rows[0]))).or_default().push(run);
                }
            }
            for ((replay, region), mut runs) in runs_by_replay {
                runs.shrink_to_fit();
                let process = processes.entry((kernel.process, replay)).or_default();
                let (name, gpu) = (kernel.name.clone(), kernel.gpu.clone());
                let region = self.regions[region.0.get() as usize - 1].clone();
                process.kernels.push(ProcessKernel { name, region, gpu, runs, ..ProcessKernel::default() });
            }
        }
        let complete = |((id, replay), process)| {
            let lifetime = lifetimes.get(&id).cloned();
            Process { id, replay, first_dispatch: lifetime.as_ref().map(|times| *times.start()), lifetime, ..process }
        };
        Ok(processes.into_iter().map(complete).collect())
    }

    /// Finds when each process that has a timed dispatch began and ended its work.
    fn lifetimes(&self, kernels: &[KernelValues]) -> HashMap<u64, RangeInclusive<u64>> {
        let mut lifetimes = HashMap::new();
        for kernel in kernels {
            let timed = || kernel.spans.iter().filter(|span| !span.end.is_nan());
            let first = timed().map(|span| span.start).reduce(f64::min);
            let last = timed().map(|span| span.end).reduce(f64::max);
            if let (Some(origin), Some(first), Some(last)) = (self.origin, first, last) {
                let [first, last] = [first, last].map(|time| origin.saturating_add_signed(time as i64));
                let known = lifetimes.entry(kernel.process).or_insert(first..=last);
                *known = first.min(*known.start())..=last.max(*known.end());
            }
        }
        lifetimes
    }

    /// The dispatches that the filter wants, by their group of counters. A group is there even if it has none.
    fn rows_by_group<'k>(
        &self,
        kernel: &'k KernelValues,
        groups: &mut CounterGroups,
        is_replayed: bool,
    ) -> Result<BTreeMap<usize, Vec<WholeDispatch<'k>>>, Fault> {
        let mut rows: BTreeMap<usize, Vec<WholeDispatch>> = BTreeMap::new();
        let mut last_id_by_group: HashMap<usize, u64> = HashMap::new();
        let mut count_by_pass: BTreeMap<usize, u32> = BTreeMap::new();
        let (mut counters, mut column_map) = (Vec::new(), 0);
        for spans in kernel.spans.chunk_by(|a, b| a.key() == b.key()) {
            counters.clear();
            for span in spans {
                counters.extend_from_slice(&kernel.counters[span.positions()]);
            }
            // A dispatch with no value still took place, and is like one that another group had. A replay is no more
            // than its values.
            if counters.is_empty() && is_replayed {
                continue;
            }
            if groups.column_maps.get_index(column_map).is_none_or(|(last, _)| *last != counters) {
                column_map = groups.column_map_of(&counters, &self.counters);
            }
            let (group, first) = (groups.column_maps[column_map].group, &spans[0]);
            if is_replayed && last_id_by_group.insert(group, first.id) == Some(first.id) {
                return Err(Fault::Repeated(first.id));
            }
            let number = count_by_pass.entry(if is_replayed { group } else { 0 }).or_default();
            *number += 1;
            let of_group = rows.entry(group).or_default();
            if first.region.is_some() && self.filter.wants_number(*number) {
                of_group.push(WholeDispatch { spans, column_map, number: *number });
            }
        }
        if rows.len() > MAX_GROUPS && !is_replayed {
            rows = groups.keep_commonest(rows, &self.counters);
        }
        Ok(rows)
    }
}

impl KernelValues {
    /// Ends each span where the next began, and puts them in the order of launch.
    fn sort(&mut self) {
        let mut end = self.values.len() as u32;
        for span in self.spans.iter_mut().rev() {
            span.cells.end = end;
            end = span.cells.start;
        }
        self.spans.sort_by(|a, b| a.id.cmp(&b.id).then(a.start.total_cmp(&b.start)));
    }

    fn run(&self, rows: &[WholeDispatch], groups: &CounterGroups, launches: Arc<[Launch]>) -> Run {
        let mut counters = groups.sets[groups.column_maps[rows[0].column_map].group].clone();
        let mut values = vec![0.0; counters.len() * rows.len()];
        for (position, row) in rows.iter().enumerate() {
            let column_map = &groups.column_maps[row.column_map];
            let recorded = row.spans.iter().flat_map(|span| &self.values[span.positions()]);
            for (value, column) in recorded.zip(&column_map.columns) {
                values[column * rows.len() + position] += value / f64::from(column_map.repeats[*column]);
            }
        }
        // A wide table has a column for a counter even where a kernel has no value in it.
        let is_recorded = |column: &[f64]| column.iter().any(|value| !value.is_nan());
        if !values.chunks(rows.len()).all(is_recorded) {
            let kept = || counters.iter().zip(values.chunks(rows.len())).filter(|(_, column)| is_recorded(column));
            let names = kept().map(|(name, _)| name.clone()).collect();
            values = kept().flat_map(|(_, column)| column).copied().collect();
            counters = Arc::new(names);
        }
        Run {
            pass: 0,
            weights: Vec::new(),
            numbers: rows.iter().map(|row| row.number).collect(),
            starts: rows.iter().map(|row| row.spans[0].start).collect(),
            ends: rows.iter().map(|row| row.spans[0].end).collect(),
            launch_of: rows.iter().map(|row| row.spans[0].launch).collect(),
            launches,
            counters,
            values,
        }
    }

    fn is_replayed(&self) -> bool {
        self.spans.windows(2).any(|pair| pair[0].id == pair[1].id && pair[0].key() != pair[1].key())
    }
}

impl Span {
    /// Spans with the same id and start are of one execution of a dispatch.
    fn key(&self) -> (u64, u64) {
        (self.id, self.start.to_bits())
    }

    fn positions(&self) -> Range<usize> {
        self.cells.start as usize..self.cells.end as usize
    }
}

impl CounterGroups {
    /// The dispatches of the groups that are not kept lose their values, and are estimated from the others.
    fn keep_commonest<'k>(
        &mut self,
        rows: BTreeMap<usize, Vec<WholeDispatch<'k>>>,
        names: &IndexSet<Arc<str>>,
    ) -> BTreeMap<usize, Vec<WholeDispatch<'k>>> {
        let column_map = self.column_map_of(&[], names);
        let mut commonest_first = Vec::from_iter(rows);
        commonest_first.sort_by_key(|(group, rows)| (Reverse(rows.len()), Reverse(self.sets[*group].len())));
        let (mut kept, mut uncounted) = (BTreeMap::new(), Vec::new());
        let mut is_covered = vec![false; names.len()];
        for (group, rows) in commonest_first {
            let (counters, _) = self.sets.get_index(group).expect("each group is a set");
            let has_new_counter = counters.iter().any(|key| !is_covered[usize::from(key.0)]);
            if has_new_counter || (kept.len() < MAX_GROUPS && !counters.is_empty()) {
                for key in counters {
                    is_covered[usize::from(key.0)] = true;
                }
                kept.insert(group, rows);
            } else {
                uncounted.extend(rows.into_iter().map(|row| WholeDispatch { column_map, ..row }));
            }
        }
        uncounted.sort_by_key(|row| row.number);
        kept.insert(self.column_maps[column_map].group, uncounted);
        kept
    }

    fn column_map_of(&mut self, counters: &[CounterKey], names: &IndexSet<Arc<str>>) -> usize {
        if let Some(known) = self.column_maps.get_index_of(counters) {
            return known;
        }
        let mut set = counters.to_vec();
        set.sort_unstable();
        set.dedup();
        let columns: Vec<usize> = counters.iter().map(|key| set.partition_point(|other| other < key)).collect();
        let mut repeats = vec![0; set.len()];
        for column in &columns {
            repeats[*column] += 1;
        }
        let entry = self.sets.entry(set);
        let column_map = ColumnMap { group: entry.index(), columns, repeats };
        entry.or_insert_with_key(|set| Arc::new(set.iter().map(|key| names[usize::from(key.0)].clone()).collect()));
        self.column_maps.insert_full(counters.to_vec(), column_map).0
    }
}
