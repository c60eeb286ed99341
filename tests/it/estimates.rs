//! Scaling by work, and the errors of estimates, against the mock's known totals on a simulated clock.

use std::sync::Arc;
mod clocks;

use std::time::Duration;

use rocpmc::device::{Phase, Workload};
use rocpmc::sampler::{Cause, WatchSpec};

use crate::simulation::{Estimate, Simulation, bursts, error_of_total, median, phase, wanted};

const INTERVAL: Duration = Duration::from_millis(800);

fn estimates_of(workload: Workload, samples: u32) -> Vec<Estimate> {
    let mut simulation = Simulation::new("mi300x", workload);
    let (_, received) = simulation.subscribe(&simulation.eight_passes(&[]), INTERVAL).unwrap();
    simulation.run_for(INTERVAL * samples);
    simulation.estimates(&received).concat()
}

#[test]
fn one_sample_of_a_bursty_load_is_close_and_its_error_covers_the_truth() {
    for (kinds, most) in [(1, 0.05), (4, 0.15)] {
        let estimates = estimates_of(bursts(kinds, 0.02), 75);
        let error = median(estimates.chunks(1).map(error_of_total));
        let covered = estimates.iter().filter(|estimate| estimate.covers_truth()).count();
        assert!(
            error <= most && covered * 10 >= estimates.len() * 9,
            "{kinds}: {error}, {covered} of {}",
            estimates.len()
        );
    }
}

#[test]
fn the_error_of_a_steady_load_is_small() {
    for estimate in estimates_of(Workload(vec![phase(1000, 0.8)]), 5) {
        assert!(estimate.covers_truth() && estimate.error.unwrap() < 0.02 * estimate.truth, "{estimate:?}");
    }
}

/// L2 counters that take several passes, and leave no room to count the hit rate in all of them.
fn crowded_l2(simulation: &Simulation, metrics: &[&str]) -> WatchSpec {
    let names = simulation.catalog.counters.iter().filter(|counter| counter.is_basic()).map(|counter| counter.name());
    wanted(&Vec::from_iter(names.filter(|name| name.starts_with("TCC_EA0")).take(22)), metrics)
}

#[test]
fn a_ratio_from_a_part_of_the_interval_has_an_error_that_covers_the_truth() {
    let workload = Workload(vec![Phase { hits: 0.95, ..phase(130, 1.0) }, Phase { hits: 0.05, ..phase(120, 1.0) }]);
    for interval in [Duration::from_millis(100), INTERVAL] {
        let mut simulation = Simulation::new("mi300x", workload.clone());
        let (_, received) = simulation.subscribe(&crowded_l2(&simulation, &["l2_hit_rate"]), interval).unwrap();
        simulation.run_for(interval * 40);
        let samples = received.lock().unwrap();
        let mut covered = 0;
        for (end, sample) in samples.iter() {
            let done = workload.between(*end - sample.length, *end).0;
            let truth: f64 = done.iter().map(|phase| phase.hits * phase.length.div_duration_f64(sample.length)).sum();
            let hits = &sample.values[0].outcome;
            covered += usize::from((hits.number().unwrap() - 100.0 * truth).abs() <= hits.error.unwrap());
            assert!(sample.sequence > 1 || covered == 1, "{hits:?}");
        }
        assert!(covered * 10 >= samples.len() * 9, "{covered} of {}", samples.len());
    }
}

#[test]
fn a_steady_ratio_has_a_small_error_and_one_of_the_whole_interval_has_none() {
    let mut simulation = Simulation::new("mi300x", Workload(vec![phase(1000, 0.8)]));
    let (_, received) = simulation.subscribe(&wanted(&[], &["l2_hit_rate"]), INTERVAL).unwrap();
    let error = || received.lock().unwrap().last().unwrap().1.values[0].outcome.error;
    simulation.run_for(INTERVAL * 3);
    assert_eq!(error(), None);
    simulation.subscribe(&crowded_l2(&simulation, &[]), INTERVAL).unwrap();
    simulation.run_for(INTERVAL * 3);
    assert!(error().unwrap() < 0.5, "{:?}", error());
}

