//! How far sampled values are from the truth on the timelines of real programs, while a modelled clock changes.
//!
//!     cargo bench --bench clocks -- FOLDER
//!
//! Each `.csv.gz` in the folder whose columns begin with `start,ns,kernel` is one program's kernels, in nanoseconds.

#[allow(dead_code, reason = "shared with the tests")]
#[path = "../tests/it/simulation.rs"]
mod simulation;

use std::error::Error;
use std::fs::File;
use std::path::Path;
use std::time::Duration;

use flate2::read::GzDecoder;
use regex::Regex;
use rocpmc::device::{Phase, Workload};
use rocpmc::sampler::{Sample, WatchSpec};
use simulation::Simulation;

const STEP: Duration = Duration::from_millis(2);
const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
/// Each GPU takes the passes in another random order, and so is another run.
const GPUS: &str = "mi300x:4";
const METRICS: [&str; 5] = ["flop_rate", "hbm_read_rate", "mfma_utilisation", "gpu_busy", "gpu_clock"];

/// The share of each step that had work, and the share that had matrix kernels.
type Timeline = Vec<(f64, f64)>;
/// The clock of a step, from its share of matrix kernels and the time since the last work.
type ClockModel = fn(f64, Duration) -> f64;

/// An MI300X idles at 132 of its 2,100 MHz, and its GEMMs imply 1,400.
const CLOCKS: [(&str, ClockModel); 3] = [
    ("steady", |_, _| 1.0),
    ("sleeps and falls", |matrix, idle| if idle > 5 * STEP { 132.0 / 2100.0 } else { 1.0 - matrix / 3.0 }),
    ("held at 700 MHz", |_, _| 1.0 / 3.0),
];

fn read_timeline(path: &Path) -> Result<Option<Timeline>, Box<dyn Error>> {
    let mut reader = csv::Reader::from_reader(GzDecoder::new(File::open(path)?));
    if !reader.headers()?.iter().take(3).eq(["start", "ns", "kernel"]) {
        return Ok(None);
    }
    let matrix_kernel = Regex::new("(?i)Cijk|gemm|matmul|conv|attn|attention|fmha")?;
    let (mut steps, step) = (Timeline::new(), STEP.as_nanos() as usize);
    for record in reader.records() {
        let record = record?;
        let start: usize = record[0].parse()?;
        let end = start + record[1].parse::<usize>()?;
        steps.resize(steps.len().max(end / step + 1), (0.0, 0.0));
        for (position, (busy, matrix)) in steps.iter_mut().enumerate().take(end / step + 1).skip(start / step) {
            let share = (end.min((position + 1) * step) - start.max(position * step)) as f64 / step as f64;
            *busy += share;
            *matrix += if matrix_kernel.is_match(&record[2]) { share } else { 0.0 };
        }
    }
    Ok(Some(steps))
}

fn workload(timeline: &Timeline, clock: ClockModel) -> Workload {
    let mut idle = Duration::ZERO;
    let phase = |&(busy, matrix): &(f64, f64)| {
        idle = if busy > 0.0 { Duration::ZERO } else { idle + STEP };
        let (busy, of_work) = (busy.min(1.0), if busy > 0.0 { matrix / busy } else { 0.0 });
        let (clock, matrix, memory) = (clock(busy * of_work, idle), 0.6 * of_work, 0.7 - 0.5 * of_work);
        Phase { clock, matrix, memory, vector: 0.0, ..Phase::usual(STEP, busy) }
    };
    Workload(timeline.iter().map(phase).collect())
}

/// The true value of each metric, as a share of its value on a GPU that works flat out.
fn truths(done: &Workload) -> [f64; 5] {
    let sum = |of: fn(&Phase) -> f64| done.0.iter().map(|phase| phase.length.as_secs_f64() * of(phase)).sum::<f64>();
    let (seconds, busy, cycles) = (sum(|_| 1.0), sum(|phase| phase.busy), sum(|phase| phase.busy * phase.clock));
    let matrix = sum(|phase| phase.busy * phase.clock * phase.matrix);
    let memory = sum(|phase| phase.busy * phase.clock * phase.memory);
    [matrix / seconds, memory / seconds, matrix / cycles, busy / seconds, cycles / busy]
}

