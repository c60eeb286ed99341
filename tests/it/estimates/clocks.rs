//! Sampling a GPU whose clock changes, on a simulated clock.

use std::time::Duration;

use rocpmc::device::{Phase, Workload};
use rocpmc::sampler::{Sample, WatchSpec};

use crate::simulation::{Simulation, bursts, error_of_total, phase, wanted};

const SECOND: Duration = Duration::from_secs(1);
const ASLEEP: f64 = 0.06;

fn at_clock(clock: f64, millis: u64, busy: f64) -> Phase {
    Phase { clock, ..phase(millis, busy) }
}

/// One sample of all the time.
fn total(phases: &[Phase], spec: &WatchSpec, seconds: u32) -> Sample {
    let mut simulation = Simulation::new("mi300x", Workload(phases.into()));
    simulation.cumulative = true;
    let (_, received) = simulation.subscribe(spec, SECOND).unwrap();
    simulation.run_for(seconds * SECOND + SECOND / 2);
    received.lock().unwrap().pop().unwrap().1
}

/// The number and its error.
fn estimate(sample: &Sample, name: &str) -> (f64, f64) {
    let value = &sample.values.iter().find(|value| value.label.name == name).unwrap().outcome;
    (value.number().unwrap(), value.error.unwrap_or(0.0))
}

#[test]
fn no_window_is_dropped_and_no_total_is_biased_while_the_clock_sleeps_and_falls() {
    let mut workload = bursts(1, 0.0);
    workload.0.iter_mut().for_each(|phase| phase.clock = if phase.busy > 0.0 { 0.7 } else { ASLEEP });
    let mut simulation = Simulation::new("mi300x", workload);
    simulation.cumulative = true;
    let (_, received) = simulation.subscribe(&simulation.eight_passes(&[]), SECOND).unwrap();
    simulation.run_for(60 * SECOND);
    for estimates in simulation.estimates(&received) {
        assert!(error_of_total(&estimates[estimates.len() - 1..]) < 0.01, "{:?}", estimates.last());
    }
    let (_, last) = received.lock().unwrap().pop().unwrap();
    assert!(last.values.iter().all(|value| value.enabled == last.length && value.caveat.is_none()));
}

#[test]
fn gpu_busy_is_a_share_of_time_however_short_the_bursts_between_sleeps() {
    for millis in [5, 12, 25, 130, 900] {
        for spec in [wanted(&[], &["gpu_busy"]), WatchSpec::default()] {
            let (busy, error) =
                estimate(&total(&[phase(millis, 1.0), at_clock(ASLEEP, 3 * millis, 0.0)], &spec, 36), "gpu_busy");
            assert!((busy - 25.0).abs() < error.min(3.0) + 0.3, "{busy} ±{error} with bursts of {millis} ms");
        }
    }
}

#[test]
fn a_throttled_gpu_is_as_busy_as_before_and_shows_its_clock() {
    let spec = wanted(&[], &["gpu_busy", "gpu_clock", "busy_seconds", "busy_cycles"]);
    for share in [0.2, 0.85, 1.0] {
        let sample = total(&[at_clock(1.0 / 3.0, 1000, share)], &spec, 10);
        let truths = [100.0 * share, 7e8, 10.0 * share, 7e9 * share];
        for (name, truth) in spec.selection.metrics.iter().zip(truths) {
            let (number, error) = estimate(&sample, name);
            assert!((number / truth - 1.0).abs() < 0.005 && error < 0.03 * truth, "{name}: {number} ±{error}");
        }
    }
}

#[test]
fn shares_of_busy_cycles_do_not_depend_on_the_clock_and_shares_of_a_peak_follow_it() {
    let of_busy_cycles = ["occupancy", "valu_utilisation", "mfma_utilisation", "lds_utilisation", "cus_active"];
    let of_peaks = ["flop_peak_share", "l2_peak_share", "fma_utilisation", "lds_conflict_time"];
    let spec = wanted(&[], &[&of_busy_cycles[..], &of_peaks].concat());
    let steady = total(&[phase(100, 1.0), phase(300, 0.0)], &spec, 20);
    let changing = total(&[at_clock(0.5, 100, 1.0), at_clock(ASLEEP, 300, 0.0)], &spec, 20);
    for (names, factor) in [(&of_busy_cycles[..], 1.0), (&of_peaks, 0.5)] {
        for name in names {
            let ratio = estimate(&changing, name).0 / estimate(&steady, name).0;
            assert!((ratio / factor - 1.0).abs() < 0.02, "{name}: {ratio}");
        }
    }
}
