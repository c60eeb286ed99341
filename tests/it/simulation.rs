//! The sampler's engine on a mock MI300X and a simulated clock, where the true totals are known.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rocpmc::device::{Backend, Mock, Phase, Workload};
use rocpmc::sampler::{Engine, LockFiles, Sample, Subscriber, TooShort, WatchSpec};
use rocpmc_core::catalog::{Agent, Catalog, Catalogs, Install};
use rocpmc_core::metrics::{Library, Selection};

/// Each look at the clock takes this long, so that changing passes costs time as it does on hardware.
const NANOS_PER_LOOK: u64 = 100_000;

pub struct Simulation {
    pub engine: Engine,
    pub catalog: Arc<Catalog>,
    agents: Arc<[Agent]>,
    workload: Workload,
    nanos: Arc<AtomicU64>,
    last_id: u64,
    /// For the subscribers to come.
    pub cumulative: bool,
}

/// A subscriber's samples, each with the time at which it was given out.
pub type Received = Arc<Mutex<Vec<(Duration, Sample)>>>;

pub fn phase(millis: u64, busy: f64) -> Phase {
    Phase::usual(Duration::from_millis(millis), busy)
}

/// Bursts of 5 to 100 ms, a quarter of the time. Each is one of so many `kinds` of work, which differ up to fivefold.
pub fn bursts(kinds: usize, busy_between: f64) -> Workload {
    let mut random = fastrand::Rng::with_seed(1);
    let mut phases = Vec::new();
    for _ in 0..500 {
        let intensity = [0.6, 0.2, 1.0, 0.4][random.usize(..kinds)];
        for (millis, busy) in [(random.u64(5..100), 1.0), (random.u64(5..300), busy_between)] {
            phases.push(Phase { occupancy: intensity, vector: intensity, matrix: intensity, ..phase(millis, busy) });
        }
    }
    Workload(phases)
}

/// What one sample says of a basic counter, and what really happened in its interval.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub count: f64,
    pub error: Option<f64>,
    pub truth: f64,
}

impl Estimate {
    pub fn covers_truth(&self) -> bool {
        self.error.is_some_and(|error| (self.count - self.truth).abs() <= error)
    }
}

pub fn median(numbers: impl IntoIterator<Item = f64>) -> f64 {
    let mut numbers: Vec<f64> = numbers.into_iter().collect();
    numbers.sort_by(f64::total_cmp);
    numbers[numbers.len() / 2]
}

pub fn wanted(counters: &[&str], metrics: &[&str]) -> WatchSpec {
    let owned = |names: &[&str]| names.iter().map(ToString::to_string).collect();
    WatchSpec {
        counters: owned(counters),
        selection: Selection { metrics: owned(metrics), ..Selection::default() },
        ..WatchSpec::default()
    }
}

impl Simulation {
    pub fn new(model: &str, workload: Workload) -> Self {
        Self::through(model, workload, |mock| Arc::new(mock))
    }

    /// `wrap` may give the mock some faults.
    pub fn through(model: &str, workload: Workload, wrap: impl FnOnce(Mock) -> Arc<dyn Backend>) -> Self {
        let nanos = Arc::new(AtomicU64::new(0));
        let ticking = nanos.clone();
        let clock = Arc::new(move || Duration::from_nanos(ticking.fetch_add(NANOS_PER_LOOK, Ordering::Relaxed)));
        let mock = Mock::new(model, &Catalogs::builtin(), None).unwrap().running(workload.clone(), clock.clone());
        let agents = mock.agents().unwrap();
        Self {
            engine: Engine::new(wrap(mock), clock, LockFiles::default()),
            catalog: agents[0].catalog.clone().unwrap(),
            agents,
            workload,
            nanos,
            last_id: 0,
            cumulative: false,
        }
    }

    /// Some sixty SQ counters, which take eight passes, with these metrics beside them.
    pub fn eight_passes(&self, metrics: &[&str]) -> WatchSpec {
        let names = self.catalog.counters.iter().filter(|counter| counter.is_basic()).map(|counter| counter.name());
        wanted(
            &names
                .filter(|name| {
                    name.starts_with("SQ_INSTS") || name.starts_with("SQ_ACTIVE") || name.starts_with("SQ_WA")
                })
                .take(64)
                .collect::<Vec<_>>(),
            metrics,
        )
    }

    pub fn subscribe(&mut self, wanted: &WatchSpec, interval: Duration) -> Result<(u64, Received), TooShort> {
        let (received, nanos) = (Received::default(), self.nanos.clone());
        let kept = received.clone();
        let sink = Arc::new(move |sample| {
            kept.lock().unwrap().push((Duration::from_nanos(nanos.load(Ordering::Relaxed)), sample))
        });
        let gpus = wanted.compile(&self.agents, &Library::new(Install::new("no-rocm"), &[]).unwrap()).unwrap();
        self.last_id += 1;
        self.engine.subscribe(
            self.last_id,
            Subscriber { gpus, interval, stretch: false, cumulative: self.cumulative, sink },
        )?;
        Ok((self.last_id, received))
    }

    pub fn has_released_its_card(&self) -> bool {
        self.engine.has_released(&["0000:05:00".to_owned()].into()) == Some(true)
    }

    pub fn run_for(&mut self, time: Duration) {
        let end = self.nanos.load(Ordering::Relaxed) + time.as_nanos() as u64;
        while self.nanos.load(Ordering::Relaxed) < end {
            let due = self.engine.step().map_or(end, |due| due.as_nanos() as u64);
            self.nanos.fetch_max(due.min(end), Ordering::Relaxed);
        }
    }

    /// For each basic counter, one from each sample that has a value for it.
    pub fn estimates(&self, received: &Received) -> Vec<Vec<Estimate>> {
        let samples = received.lock().unwrap();
        let mut counters = vec![Vec::new(); samples[0].1.values.len()];
        for (end, sample) in samples.iter() {
            let done = self.workload.between(*end - sample.length, *end);
            for (value, estimates) in sample.values.iter().zip(&mut counters) {
                if let (Some(counter), Some(count)) = (self.catalog.get(&value.label.name), value.outcome.number()) {
                    let truth = done.count(&self.catalog, counter.uses()[0]);
                    estimates.push(Estimate { count, error: value.outcome.error, truth });
                }
            }
        }
        counters.retain(|estimates| !estimates.is_empty());
        counters
    }
}

/// The relative error of the sum of the counts.
pub fn error_of_total(estimates: &[Estimate]) -> f64 {
    let count: f64 = estimates.iter().map(|estimate| estimate.count).sum();
    let truth: f64 = estimates.iter().map(|estimate| estimate.truth).sum();
    (count / truth - 1.0).abs()
}