/// The samples of the set `monitor` over a minute, each with its end. A total has one for each GPU.
fn sample(workload: &Workload, is_total: bool) -> Vec<(Duration, Sample)> {
    let mut simulation = Simulation::new(GPUS, workload.clone());
    simulation.cumulative = is_total;
    let mut monitor = WatchSpec::default();
    monitor.selection.sets.push("monitor".into());
    let (_, received) = simulation.subscribe(&monitor, SECOND).expect("the interval is long enough");
    simulation.run_for(MINUTE + SECOND / 2);
    let mut samples = received.lock().expect("nothing panicked").clone();
    samples.retain(|(_, sample)| !is_total || sample.sequence == MINUTE.as_secs());
    samples
}

fn value<'a>(sample: &'a Sample, metric: &str) -> &'a rocpmc_core::measure::Value {
    &sample.values.iter().find(|value| value.label.name == metric).expect("the set has it").outcome
}

/// The relative deviations of some values from the truth.
#[derive(Default)]
struct Deviations {
    all: Vec<f64>,
    covered: usize,
}

impl Deviations {
    fn add(&mut self, value: &rocpmc_core::measure::Value, truth: f64) {
        let Some(number) = value.number().filter(|_| truth > 0.0) else { return };
        self.all.push(number / truth - 1.0);
        // A value has no error while that is under 1%.
        self.covered += usize::from((number - truth).abs() <= value.error.unwrap_or(0.01 * truth));
    }

    fn mean_percent(&self, of: fn(f64) -> f64) -> f64 {
        100.0 * self.all.iter().copied().map(of).sum::<f64>() / self.all.len() as f64
    }

    fn covered_percent(&self) -> f64 {
        100.0 * self.covered as f64 / self.all.len() as f64
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = std::env::args().skip(1).find(|word| word != "--bench").ok_or("name a folder of timelines")?;
    let mut timelines = Vec::new();
    for path in rocpmc_core::files::list(folder.as_ref())? {
        if path.to_string_lossy().ends_with(".csv.gz") {
            timelines.extend(read_timeline(&path)?);
        }
    }
    let flat_out = Workload(vec![Phase { matrix: 1.0, memory: 1.0, vector: 0.0, ..Phase::usual(SECOND, 1.0) }]);
    let (_, full) = sample(&flat_out, true).remove(0);
    println!("{} timelines on {GPUS}, with the set `monitor`.", timelines.len());
    println!("{:36}{:>40}{:>22}", "", "The total of a minute", "A sample of a second");
    let columns = ["Bias", "Mean off", "Worst", "Covered", "Median off", "Covered"].map(|title| format!("{title:>11}"));
    println!("{:18}{:18}{}", "Clock", "Metric", columns.concat());
    for (name, clock) in CLOCKS {
        let [mut totals, mut seconds] = <[[Deviations; 5]; 2]>::default();
        for workload in timelines.iter().map(|timeline| workload(timeline, clock)) {
            for (is_total, deviations) in [(true, &mut totals), (false, &mut seconds)] {
                for (end, sample) in sample(&workload, is_total) {
                    let truths = truths(&workload.between(end - sample.length, end));
                    for ((metric, truth), deviations) in METRICS.iter().zip(truths).zip(deviations.iter_mut()) {
                        deviations.add(value(&sample, metric), truth * value(&full, metric).number().ok_or(*metric)?);
                    }
                }
            }
        }
        for ((metric, total), second) in METRICS.iter().zip(totals).zip(seconds) {
            let figures = [
                total.mean_percent(|off| off),
                total.mean_percent(f64::abs),
                100.0 * total.all.iter().fold(0.0, |worst, off| off.abs().max(worst)),
                total.covered_percent(),
                100.0 * simulation::median(second.all.iter().map(|off| off.abs())),
                second.covered_percent(),
            ];
            println!("{name:18}{metric:18}{}", figures.map(|figure| format!("{figure:>10.1}%")).concat());
        }
    }
    Ok(())
}
