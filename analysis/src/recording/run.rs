//! Dispatches that were counted alike, as columns.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexSet;

use rocpmc_core::metrics::{GRID_SIZE, LAUNCH_FIELDS, WORKGROUP_SIZE};

/// The bits of each field's float. Dispatches share the few that there are.
pub(crate) type Launch = [u64; LAUNCH_FIELDS.len()];

/// The sizes of a launch's grid and workgroup, as in a [`Launch`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Shape {
    grid: u64,
    workgroup: u64,
}

/// Dispatches of one kernel that have the same counters in one pass, in the order of their launch.
#[derive(Clone, Debug)]
pub(crate) struct Run {
    pub pass: usize,
    /// Each one's place among all the kernel's dispatches in the pass, from 1.
    pub numbers: Vec<u32>,
    /// How many dispatches each stands for, itself included. Empty if every dispatch of the pass was counted.
    pub weights: Vec<f64>,
    /// The dispatches' times are in nanoseconds.
    pub starts: Vec<f64>,
    pub ends: Vec<f64>,
    /// Positions in `launches`, which the runs of a kernel share within a pass.
    pub launch_of: Vec<u32>,
    pub launches: Arc<[Launch]>,
    /// Runs share the few sets that there are.
    pub counters: Arc<IndexSet<Arc<str>>>,
    /// A column for each counter, one after another. NaN where nothing was recorded.
    pub values: Vec<f64>,
}

/// Rounds `bytes` up to the blocks in which LDS is given out, as rocprofv3's CSV does too.
pub(super) fn allotted_lds(bytes: f64) -> f64 {
    const BLOCK_BYTES: f64 = 512.0;
    (bytes / BLOCK_BYTES).ceil() * BLOCK_BYTES
}

impl Shape {
    pub(crate) fn of(launch: &Launch) -> Self {
        Self { grid: launch[GRID_SIZE], workgroup: launch[WORKGROUP_SIZE] }
    }

    pub(crate) fn grid(self) -> Option<f64> {
        Some(f64::from_bits(self.grid)).filter(|size| !size.is_nan())
    }

    pub(crate) fn workgroup(self) -> Option<f64> {
        Some(f64::from_bits(self.workgroup)).filter(|size| !size.is_nan())
    }
}

impl Run {
    pub(crate) fn len(&self) -> usize {
        self.starts.len()
    }

    pub(crate) fn weights(&self) -> impl Iterator<Item = f64> {
        (0..self.len()).map(|row| self.weight(row))
    }

    fn weight(&self, row: usize) -> f64 {
        self.weights.get(row).copied().unwrap_or(1.0)
    }

    /// How many dispatches its own stand for.
    pub(crate) fn stands_for(&self) -> f64 {
        if self.weights.is_empty() { self.len() as f64 } else { self.weights.iter().sum() }
    }

    /// The sum of a number for each dispatch, over those that they stand for.
    pub(crate) fn total(&self, numbers: impl Iterator<Item = f64>) -> f64 {
        if self.weights.is_empty() {
            return numbers.sum();
        }
        numbers.zip(&self.weights).map(|(number, weight)| number * weight).sum()
    }

    pub(crate) fn columns(&self) -> impl Iterator<Item = (&Arc<str>, &[f64])> {
        self.counters.iter().zip(self.values.chunks(self.len()))
    }

    pub(crate) fn nanoseconds(&self) -> impl Iterator<Item = f64> {
        self.ends.iter().zip(&self.starts).map(|(end, start)| end - start)
    }

    pub(crate) fn launch_field(&self, field: usize) -> impl Iterator<Item = f64> {
        self.launch_of.iter().map(move |launch| f64::from_bits(self.launches[*launch as usize][field]))
    }

    /// Gives the shape of each dispatch in turn.
    pub(crate) fn shapes(&self) -> impl Iterator<Item = Shape> {
        self.launch_of.iter().map(|launch| Shape::of(&self.launches[*launch as usize]))
    }

    /// Whether their dispatches pair up: as many, and of the same sizes in the same order.
    pub(crate) fn matches(&self, other: &Self) -> bool {
        self.len() == other.len() && self.starts_like(other)
    }

    /// Whether their dispatches are of the same sizes, for as long as both have any.
    pub(crate) fn starts_like(&self, other: &Self) -> bool {
        let agree = |(a, b): (f64, f64)| a == b || a.is_nan() || b.is_nan();
        [GRID_SIZE, WORKGROUP_SIZE]
            .into_iter()
            .all(|size| self.launch_field(size).zip(other.launch_field(size)).all(agree))
    }

    /// The dispatches at these positions.
    pub(crate) fn only(&self, rows: &[usize]) -> Self {
        let picked: Vec<PickedDispatch> = rows.iter().map(|row| PickedDispatch { run: self, row: *row }).collect();
        Self::of_picked(&picked, self.counters.clone())
    }

    pub(crate) fn rows_by_shape(&self) -> BTreeMap<Shape, Vec<usize>> {
        self.rows_by(Shape::of)
    }

    /// The positions of its dispatches, by what `key_of` makes of their launches.
    pub(crate) fn rows_by<K: Ord>(&self, key_of: impl Fn(&Launch) -> K) -> BTreeMap<K, Vec<usize>> {
        let mut rows: BTreeMap<K, Vec<usize>> = BTreeMap::new();
        let mut first = 0;
        // Launches mostly repeat, so they are looked up once for each stretch.
        for stretch in self.launch_of.chunk_by(|a, b| a == b) {
            rows.entry(key_of(&self.launches[stretch[0] as usize])).or_default().extend(first..first + stretch.len());
            first += stretch.len();
        }
        rows
    }

    /// All the dispatches of the runs of one pass, with the counters that they all have.
    pub(crate) fn joined(runs: &[Self]) -> Self {
        let mut picked: Vec<PickedDispatch> =
            runs.iter().flat_map(|run| (0..run.len()).map(move |row| PickedDispatch { run, row })).collect();
        picked.sort_by_key(|one| one.run.numbers[one.row]);
        let is_shared = |name: &&Arc<str>| runs.iter().all(|run| run.counters.contains(*name));
        Self::of_picked(&picked, Arc::new(runs[0].counters.iter().filter(is_shared).cloned().collect()))
    }

    fn of_picked(picked: &[PickedDispatch], counters: Arc<IndexSet<Arc<str>>>) -> Self {
        let mut values = Vec::with_capacity(picked.len() * counters.len());
        for (position, name) in counters.iter().enumerate() {
            for PickedDispatch { run, row } in picked {
                let is_same_set = Arc::ptr_eq(&run.counters, &counters);
                let column = if is_same_set { Some(position) } else { run.counters.get_index_of(name) };
                values.push(column.map_or(f64::NAN, |column| run.values[column * run.len() + row]));
            }
        }
        let mut weights = Vec::new();
        if picked.iter().any(|one| one.run.weight(one.row) != 1.0) {
            weights.extend(picked.iter().map(|one| one.run.weight(one.row)));
        }
        Self {
            pass: picked[0].run.pass,
            weights,
            numbers: picked.iter().map(|one| one.run.numbers[one.row]).collect(),
            starts: picked.iter().map(|one| one.run.starts[one.row]).collect(),
            ends: picked.iter().map(|one| one.run.ends[one.row]).collect(),
            launch_of: picked.iter().map(|one| one.run.launch_of[one.row]).collect(),
            launches: picked[0].run.launches.clone(),
            counters,
            values,
        }
    }
}

/// One dispatch of a run.
struct PickedDispatch<'a> {
    run: &'a Run,
    row: usize,
}
