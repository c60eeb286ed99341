//! Makes the runs of one kernel from its samples. A sample says which pass counted it, so this needs no builder, which
//! would have to find that out for a whole file at once.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use indexmap::IndexSet;
use rocpmc_tool::format::{self, Sample};

use super::file::Tables;
use super::weights::{self, Sampled, Weighted};
use crate::recording::filter::Filter;
use crate::recording::run::{Launch, Run, allotted_lds};
use crate::recording::timing::Timing;

/// Holds what was recorded of the kernels of one name on one GPU, which may differ in their registers.
pub(super) struct KernelRuns {
    /// The runs of the counted samples, in the order of the plan. A kernel that no capture saw has its timed samples.
    pub runs: Vec<Run>,
    pub timing: Timing,
    /// How many dispatches it has, and how many passes have counted any, before the choice of dispatches.
    pub dispatches: u64,
    pub passes: usize,
}

/// Samples of one group have the same counters.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    /// The GPU and the pass, unless nothing was counted.
    pass: Option<(usize, usize)>,
    /// The positions of the values that the SDK did not give.
    missing: Vec<usize>,
}

/// `tallies` are the kernel's, in ascending order, and `samples` are theirs.
pub(super) fn of(
    tables: &Tables,
    tallies: &[usize],
    mut samples: Vec<Sample>,
    filter: &Filter,
) -> io::Result<KernelRuns> {
    samples.sort_by_key(|sample| sample.number);
    let mut sampled: Vec<Sampled> = tallies.iter().map(|tally| Sampled::new(&tables.tallies[*tally])).collect();
    for sample in &samples {
        sampled[tallies.binary_search(&sample.tally).map_err(|_| format::damaged())?].add(sample);
    }
    let weights = weights::weigh(&sampled, filter);
    let mut timing = Timing::default();
    if filter.dispatches.is_empty() && sampled.iter().all(Sampled::is_timed) {
        timing.totals = sampled.iter().map(|tally| (launches_of(tables, tally), tally.totals())).collect();
    }
    timing.sample = runs_of(tables, weights.all, |_| Group::UNCOUNTED).pop().map(Box::new);
    let mut runs = runs_of(tables, weights.counted, |sample| Group::of(tables, sample));
    if runs.is_empty() {
        runs.extend(timing.sample.as_deref().cloned());
    }
    let dispatches = sampled.iter().fold(0_u64, |sum, tally| sum.saturating_add(tally.totals().dispatches()));
    let passes = BTreeSet::from_iter(samples.iter().filter_map(|sample| sample.pass)).len();
    Ok(KernelRuns { runs, timing, dispatches, passes })
}

fn runs_of(tables: &Tables, mut samples: Vec<Weighted>, group_of: impl Fn(&Sample) -> Group) -> Vec<Run> {
    samples.sort_by_key(|weighted| weighted.sample.number);
    let mut launches: IndexSet<Launch> = IndexSet::new();
    let mut groups: BTreeMap<Group, Vec<(Weighted, u32)>> = BTreeMap::new();
    for weighted in samples {
        let launch = launch_of(tables, weighted.sample);
        // Launches mostly repeat, and a comparison takes less time than a hash.
        let position =
            if launches.last() == Some(&launch) { launches.len() - 1 } else { launches.insert_full(launch).0 };
        groups.entry(group_of(weighted.sample)).or_default().push((weighted, position as u32));
    }
    let launches: Arc<[Launch]> = launches.into_iter().collect();
    groups.into_iter().map(|(group, rows)| run_of(tables, &group, &rows, launches.clone())).collect()
}

/// Each of `rows` comes with the position of its launch.
fn run_of(tables: &Tables, group: &Group, rows: &[(Weighted, u32)], launches: Arc<[Launch]>) -> Run {
    let samples = || rows.iter().map(|(weighted, _)| weighted.sample);
    let of_pass = group.pass.map(|(gpu, pass)| tables.passes[gpu][pass].clone()).unwrap_or_default();
    let columns = (0..of_pass.len()).filter(|column| group.missing.binary_search(column).is_err());
    let mut values = Vec::with_capacity(of_pass.len() * rows.len());
    for column in columns.clone() {
        values.extend(samples().map(|sample| sample.values[column]));
    }
    let mut weights: Vec<f64> = rows.iter().map(|(weighted, _)| weighted.weight).collect();
    if weights.iter().all(|weight| *weight == 1.0) {
        weights = Vec::new();
    }
    let start = |sample: &Sample| (i128::from(sample.start) - i128::from(tables.origin.unwrap_or(0))) as f64;
    let end = |sample: &Sample| Some(start(sample) + sample.nanoseconds as f64).filter(|end| *end > start(sample));
    let present = || Arc::new(columns.map(|column| of_pass[column].clone()).collect());
    Run {
        pass: 0,
        numbers: samples().map(weights::number_of).collect(),
        weights,
        starts: samples().map(start).collect(),
        ends: samples().map(|sample| end(sample).unwrap_or(f64::NAN)).collect(),
        launch_of: rows.iter().map(|(_, launch)| *launch).collect(),
        launches,
        counters: if group.missing.is_empty() { of_pass.clone() } else { present() },
        values,
    }
}

impl Group {
    const UNCOUNTED: Self = Self { pass: None, missing: Vec::new() };

    fn of(tables: &Tables, sample: &Sample) -> Self {
        let missing = Vec::from_iter((0..sample.values.len()).filter(|column| sample.values[*column].is_nan()));
        if missing.len() == sample.values.len() {
            return Self::UNCOUNTED;
        }
        let (gpu, _) = tables.kernels[tables.tallies[sample.tally].kernel];
        Self { pass: sample.pass.map(|pass| (gpu, pass)), missing }
    }
}

fn launch_of(tables: &Tables, sample: &Sample) -> Launch {
    let (_, registers) = tables.kernels[tables.tallies[sample.tally].kernel];
    let format::Launch { grid, workgroup, lds_bytes, scratch_bytes } = sample.launch;
    let fields = [
        grid as f64,
        workgroup as f64,
        allotted_lds(lds_bytes.into()),
        scratch_bytes.into(),
        registers.vector.into(),
        registers.accumulator.into(),
        registers.scalar.into(),
    ];
    fields.map(f64::to_bits)
}

fn launches_of(tables: &Tables, tally: &Sampled) -> Vec<Launch> {
    let samples = tally.counted.iter().chain(&tally.timed);
    let mut launches: Vec<Launch> = samples.map(|weighted| launch_of(tables, weighted.sample)).collect();
    launches.dedup();
    Vec::from_iter(BTreeSet::from_iter(launches))
}
