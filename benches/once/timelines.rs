//! Real programs' kernels, recorded by the library's own ledger with modelled counts, and read by `rocpmc report`.

use std::collections::{BTreeMap, HashMap};
use std::error::Error;
use std::fs::{self, File};
use std::path::Path;

use flate2::read::GzDecoder;
use rocpmc_core::catalog::{Source, builtin};
use rocpmc_core::measure::quantile;
use rocpmc_tool::format::{Gpu, Heading, Launch};
use rocpmc_tool::{Dispatch, Ledger, Symbol, Writer};

use crate::support::Sandbox;

type Fallible<T> = Result<T, Box<dyn Error>>;

/// Each pass has a counter that follows the duration, and one that only the launch and its operator decide.
const COUNTERS: usize = 2;
/// A count is off from its model by up to this share.
const NOISE: f64 = 0.02;

#[derive(serde::Deserialize)]
struct Row {
    ns: u64,
    kernel: String,
    grid: u64,
    workgroup: u32,
    op: String,
}

/// Holds one program's dispatches, in the order in which they ran.
pub struct Timeline(Vec<Row>);

/// Sums up estimates, each weighted by its kernel's time.
#[derive(Default)]
pub struct Score {
    weight: f64,
    covered: f64,
    /// The errors and the half widths of the intervals, as shares of the truth.
    errors: f64,
    widths: f64,
}

/// Holds the scores of one way to run a timeline, over several trials.
#[derive(Default)]
pub struct Scores {
    pub seconds: Score,
    pub once: Score,
    /// The plain means that come of giving each shape the passes in a fixed order, as rocprof-compute does.
    pub multiplexed: Score,
    /// What a score would weigh if every kernel had every counter.
    all_weight: f64,
}

impl Score {
    fn add(&mut self, weight: f64, value: f64, error: f64, truth: f64) {
        let distance = (value - truth).abs();
        self.weight += weight;
        self.covered += if distance <= error + 1e-9 * truth { weight } else { 0.0 };
        self.errors += weight * distance / truth;
        self.widths += weight * error / truth;
    }

    /// Returns the mean error, the mean half width, and the share that is covered, each in percent.
    pub fn percentages(&self) -> [f64; 3] {
        [self.errors, self.widths, self.covered].map(|sum| 100.0 * sum / self.weight)
    }
}

impl Scores {
    /// Returns the percentage of the time for which `score` has no value.
    pub fn missing(&self, score: &Score) -> f64 {
        (100.0 * (1.0 - score.weight / self.all_weight)).abs()
    }
}

impl Timeline {
    /// Returns `None` for a file that is no timeline.
    pub fn read(path: &Path) -> Fallible<Option<Self>> {
        let mut reader = csv::Reader::from_reader(GzDecoder::new(File::open(path)?));
        if reader.headers()?.get(0) != Some("start") {
            return Ok(None);
        }
        Ok(Some(Self(reader.deserialize().collect::<Result<_, _>>()?)))
    }

    pub fn dispatches(&self) -> usize {
        self.0.len()
    }

    /// Returns each dispatch's true counts. A launch's work is its median time, at a rate that varies threefold.
    fn counts(&self, rounds: usize, counters: usize, random: &mut fastrand::Rng) -> Vec<Vec<f64>> {
        let mut times: BTreeMap<_, Vec<f64>> = BTreeMap::new();
        for row in &self.0 {
            times.entry((&row.kernel, row.grid, &row.op)).or_default().push(row.ns as f64);
        }
        let mut work_of = |times: Vec<f64>| {
            let median = quantile(times, 0.5).unwrap_or(0.0);
            Vec::from_iter((0..counters).map(|_| median * (1.0 + 2.0 * random.f64())))
        };
        let work: BTreeMap<_, _> = times.into_iter().map(|(launch, times)| (launch, work_of(times))).collect();
        let counts_of = |row: &Row| {
            let of_launch = work[&(&row.kernel, row.grid, &row.op)].iter().enumerate();
            let modelled = of_launch.map(|(counter, work)| if counter % COUNTERS == 0 { row.ns as f64 } else { *work });
            modelled.map(|count| (1e3 * count * (1.0 + NOISE * (2.0 * random.f64() - 1.0))).round()).collect()
        };
        self.0.iter().cycle().take(rounds * self.0.len()).map(counts_of).collect()
    }

