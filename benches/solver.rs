//! The solver alone, on a synthetic request of the size of gfx950's panels and on one ten times that.
//!
//!     cargo bench --bench solver

use std::fs;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use rocpmc_core::plan::DEFAULT_STEPS;
use rocpmc_core::plan::solver::{self, Effort, Problem, Set, Slot};

const RUNS: usize = 11;
const MAX_MEGABYTES: u64 = 100;
/// Registers, events and metrics of each block, about as in gfx950's panels.
const BLOCKS: [(u32, usize, usize); 9] = [
    (8, 115, 150),
    (4, 60, 100),
    (4, 56, 70),
    (2, 26, 26),
    (6, 50, 40),
    (2, 12, 12),
    (2, 16, 14),
    (2, 8, 8),
    (2, 3, 6),
];

/// A number below `limit` from a fixed sequence.
fn random(state: &mut u64, limit: usize) -> usize {
    *state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
    (*state >> 33) as usize % limit
}

/// Each metric reads a few neighbouring events of one block, and every fourth the clock as well.
fn request(scale: usize) -> (Problem, Vec<Set>) {
    let mut problem = Problem { capacities: BLOCKS.map(|(registers, ..)| registers).into(), slots: Vec::new() };
    let (mut sets, mut state) = (Vec::new(), 1);
    let clock = BLOCKS.iter().map(|(_, events, _)| events * scale).sum::<usize>() - 1;
    for (block, (registers, events, metrics)) in BLOCKS.into_iter().enumerate() {
        let (first, events) = (problem.slots.len(), events * scale);
        problem.slots.extend((0..events).map(|_| Slot { block, cost: 1, conflicts: Vec::new() }));
        sets.extend((first..first + events).map(|slot| vec![slot]));
        for metric in 0..metrics * scale {
            let (start, most) = (random(&mut state, events), 1 + random(&mut state, registers as usize));
            let size = 1 + random(&mut state, most);
            let read: Set = (0..size).map(|_| first + (start + random(&mut state, size + 1)) % events).collect();
            sets.push(solver::union([&read[..], &[clock][..usize::from(metric % 4 == 0)]]));
        }
    }
    sets.retain(|set| problem.fits(set));
    (problem, sets)
}

/// Prints a line about the request of this scale, and returns its median time.
fn measure(scale: usize) -> Duration {
    let ((problem, sets), never) = (request(scale), AtomicBool::new(false));
    let solve = |_| {
        let (started, mut effort) = (Instant::now(), Effort::new(DEFAULT_STEPS, &never));
        let packing = solver::fewest_bins(&problem, &problem.maximal(sets.iter().map(Vec::as_slice)), &mut effort);
        (started.elapsed(), packing, DEFAULT_STEPS - effort.remaining())
    };
    let mut runs: Vec<_> = (0..RUNS).map(solve).collect();
    runs.sort_by_key(|(time, ..)| *time);
    let (time, packing, steps) = &runs[RUNS / 2];
    assert!(sets.iter().all(|set| packing.bins.iter().any(|bin| bin.holds(set))));
    let (events, passes, bound) = (problem.slots.len(), packing.bins.len(), packing.bound.bins);
    println!(
        "{scale:>2}x: {events} events, {passes} passes, bound {bound}, {steps} of {DEFAULT_STEPS} steps, {time:.1?}"
    );
    *time
}

fn peak_megabytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.split_whitespace().next()?;
    Some(kilobytes.parse::<u64>().ok()?.div_ceil(1000))
}

fn main() {
    let [small, large] = [1, 10].map(measure);
    let peak = peak_megabytes().expect("Linux reports a process's peak memory");
    println!("ten times the request takes {:.1} times as long; peak memory {peak} MB", large.div_duration_f64(small));
    assert!(peak <= MAX_MEGABYTES);
}
