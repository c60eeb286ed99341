//! Windows of slow calls, and windows that a profiler has disturbed unseen. The watcher fails on any wrong value.

use rocpmc_double::{Fault, When};

use crate::sampling_support::{mi300x, value};
use crate::support::Sandbox;

const SAMPLE: &str = "rocprofiler_sample_device_counting_service";

#[test]
fn slow_reads_keep_their_counts() {
    let some =
        |install: rocpmc_double::Install, nth| install.fault_when(SAMPLE, When::default().nth(nth), Fault::Slow(80));
    for install in [[1, 3, 4].into_iter().fold(mi300x(1), some), mi300x(1).fault(SAMPLE, Fault::Slow(25))] {
        let sandbox = Sandbox::sampling(&install);
        let watcher = sandbox.watch("SQ_WAVES");
        for _ in 0..6 {
            let sample = watcher.until("there is a sample", |_| true);
            assert_eq!(value(&sample, "SQ_WAVES")["reason"], "", "{sample}");
        }
        watcher.until_right(0, "SQ_WAVES");
    }
}

#[test]
fn doctor_does_not_fail_on_a_slow_window() {
    let sandbox = Sandbox::sampling(&mi300x(1).fault(SAMPLE, Fault::Slow(80)));
    sandbox.run("doctor").prints("2 values measured on 1 GPU");
}

#[test]
fn stat_says_at_least_and_why_when_a_window_is_lost() {
    let sandbox = Sandbox::new();
    let phase = |length, fault| format!("[[phase]]\nlength = '{length}'\nbusy = 1\n{fault}\n");
    let phases = [phase("500ms", ""), phase("200ms", "fault = 'held'"), phase("1h", "")];
    sandbox.write("load.toml", format!("version = 1\n{}", phases.concat()));
    let table = sandbox.run("stat --mock mi300x --mock-load load.toml SQ_WAVES l2_hit_rate -- sleep 1.2").succeeds();
    let row = |name| table.stdout.lines().find(|line| line.contains(name)).unwrap();
    assert!(row("SQ_WAVES").contains('≥') && row("SQ_WAVES").contains("is held"), "{}", table.stdout);
    assert!(!row("l2_hit_rate").contains('≥') && row("l2_hit_rate").contains("is held"), "{}", table.stdout);
}

#[test]
fn a_start_that_is_always_slow_still_gives_right_values() {
    let sandbox = Sandbox::sampling(&mi300x(1).fault("rocprofiler_start_context", Fault::Slow(30)));
    let watcher = sandbox.watch("SQ_WAVES");
    (0..3).for_each(|_| drop(watcher.until_right(0, "SQ_WAVES")));
}

#[test]
fn a_profiler_whose_maps_nobody_can_read_is_noticed_and_left_its_card() {
    let sandbox = Sandbox::sampling(&mi300x(2));
    let mut watcher = sandbox.watch("SQ_WAVES");
    watcher.until_right(0, "SQ_WAVES");
    // Until a window is impossible, nothing tells the profiler from a slow clock.
    let rates = std::mem::take(&mut watcher.rates);
    sandbox.machine().set_rival(0, true).unwrap();
    for _ in 0..5 {
        watcher.until_status(0, "SQ_WAVES", "FAILED", "another profiler may be using the counters");
    }
    watcher.until("GPU 1 is sampled", |sample| sample["agent"] == 1 && value(sample, "SQ_WAVES")["reason"] == "");
    sandbox.machine().set_rival(0, false).unwrap();
    watcher.until("the suspicion is over", |sample| sample["agent"] == 0 && value(sample, "SQ_WAVES")["reason"] == "");
    watcher.rates = rates;
    watcher.until_right(0, "SQ_WAVES");
}

#[test]
fn cycles_that_no_clock_gives_are_not_believed() {
    for (cycles, busy) in [(0.0, 0.0), (1e8, 1e8), (1e10, 1e9), (1e9, 2e9)] {
        let sandbox = Sandbox::sampling(&mi300x(1).rate("GRBM_COUNT", cycles).rate("GRBM_GUI_ACTIVE", busy));
        let watcher = sandbox.watch("SQ_WAVES");
        watcher.until_status(0, "SQ_WAVES", "FAILED", "GRBM_COUNT does not fit");
    }
}

#[test]
fn a_slow_clock_is_no_fault() {
    for (cycles, busy) in [(1.3e8, 1e5), (1.2e9, 1.2e9)] {
        let sandbox = Sandbox::sampling(&mi300x(1).rate("GRBM_COUNT", cycles).rate("GRBM_GUI_ACTIVE", busy));
        sandbox.watch("SQ_WAVES").until_right(0, "SQ_WAVES");
    }
}
