//! What streams and the sampler's health say while a profiler clears the registers unseen, on a simulated clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use rocpmc::device::Workload;
use rocpmc::sampler::WatchSpec;
use rocpmc_core::measure::Flag;

use crate::faulty_mock::{Fault, Faulty};
use crate::simulation::{Simulation, phase, wanted};

const SECOND: Duration = Duration::from_secs(1);

fn with_rival(is_there: bool) -> (Simulation, Arc<AtomicBool>) {
    let rival = Arc::new(AtomicBool::new(is_there));
    let workload = Workload(vec![phase(1000, 0.8)]);
    let simulation = Simulation::through("mi300x", workload, |mock| {
        Arc::new(Faulty { inner: mock, fault: Fault::ClearedRegisters, is_on: rival.clone() })
    });
    (simulation, rival)
}

#[test]
fn a_gpu_whose_windows_are_all_dropped_has_a_problem_and_gives_gaps() {
    let (mut simulation, rival) = with_rival(true);
    let (_, received) = simulation.subscribe(&WatchSpec::default(), SECOND).unwrap();
    simulation.run_for(60 * SECOND);
    let gpu = simulation.engine.health().gpus.remove(0);
    assert!(gpu.gap.is_some() && gpu.problems[0].to_string().contains("another profiler may"), "{gpu:?}");
    let samples: Vec<_> = received.lock().unwrap().drain(..).collect();
    assert!(samples.len() >= 55);
    for (_, sample) in samples {
        assert!(sample.gap.is_some() && sample.values.iter().all(|value| value.outcome.number().is_none()));
    }

    rival.store(false, Relaxed);
    simulation.run_for(15 * SECOND);
    let gpu = simulation.engine.health().gpus.remove(0);
    assert!(gpu.gap.is_none() && gpu.problems.is_empty(), "{gpu:?}");
    assert!(received.lock().unwrap().pop().unwrap().1.values.iter().all(|value| value.outcome.number().is_some()));
}

#[test]
fn a_running_total_is_not_scaled_across_such_gaps() {
    let (mut simulation, rival) = with_rival(false);
    simulation.cumulative = true;
    let (_, received) = simulation.subscribe(&wanted(&["GRBM_COUNT"], &[]), SECOND).unwrap();
    let mut has_lost_time = false;
    for is_there in [false, true, false] {
        rival.store(is_there, Relaxed);
        simulation.run_for(5 * SECOND);
        let cycles = received.lock().unwrap().pop().unwrap().1.values[0].clone();
        let truth = 8.0 * 2.1e9 * cycles.enabled.as_secs_f64();
        assert!((cycles.outcome.number().unwrap() / truth - 1.0).abs() < 1e-3, "{cycles:?}");
        assert!(cycles.enabled < 10 * SECOND, "{cycles:?}");
        has_lost_time |= is_there;
        assert_eq!([cycles.outcome.flags.contains(&Flag::LowerBound), cycles.caveat.is_some()], [has_lost_time; 2]);
    }
}

#[test]
fn the_card_is_left_alone_for_a_growing_time_whoever_subscribes() {
    let (mut simulation, _rival) = with_rival(true);
    let mut started_in = Vec::new();
    for second in 0..200 {
        let before = simulation.engine.health().starts;
        let (id, _) = simulation.subscribe(&WatchSpec::default(), SECOND / 10).unwrap();
        simulation.run_for(SECOND);
        simulation.engine.unsubscribe(id, false);
        if simulation.engine.health().starts > before {
            started_in.push(second);
        }
    }
    let pauses: Vec<u32> = started_in.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert_eq!(pauses, [1, 2, 4, 8, 16, 32, 60, 60]);
}

#[test]
fn one_impossible_window_pauses_nothing_and_marks_the_values_around_it() {
    let (mut simulation, rival) = with_rival(false);
    let (_, received) = simulation.subscribe(&wanted(&["SQ_WAVES"], &["hbm_read_rate"]), SECOND).unwrap();
    simulation.run_for(SECOND * 155 / 100);
    rival.store(true, Relaxed);
    simulation.run_for(SECOND / 10);
    rival.store(false, Relaxed);
    simulation.run_for(7 * SECOND);
    assert_eq!(simulation.engine.health().starts, 1);
    let samples = received.lock().unwrap();
    for value in 0..2 {
        let at_least = samples.iter().map(|(_, sample)| sample.values[value].outcome.flags.contains(&Flag::LowerBound));
        assert_eq!(Vec::from_iter(at_least), [false, true, true, true, true, true, true, false]);
    }
    let (_, sample) = &samples[1];
    assert!((sample.length - sample.values[0].enabled).abs_diff(SECOND / 10) < SECOND / 100, "{sample:?}");
}
