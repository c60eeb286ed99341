//! Jobs and the monitor on loads that most passes miss, against the mock's known totals on a simulated clock.

use std::time::Duration;

use rocpmc::device::{Phase, Workload};
use rocpmc::sampler::{Sample, WatchSpec};
use rocpmc::tenancy::jobs::{JobTotals, JobValue};
use rocpmc::tenancy::monitor::Readings;
use rocpmc_core::catalog::Agent;

use crate::simulation::{Simulation, phase, wanted};

const SECOND: Duration = Duration::from_secs(1);
const WAVES: &str = "SQ_WAVES";

struct Run {
    samples: Vec<Sample>,
    true_waves: f64,
    seconds: f64,
}

/// Another subscriber makes it eight passes.
fn run(phases: Vec<Phase>, seconds: u32) -> Run {
    let workload = Workload(phases);
    let mut simulation = Simulation::new("mi300x", workload.clone());
    simulation.subscribe(&simulation.eight_passes(&[]), SECOND).unwrap();
    let wanted = WatchSpec { with_contributions: true, ..wanted(&[WAVES], &["flop_rate", "l2_hit_rate"]) };
    let (_, received) = simulation.subscribe(&wanted, SECOND).unwrap();
    simulation.run_for(seconds * SECOND);
    let samples: Vec<Sample> = received.lock().unwrap().drain(..).map(|(_, sample)| sample).collect();
    let length: Duration = samples.iter().map(|sample| sample.length).sum();
    let register = simulation.catalog.get(WAVES).unwrap().uses()[0];
    let true_waves = workload.between(Duration::ZERO, length).count(&simulation.catalog, register);
    Run { samples, true_waves, seconds: length.as_secs_f64() }
}

fn one_kind() -> Vec<Phase> {
    vec![phase(2017, 0.0), phase(20, 1.0)]
}

fn job_entry(samples: &[Sample], name: &str) -> JobValue {
    let mut account = JobTotals::default();
    for sample in samples {
        account.add(sample);
    }
    account.entries.into_iter().find(|entry| entry.name == name).unwrap()
}

fn missed(sample: &Sample) -> bool {
    sample.values.iter().any(|value| value.label.name == WAVES && value.outcome.number().is_none())
}

#[test]
fn a_job_counts_the_work_that_its_passes_missed() {
    let sparse = run(one_kind(), 120);
    assert!(sparse.samples.iter().filter(|sample| missed(sample)).count() > 20);
    let waves = job_entry(&sparse.samples, WAVES);
    let off_by = (waves.value().unwrap() - sparse.true_waves).abs();
    assert!(off_by < 0.02 * sparse.true_waves && off_by <= waves.error().unwrap(), "{waves:?}");
    assert!((waves.seconds - sparse.seconds).abs() < 1e-6 && waves.reason.is_empty(), "{waves:?}");

    let steady = run(vec![phase(1000, 1.0)], 3);
    let busy_share = (sparse.true_waves / sparse.seconds) / (steady.true_waves / steady.seconds);
    let [rate, full_rate] = [&sparse, &steady].map(|run| job_entry(&run.samples, "flop_rate").value().unwrap());
    assert!((rate / full_rate / busy_share - 1.0).abs() < 0.02, "{rate} of {full_rate}");
}

#[test]
fn the_error_of_a_job_covers_bursts_that_differ() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut covered = 0;
    for _ in 0..10 {
        let mut phases = Vec::new();
        for _ in 0..40 {
            let burst = Phase { occupancy: 0.2 + 0.8 * random.f64(), ..phase(20, 1.0) };
            phases.extend([phase(random.u64(1000..2000), 0.0), burst]);
        }
        let run = run(phases, 40);
        let waves = job_entry(&run.samples, WAVES);
        covered += usize::from((waves.value().unwrap() - run.true_waves).abs() <= waves.error().unwrap());
    }
    assert!(covered >= 9, "{covered} of 10");
}

#[test]
fn a_job_whose_pass_missed_every_burst_has_no_value() {
    let mut samples = run(one_kind(), 20).samples;
    let is_idle = |sample: &Sample| sample.values.iter().all(|value| value.outcome.number().unwrap_or(0.0) == 0.0);
    samples.retain(|sample| missed(sample) || is_idle(sample));
    let waves = job_entry(&samples, WAVES);
    assert!(waves.value().is_none() && waves.reason.contains("busy only while other passes"), "{waves:?}");
}

#[test]
fn a_total_of_the_monitor_counts_missed_work_and_never_falls_or_vanishes() {
    let Run { samples, true_waves, seconds } = run(one_kind(), 120);
    let (mut readings, mut total) = (Readings::default(), 0.0);
    for sample in samples {
        readings.add(sample, SECOND, Duration::ZERO);
        let waves = &readings.0[&0].series[WAVES];
        assert!(waves.total >= Some(total));
        total = waves.total.unwrap();
    }
    assert!((total / true_waves - 1.0).abs() < 0.02, "{total} of {true_waves}");
    assert!((readings.0[&0].series[WAVES].sampled.as_secs_f64() - seconds).abs() < 1e-6);
}

#[test]
fn the_total_of_a_utilisation_is_true_on_a_sparse_load_at_any_clock() {
    let burst = Phase { matrix: 0.6, clock: 0.8, ..phase(20, 1.0) };
    let mut simulation = Simulation::new("mi300x", Workload(vec![Phase { clock: 0.8, ..phase(980, 0.0) }, burst]));
    simulation.subscribe(&simulation.eight_passes(&[]), SECOND).unwrap();
    let wanted = WatchSpec { with_contributions: true, ..wanted(&[], &["mfma_utilisation"]) };
    let (_, received) = simulation.subscribe(&wanted, SECOND).unwrap();
    simulation.run_for(120 * SECOND);
    let mut readings = Readings::default();
    for (_, sample) in received.lock().unwrap().drain(..) {
        readings.add(sample, SECOND, Duration::ZERO);
    }
    let series = &readings.0[&0].series["mfma_utilisation"];
    let (mean, truth) = (series.total.unwrap() / series.sampled.as_secs_f64(), 100.0 * 0.6 * 0.8 * 0.02);
    assert!((mean / truth - 1.0).abs() < 0.03, "{mean} for {truth}");
}

#[test]
fn a_partition_inherits_neither_the_labels_nor_the_totals_of_the_whole_gpu() {
    let mut samples = run(vec![phase(1000, 1.0)], 6).samples;
    let mut partition = Agent::clone(&samples[0].agent);
    partition.topology = partition.topology.partition();
    let last = Sample { agent: partition.into(), ..samples.pop().unwrap() };
    let (length, mut readings) = (last.length, Readings::default());
    for sample in samples.into_iter().chain([last]) {
        readings.add(sample, SECOND, Duration::ZERO);
    }
    let gpu = &readings.0[&0];
    assert!(gpu.agent.topology.xccs == 1 && gpu.series[WAVES].sampled <= length);
}
