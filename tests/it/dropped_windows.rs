//! What streams and the sampler's health say while a profiler clears the registers unseen, on a simulated clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use rocpmc::device::Workload;
use rocpmc::sampler::WatchSpec;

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
    assert!(gpu.gap.is_some() && gpu.problems[0].to_string().contains("GRBM_COUNT does not fit"), "{gpu:?}");
    let samples: Vec<_> = received.lock().unwrap().drain(..).collect();
    assert!(samples.len() >= 59);
    for (_, sample) in samples {
        assert!(sample.gap.is_some() && sample.values.iter().all(|value| value.outcome.number().is_none()));
    }

    rival.store(false, Relaxed);
    simulation.run_for(3 * SECOND);
    let gpu = simulation.engine.health().gpus.remove(0);
    assert!(gpu.gap.is_none() && gpu.problems.is_empty(), "{gpu:?}");
    assert!(received.lock().unwrap().pop().unwrap().1.values.iter().all(|value| value.outcome.number().is_some()));
}

#[test]
fn a_running_total_is_not_scaled_across_such_gaps() {
    let (mut simulation, rival) = with_rival(false);
    simulation.cumulative = true;
    let (_, received) = simulation.subscribe(&wanted(&["GRBM_COUNT"], &[]), SECOND).unwrap();
    for is_there in [false, true, false] {
        rival.store(is_there, Relaxed);
        simulation.run_for(5 * SECOND);
        let cycles = received.lock().unwrap().pop().unwrap().1.values[0].clone();
        let truth = 8.0 * 2.1e9 * cycles.enabled.as_secs_f64();
        assert!((cycles.outcome.number().unwrap() / truth - 1.0).abs() < 1e-3, "{cycles:?}");
        assert!(cycles.enabled < 10 * SECOND, "{cycles:?}");
    }
}

#[test]
fn what_is_known_of_a_gpu_outlives_its_subscribers() {
    let (mut simulation, rival) = with_rival(true);
    let mut has_values = || {
        let (id, received) = simulation.subscribe(&wanted(&["SQ_WAVES"], &[]), SECOND / 10).unwrap();
        simulation.run_for(SECOND);
        simulation.engine.unsubscribe(id, false);
        simulation.run_for(SECOND);
        received.lock().unwrap().iter().any(|(_, sample)| sample.gap.is_none())
    };
    assert!(!has_values());
    // Windows that fit may still do so by chance, until the probation is over.
    rival.store(false, Relaxed);
    assert_eq!([has_values(), has_values()], [false, true]);
}

#[test]
fn short_turns_whose_windows_are_all_dropped_add_up_to_a_problem() {
    let (mut simulation, _rival) = with_rival(true);
    let mut problems = Vec::new();
    for _ in 0..3 {
        let (id, _) = simulation.subscribe(&WatchSpec::default(), SECOND / 10).unwrap();
        simulation.run_for(SECOND * 4 / 10);
        problems.push(simulation.engine.health().gpus[0].problems.len());
        simulation.engine.unsubscribe(id, false);
        simulation.run_for(SECOND);
    }
    assert_eq!(problems, [0, 0, 1]);
}