    /// Runs the timeline `rounds` times in a row, and adds what a report makes of it to `scores`.
    pub fn trial(&self, rounds: usize, passes: usize, seed: u64, scores: &mut Scores) -> Fallible<()> {
        let events =
            builtin::definitions("gfx942").into_iter().filter(|one| matches!(one.source, Source::Event { .. }));
        let plain = events.map(|one| one.name).filter(|name| name.starts_with("SQ_INSTS_"));
        let names: Vec<String> = plain.take(passes * COUNTERS).collect();
        let counts = self.counts(rounds, names.len(), &mut fastrand::Rng::with_seed(seed));
        let sandbox = self.record(&counts, &names, seed)?;

        let mut kernels: HashMap<&str, Vec<(&Row, &Vec<f64>)>> = HashMap::new();
        for (row, counts) in self.0.iter().cycle().zip(&counts) {
            kernels.entry(&row.kernel).or_default().push((row, counts));
        }
        // A range of dispatches has no exact time, even if it is all of them.
        let report = sandbox.json(&format!("report out --dispatches 1- {}", names.join(" ")));
        for entry in report["kernels"].as_array().ok_or("the report has no kernels")? {
            let dispatches = &kernels[entry["name"].as_str().unwrap_or_default()];
            let seconds = dispatches.iter().map(|(row, _)| row.ns as f64 / 1e9).sum();
            if let (Some(value), Some(error)) = (entry["seconds"].as_f64(), entry["seconds_error"].as_f64()) {
                scores.seconds.add(seconds, value, error, seconds);
            }
            for (counter, name) in names.iter().enumerate() {
                scores.all_weight += seconds;
                let truth = dispatches.iter().map(|(_, counts)| counts[counter]).sum::<f64>() / dispatches.len() as f64;
                if let Some((value, error)) = reported_mean(entry, name) {
                    scores.once.add(seconds, value, error, truth);
                }
                add_multiplexed(dispatches, counter, passes, &mut scores.multiplexed);
            }
        }
        Ok(())
    }

    fn record(&self, counts: &[Vec<f64>], names: &[String], seed: u64) -> Fallible<Sandbox> {
        let heading = Heading { pid: 1, host: "host".into(), rank: None };
        let (mut ledger, mut ids, mut now) = (Ledger::new(&heading, seed, str::to_owned), HashMap::new(), 1);
        let passes = names.chunks(COUNTERS).map(Vec::from).collect();
        ledger.add_gpu(Gpu { arch: "gfx942".into(), passes, ..Gpu::default() });
        for (id, (row, counts)) in (1..).zip(self.0.iter().cycle().zip(counts)) {
            let kernel_id = *ids.entry(&row.kernel).or_insert_with(|| {
                ledger.load_kernel(id, Symbol { name: row.kernel.clone(), ..Symbol::default() });
                id
            });
            let launch = Launch { grid: row.grid.max(1), workgroup: row.workgroup.max(1).into(), ..Launch::default() };
            ledger.launch(&Dispatch { kernel_id, id, launch, ..Dispatch::default() });
            ledger.finish(id, now, now + row.ns);
            ledger.count(id, now, now + row.ns, |pass| counts[pass * COUNTERS..][..COUNTERS].to_vec());
            now += row.ns;
        }
        ledger.end("");
        let sandbox = Sandbox::new();
        fs::create_dir(sandbox.path("out"))?;
        Writer::create(&sandbox.path("out"), &heading)?.write(&ledger.take_changes())?;
        Ok(sandbox)
    }
}

/// Returns a counter's mean with its error, if it has one.
fn reported_mean(entry: &serde_json::Value, name: &str) -> Option<(f64, f64)> {
    let metric = entry["metrics"].as_array()?.iter().find(|metric| metric["id"] == name)?;
    let mean = metric["values"].as_array()?.iter().find(|value| value["field"] == "Avg")?;
    Some((mean["value"].as_f64()?, mean["error"].as_f64().unwrap_or(0.0)))
}

/// A shape with fewer dispatches than passes is dropped, and the truth is that of the other shapes.
fn add_multiplexed(dispatches: &[(&Row, &Vec<f64>)], counter: usize, passes: usize, score: &mut Score) {
    let mut shapes: HashMap<_, Vec<(u64, f64)>> = HashMap::new();
    for (row, counts) in dispatches {
        shapes.entry((row.grid, row.workgroup)).or_default().push((row.ns, counts[counter]));
    }
    let (mut seconds, mut value, mut truth) = (0.0, 0.0, 0.0);
    for shape in shapes.values().filter(|shape| shape.len() >= passes) {
        let seen = shape.iter().skip(counter / COUNTERS).step_by(passes).map(|(_, count)| count);
        value += seen.clone().sum::<f64>() * shape.len() as f64 / seen.count() as f64;
        truth += shape.iter().map(|(_, count)| count).sum::<f64>();
        seconds += shape.iter().map(|(ns, _)| *ns as f64 / 1e9).sum::<f64>();
    }
    if truth > 0.0 {
        score.add(seconds, value, 0.0, truth);
    }
}
