//! Made-up programs whose true counts are known, recorded by the library's own ledger and read by `rocpmc report`.

use std::collections::BTreeMap;
use std::fs;

use rocpmc_core::catalog::{Source, builtin};
use rocpmc_tool::format::{Gpu, Heading, Launch};
use rocpmc_tool::{Dispatch, Ledger, Symbol, Writer};
use serde_json::Value;

use crate::support::Sandbox;

const PASSES: usize = 13;
/// In each pass: requests, something else that follows the work, and hits among the requests.
const COUNTERS: usize = 3;
const HITS: usize = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Load {
    /// The work and the hit rate each vary threefold, and the size of the launch does not show it.
    Varied,
    /// The same, with launches whose sizes repeat with the number of passes.
    Periodic,
    /// Every counter varies threefold by itself, whatever the duration.
    Independent,
    /// The hit rate trebles in the course of the run.
    Drifting,
}

#[derive(Clone, Copy)]
pub struct Case {
    pub load: Load,
    /// Of each kernel, on all GPUs together.
    pub dispatches: usize,
    pub gpus: usize,
}

/// A reported number beside the true one.
pub struct Estimate {
    pub value: f64,
    pub error: f64,
    pub truth: f64,
}

#[derive(Default)]
pub struct Outcome {
    /// The mean of each counter over each kernel's dispatches.
    pub means: Vec<Estimate>,
    /// Those of the hits alone, which no size foretells.
    pub means_of_hits: Vec<Estimate>,
    pub percentages: Vec<Estimate>,
    pub dropped_kernels: usize,
}

pub fn median_error(estimates: &[Estimate]) -> f64 {
    let mut errors: Vec<f64> = estimates.iter().map(|found| (found.value / found.truth - 1.0).abs()).collect();
    errors.sort_by(f64::total_cmp);
    errors[errors.len() / 2]
}

pub fn share_covered(estimates: &[Estimate]) -> f64 {
    let is_covered = |found: &&Estimate| (found.value - found.truth).abs() <= found.error + 1e-9 * found.truth;
    estimates.iter().filter(is_covered).count() as f64 / estimates.len() as f64
}

impl Outcome {
    pub fn impossible_percentages(&self) -> usize {
        self.percentages.iter().filter(|found| !(0.0..=100.0).contains(&found.value)).count()
    }
}

/// One dispatch, with what every pass would have counted.
struct Truth {
    grid: u64,
    nanoseconds: u64,
    counts: Vec<f64>,
}

impl Case {
    fn dispatch(self, number: usize, random: &mut fastrand::Rng) -> Truth {
        let mut threefold = || 1.0 + 2.0 * random.f64();
        let (work, hit_rate) = match self.load {
            Load::Varied | Load::Independent => (threefold(), 0.3 * threefold()),
            Load::Periodic => (1.0 + (number % PASSES) as f64 / 6.0, 0.3 * threefold()),
            Load::Drifting => (threefold(), 0.3 + 0.6 * number as f64 / self.dispatches as f64),
        };
        // Nothing follows the work exactly: each count and the duration are off by up to 2%.
        let noise = 0.02;
        let mut amount = |unit: f64| {
            let work = if self.load == Load::Independent { threefold() } else { work };
            (unit * work * (1.0 + noise * (threefold() - 2.0))).round()
        };
        let mut counts = Vec::new();
        for _ in 0..PASSES {
            let requests = amount(1e6);
            counts.extend([requests, amount(3e5), (requests * hit_rate).round()]);
        }
        let grid = if self.load == Load::Periodic { (work * 6144.0) as u64 } else { 6144 };
        Truth { grid, nanoseconds: amount(1e5) as u64, counts }
    }