#[test]
fn a_pass_that_saw_none_of_the_work_gives_no_value_and_an_idle_gpu_gives_zero() {
    let mut simulation = Simulation::new("mi300x", Workload(vec![phase(15, 1.0), phase(3985, 0.0)]));
    let (_, received) = simulation.subscribe(&simulation.eight_passes(&[]), INTERVAL).unwrap();
    simulation.run_for(INTERVAL * 20);
    let estimates = simulation.estimates(&received).concat();
    assert!(estimates.iter().all(|estimate| (estimate.count == 0.0) == (estimate.truth == 0.0)));
    assert!(estimates.iter().any(|estimate| estimate.count == 0.0));
    let samples = received.lock().unwrap();
    let mut gaps = samples.iter().flat_map(|(_, sample)| sample.values.iter()).filter_map(|value| value.outcome.gap());
    assert!(gaps.any(|gap| gap.cause == Cause::NotScheduled && gap.detail.contains("busy only while other passes")));
}

#[test]
fn counters_that_tick_while_the_gpu_idles_go_by_time() {
    let mut simulation = Simulation::new("mi300x", bursts(1, 0.0));
    simulation.subscribe(&simulation.eight_passes(&[]), INTERVAL).unwrap();
    let (_, received) = simulation.subscribe(&wanted(&["SQ_CYCLES", "TCC_CYCLE"], &[]), INTERVAL).unwrap();
    simulation.run_for(INTERVAL * 20);
    let estimates = simulation.estimates(&received).concat();
    assert!(estimates.len() >= 36 && estimates.chunks(1).all(|one| error_of_total(one) < 1e-3), "{estimates:?}");
}

#[test]
fn other_grbm_counters_can_still_be_sampled_beside_the_clock_counters() {
    let mut simulation = Simulation::new("mi300x", bursts(1, 0.02));
    let counters = ["GRBM_SPI_BUSY", "GRBM_CP_BUSY", "GRBM_TA_BUSY", "SQ_WAVES"];
    let (_, received) = simulation.subscribe(&wanted(&counters, &[]), INTERVAL).unwrap();
    simulation.run_for(INTERVAL * 10);
    let estimates = simulation.estimates(&received);
    assert_eq!(estimates.len(), counters.len());
    assert!(estimates.concat().chunks(1).all(|one| error_of_total(one) < 0.03), "{estimates:?}");
}

#[test]
fn the_first_sample_covers_one_interval_whenever_it_is_asked_for() {
    for wanted in [wanted(&["SQ_WAVES"], &[]), WatchSpec::default()] {
        for interval in [100, 1000].map(Duration::from_millis) {
            for tenths in 0..10 {
                let mut simulation = Simulation::new("mi300x", Workload(vec![phase(1000, 0.8)]));
                // The second subscriber comes to a rotation that is under way.
                for _ in 0..2 {
                    simulation.run_for(interval * tenths / 10);
                    let (_, received) = simulation.subscribe(&wanted, interval).unwrap();
                    simulation.run_for(3 * interval);
                    let length = received.lock().unwrap()[0].1.length;
                    assert!(length.abs_diff(interval) < interval / 50, "{length:?} of {interval:?}");
                }
            }
        }
    }
}

#[test]
fn subscribers_that_want_the_same_share_samples_and_keep_their_own_sequence() {
    let mut simulation = Simulation::new("mi300x", Workload::seeded(1));
    let interval = Duration::from_millis(100);
    let (first, early) = simulation.subscribe(&WatchSpec::default(), interval).unwrap();
    simulation.run_for(interval * 21 / 2);
    let (_, late) = simulation.subscribe(&WatchSpec::default(), interval).unwrap();
    simulation.run_for(10 * interval);
    let [of_early, of_late] = [&early, &late].map(|received| received.lock().unwrap().last().unwrap().1.clone());
    assert!(Arc::ptr_eq(&of_early.values, &of_late.values) && of_early.sequence > of_late.sequence);
    assert_eq!(simulation.engine.health().gpus[0].subscribers, 2);

    simulation.engine.unsubscribe(first, false);
    simulation.run_for(10 * interval);
    assert_eq!(early.lock().unwrap().len() as u64, of_early.sequence);
    let late = late.lock().unwrap();
    assert!(late.len() >= 18 && (1..).zip(late.iter()).all(|(number, (_, sample))| sample.sequence == number));
}
