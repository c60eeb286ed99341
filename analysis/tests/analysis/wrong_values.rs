//! Values that cannot be true are withheld or put right.

use rocpmc_analysis::report::{By, Query};
use serde_json::Value;

use crate::made_up::{GFX90A, GFX942, GFX950, GFX1100, Launch, launch, record};
use crate::support::{Sandbox, column, each};

fn field<'a>(kernel: &'a Value, id: &str, label: &str) -> &'a Value {
    let metric = each(&kernel["metrics"]).find(|metric| metric["id"] == id).unwrap();
    each(&metric["values"]).find(|value| value["field"] == label).unwrap()
}

fn report(gpu: &str, launches: &[Launch], by: By) -> Value {
    let sandbox = Sandbox::new();
    record(&sandbox, "out", gpu, launches);
    sandbox.report("out", Query { by, ..Query::default() })
}

/// The launch has 40,000 waves of 64 work items.
fn with_waves(name: &str, waves: f64) -> Launch {
    launch(name).counting(&[("SQ_WAVES", waves), ("SQ_INSTS_VALU", 7.0), ("TA_TA_BUSY", 0.0), ("GRBM_COUNT", 9.0)])
}

#[test]
fn waves_that_contradict_the_launch_are_withheld_on_every_architecture() {
    for gpu in [GFX90A, GFX942, GFX950, GFX1100] {
        for waves in [0.0, 100.0] {
            let report = report(gpu, &[with_waves("dead", waves).taking(2e3), with_waves("live", 40_000.0)], By::Rank);
            let [dead, live] = [0, 1].map(|kernel| &report["kernels"][kernel]);
            for counter in ["SQ_WAVES", "SQ_INSTS_VALU", "TA_TA_BUSY"] {
                assert_eq!(field(dead, counter, "Avg")["status"], "FIELD_STATUS_NOT_COUNTING");
                assert_eq!(field(live, counter, "Avg")["status"], "FIELD_STATUS_OK");
            }
            assert_eq!(field(dead, "GRBM_COUNT", "Avg")["value"], 9.0);
            assert!(column(&report["coded_warnings"], "code").contains(&"MISSING_WAVES"));
        }
    }
}

#[test]
fn narrow_waves_restored_waves_and_one_sampled_xcc_are_no_contradiction() {
    for waves in [80_000.0, 123_456.0, 5_000.0] {
        let report = report(GFX942, &[with_waves("k", waves)], By::Rank);
        assert_eq!(field(&report["kernels"][0], "SQ_WAVES", "Avg")["value"], waves);
    }
}

#[test]
fn no_gate_passes_against_a_dead_counter() {
    let sandbox = Sandbox::new();
    record(&sandbox, "base", GFX942, &[with_waves("a", 40_000.0), with_waves("b", 40_000.0)]);
    record(&sandbox, "new", GFX942, &[with_waves("a", 40_000.0), with_waves("b", 0.0)]);
    let diff = sandbox.diff("SQ_WAVES>+5%").unwrap();
    assert_eq!(diff["outcome"], "OUTCOME_UNDECIDED");
    assert!(column(&diff["coded_warnings"], "code").contains(&"GATE_NOT_COUNTING"));
    assert_eq!(sandbox.diff("time>+5%").unwrap()["failed"], false);
}

#[test]
fn kernels_that_share_a_name_keep_their_own_registers() {
    let launches = [Launch { registers: 64, ..launch("k").taking(2e3) }, Launch { registers: 128, ..launch("k") }];
    assert!(column(&report(GFX942, &launches, By::Kernel)["coded_warnings"], "code").contains(&"DIFFERING_REGISTERS"));
    let split = report(GFX942, &launches, By::Shape);
    let registers = each(&split["kernels"]).map(|kernel| &field(kernel, "vector_registers", "Value")["value"]);
    assert_eq!(Vec::from_iter(registers), [64.0, 128.0]);
}

/// Two groups of counters take turns, and the first sees the `seen` dispatches. Returns its least, mean and most.
fn in_turns(seen: &[Launch], unseen: &[Launch]) -> [f64; 3] {
    let counting = |launch: &Launch, name: &str| Launch { counts: vec![(name.into(), 24.0)], ..launch.clone() };
    let mut launches: Vec<Launch> = seen.iter().map(|launch| counting(launch, "TCC_HIT_sum")).collect();
    launches.extend(unseen.iter().map(|launch| counting(launch, "TCC_MISS_sum")));
    let report = report(GFX942, &launches, By::Rank);
    ["Min", "Avg", "Max"].map(|label| field(&report["kernels"][0], "TCC_HIT_sum", label)["value"].as_f64().unwrap())
}

#[test]
fn a_mean_lies_between_its_least_and_its_most() {
    let taking = |microseconds| launch("k").taking(microseconds);
    assert_eq!(in_turns(&[taking(10.0), taking(11.0)], &[taking(15.0), taking(16.0), taking(14.0)]), [24.0; 3]);
    let sized = |workgroups| launch("k").of_workgroups(workgroups);
    assert_eq!(in_turns(&[sized(10), sized(20)], &[sized(90), sized(80)]), [24.0; 3]);
    assert_eq!(in_turns(&[sized(10)], &[sized(30)]), [24.0, 48.0, 72.0]);
}