    /// Each of so many kernels is one trial.
    pub fn simulate(self, kernels: usize) -> Outcome {
        let is_plain = |name: &str| name.starts_with("SQ_INSTS_");
        let basic =
            builtin::definitions("gfx942").into_iter().filter(|found| matches!(found.source, Source::Event { .. }));
        let names: Vec<String> =
            basic.map(|found| found.name).filter(|name| is_plain(name)).take(PASSES * COUNTERS).collect();
        let passes: Vec<Vec<String>> = names.chunks(COUNTERS).map(Vec::from).collect();
        assert_eq!(passes.len(), PASSES);

        let (heading, mut random) = (Heading { pid: 1, host: "host".into(), rank: None }, fastrand::Rng::with_seed(7));
        let mut ledger = Ledger::new(&heading, 7, str::to_owned);
        for node in 0..self.gpus as u32 {
            ledger.add_gpu(Gpu { node, arch: "gfx942".into(), passes: passes.clone(), ..Gpu::default() });
        }
        let (mut truths, mut outcome, mut id) = (BTreeMap::new(), Outcome::default(), 0);
        for kernel_id in 0..kernels as u64 {
            ledger.load_kernel(kernel_id, Symbol { name: format!("k{kernel_id}"), ..Symbol::default() });
            let dispatches: Vec<Truth> =
                (0..self.dispatches).map(|number| self.dispatch(number, &mut random)).collect();
            for (number, truth) in dispatches.iter().enumerate() {
                id += 1;
                let launch = Launch { grid: truth.grid, workgroup: 256, ..Launch::default() };
                ledger.launch(&Dispatch { gpu: number % self.gpus, kernel_id, id, launch, ..Dispatch::default() });
                let values_of = |pass: usize| truth.counts[pass * COUNTERS..][..COUNTERS].to_vec();
                let (start, end) = (id * 1_000_000, id * 1_000_000 + truth.nanoseconds);
                ledger.finish(id, start, end);
                ledger.count(id, start, end, values_of);
            }
            for gpu in 0..self.gpus {
                let means = (0..names.len()).map(|counter| mean(&dispatches[gpu..], self.gpus, counter));
                truths.insert((format!("k{kernel_id}"), format!("Agent {gpu}")), means.collect::<Vec<f64>>());
            }
        }
        ledger.end("");

        let report = report(&mut ledger, &heading, &passes);
        let entries = report["kernels"].as_array().unwrap();
        outcome.dropped_kernels = truths.len() - entries.len();
        for entry in entries {
            let truths = &truths[&(entry["name"].as_str().unwrap().into(), entry["gpu"].as_str().unwrap().into())];
            for (counter, name) in names.iter().enumerate() {
                outcome.means.extend(estimate(entry, name, "Avg", truths[counter]));
                if counter % COUNTERS == HITS {
                    outcome.means_of_hits.extend(estimate(entry, name, "Avg", truths[counter]));
                    let (id, truth) = (format!("rate{}", counter / COUNTERS), truths[counter] / truths[counter - HITS]);
                    outcome.percentages.extend(estimate(entry, &id, "Value", 100.0 * truth));
                }
            }
        }
        outcome
    }
}

/// Over every `step`th dispatch.
fn mean(dispatches: &[Truth], step: usize, counter: usize) -> f64 {
    let counts = dispatches.iter().step_by(step).map(|truth| truth.counts[counter]);
    counts.clone().sum::<f64>() / counts.count() as f64
}

fn report(ledger: &mut Ledger, heading: &Heading, passes: &[Vec<String>]) -> Value {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("out")).unwrap();
    Writer::create(&sandbox.path("out"), heading).unwrap().write(&ledger.take_changes()).unwrap();
    let mut metrics = String::from("version = 1\n");
    for (pass, names) in passes.iter().enumerate() {
        metrics += &format!("[metric.rate{pass}]\nunit = '%'\nformula = '100 * {} / {}'\n", names[HITS], names[0]);
    }
    sandbox.write("rates.toml", metrics);
    let wanted: Vec<String> = (0..passes.len()).map(|pass| format!("rate{pass}")).chain(passes.concat()).collect();
    sandbox.json(&format!("report out --metric-file rates.toml {}", wanted.join(" ")))
}

/// `None` if it has no value.
fn estimate(entry: &Value, id: &str, field: &str, truth: f64) -> Option<Estimate> {
    let metric = entry["metrics"].as_array()?.iter().find(|metric| metric["id"] == id)?;
    let found = metric["values"].as_array()?.iter().find(|value| value["field"] == field)?;
    Some(Estimate { value: found["value"].as_f64()?, error: found["error"].as_f64().unwrap_or(0.0), truth })
}
