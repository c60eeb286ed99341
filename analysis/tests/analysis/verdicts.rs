//! The built-in verdicts, and the values that they must not rest on, on made-up counts.

use serde_json::json;

use crate::made_up::{CYCLES, GFX90A, GFX942, GFX950, GFX1100, GFX1201, Launch, PERCENT, launch};
use crate::rules::{busy, metric, reading, reports, tells_apart};

#[track_caller]
fn gives_verdicts(gpu: &str, cases: &[(Launch, Option<&str>)]) {
    let kernels = reports(gpu, cases.iter().map(|(launch, _)| launch.clone()));
    let found: Vec<Option<&str>> = kernels.iter().map(|kernel| kernel["verdict"]["rule"].as_str()).collect();
    assert_eq!(found, cases.iter().map(|(_, rule)| *rule).collect::<Vec<_>>());
}

/// Each unit's rule and counter, and the count for one percent of what the unit can reach.
const UNITS: [(&str, &str, f64); 5] = [
    ("l2_bound", "TCC_REQ", 0.75 * 1.28 * CYCLES),
    ("vector_l1_bound", "TCP_TOTAL_CACHE_ACCESSES", 0.8 * PERCENT),
    ("matrix_bound", "SQ_VALU_MFMA_BUSY_CYCLES", 0.9 * 4.0 * PERCENT),
    ("vector_bound", "SQ_ACTIVE_INST_VALU", PERCENT),
    ("lds_bound", "SQ_LDS_IDX_ACTIVE", 0.9 * PERCENT),
];

fn all_units_at(load: f64) -> Launch {
    reading(busy(), 0.8 * load).counting(&UNITS.map(|(_, name, one)| (name, load * one)))
}

#[test]
fn the_busiest_unit_bounds_a_kernel_and_otherwise_its_size_or_latency() {
    let mut cases = vec![
        (all_units_at(49.0), Some("latency_bound")),
        (reading(all_units_at(49.0), 0.8 * 51.0), Some("memory_bound")),
        (reading(all_units_at(70.0), 0.8 * 81.0).of_workgroups(1), Some("memory_bound")),
        (reading(all_units_at(70.0), 0.8 * 79.0).of_workgroups(49), Some("few_workgroups")),
        (all_units_at(1.0).of_workgroups(50), Some("latency_bound")),
        (all_units_at(0.0).taking(9.9), Some("short_dispatch")),
        (all_units_at(0.0).taking(10.1), Some("latency_bound")),
    ];
    for (rule, counter, one) in UNITS {
        cases.push((all_units_at(49.0).counting(&[(counter, 51.0 * one)]), Some(rule)));
        cases.push((all_units_at(90.0).counting(&[(counter, 91.0 * one)]), Some(rule)));
    }
    gives_verdicts(GFX942, &cases);
}

#[test]
fn a_unit_that_alone_was_counted_must_be_near_its_limit_and_credible() {
    let flops = |percent: f64| launch("").counting(&[("SQ_INSTS_VALU_MFMA_MOPS_F16", 4.0 * percent * PERCENT)]);
    let reads_alone = |percent: f64| {
        let mut launch = reading(launch(""), percent);
        launch.counts.retain(|(name, _)| !name.contains("WRREQ"));
        launch
    };
    let cases = [
        (flops(73.0), Some("flop_bound")),
        (flops(71.0), None),
        (reads_alone(65.0), Some("memory_read_bound")),
        (reads_alone(63.0), None),
        (reading(launch(""), 120.0), Some("memory_bound")),
        (reading(launch(""), 172.0), None),
        (reading(all_units_at(60.0), 245.0), None),
    ];
    gives_verdicts(GFX942, &cases);
}

#[test]
fn the_address_and_data_units_are_loaded_by_their_work_and_not_by_their_waiting() {
    let units = |address: f64, data: f64, stall: f64| {
        let counts = [("TA_TA_BUSY", address), ("TD_TD_BUSY", data), ("TD_TC_STALL", stall)];
        all_units_at(30.0).counting(&counts.map(|(name, percent)| (name, percent * PERCENT)))
    };
    let waiting = units(100.0, 100.0, 99.0).counting(&[("TA_BUSY_max", CYCLES)]);
    let cases = [
        (units(68.0, 62.0, 10.0), Some("address_bound")),
        (units(62.0, 68.0, 10.0), Some("data_bound")),
        (waiting, Some("latency_bound")),
    ];
    gives_verdicts(GFX942, &cases);
}

#[test]
fn a_verdict_of_latency_says_what_the_waves_wait_for() {
    let waits = |load: f64, data: f64, issue: f64| {
        all_units_at(load).counting(&[("SQ_WAVE_CYCLES", 100.0), ("SQ_WAIT_ANY", data), ("SQ_WAIT_INST_ANY", issue)])
    };
    let cases = [
        (waits(1.0, 90.0, 5.0), Some("memory_latency")),
        (waits(30.0, 90.0, 5.0), Some("data_latency")),
        (waits(30.0, 20.0, 60.0), Some("issue_latency")),
        (waits(30.0, 20.0, 20.0), Some("few_waves")),
    ];
    gives_verdicts(GFX942, &cases);
}

#[test]
fn the_sdks_derived_counters_are_judged() {
    let only = |name, value| launch("").counting(&[(name, value)]);
    let cases = [
        (only("MfmaUtil", 86.5), Some("matrix_bound")),
        (only("VALUBusy", 81.0), Some("vector_bound")),
        (only("VALUBusy", 79.0), None),
        (only("MemUnitBusy", 81.0), Some("memory_unit_bound")),
        (only("TOTAL_64_OPS", 256.0 * 80.0 * PERCENT), Some("flop_bound")),
        (only("FetchSize", 70.0 * 16e3), Some("memory_read_bound")),
    ];
    // A metric has one formula for a whole recording, so each case is one of its own.
    for case in cases {
        gives_verdicts(GFX90A, &[case]);
    }
    tells_apart("lds_bank_conflicts", GFX942, only("LDSBankConflict", 5.1), &[only("LDSBankConflict", 0.9)]);
    let lanes = |active| only("VALUBusy", 70.0).counting(&[("VALUUtilization", active)]);
    tells_apart("divergence", GFX942, lanes(50.0), &[lanes(90.0)]);
    assert_eq!(metric(GFX950, only("TCC_EA0_RDREQ_DRAM_32B_sum", 10.0), "hbm_read_bytes")["value"], 320.0);
}

#[test]
fn rdna_is_bound_by_compute_unless_its_counter_saturated() {
    let simd_cycles = |name, count| launch("").counting(&[("GRBM_GUI_ACTIVE", CYCLES), (name, count)]);
    let issuing = |percent: f64| simd_cycles("SQ_INSTS_VALU", percent / 100.0 * 192.0 * CYCLES);
    gives_verdicts(GFX1100, &[(issuing(73.0), Some("vector_issue_bound")), (issuing(71.0), None)]);
    gives_verdicts(GFX1201, &[(simd_cycles("SQ_INST_CYCLES_VALU", 0.81 * 128.0 * CYCLES), Some("vector_bound"))]);

    // All 32 WGPs stopped at their ceiling, which would pass for 90%.
    let counts = [("GRBM_GUI_ACTIVE", 600.0 * CYCLES), ("SQ_INST_CYCLES_VALU", 32.0 * f64::from(u32::MAX))];
    let saturated = launch("").taking(600e3).counting(&counts);
    assert_eq!(metric(GFX1201, saturated.clone(), "valu_utilisation")["status"], "FIELD_STATUS_SATURATED");
    gives_verdicts(GFX1201, &[(saturated, None)]);
}

#[test]
fn a_value_that_is_only_a_bound_says_so_and_gives_no_false_verdict() {
    let writes = launch("").counting(&[("GL2C_EA_WRREQ", 2.4e6), ("GL2C_EA_RDREQ", 1.0)]);
    let writes =
        writes.counting(&["GL2C_EA_RDREQ_32B", "GL2C_EA_RDREQ_64B", "GL2C_EA_RDREQ_128B"].map(|name| (name, 0.0)));
    let bytes = metric(GFX1201, writes.clone(), "hbm_write_bytes");
    assert_eq!([&bytes["value"], &bytes["flags"]], [&json!(614.4e6), &json!(["FIELD_FLAG_UPPER_BOUND"])]);
    gives_verdicts(GFX1201, &[(writes, None)]);

    for (precision, flags) in [("F32", json!(["FIELD_FLAG_LOWER_BOUND"])), ("F64", json!([]))] {
        let mut sums = launch("");
        sums.counts
            .extend(["ADD", "MUL", "TRANS", "FMA"].map(|kind| (format!("SQ_INSTS_VALU_{kind}_{precision}"), 5.0)));
        assert_eq!(metric(GFX942, sums, &format!("valu_{}_rate", precision.to_lowercase()))["flags"], flags);
    }
}

#[test]
fn a_zero_of_rdna_is_suspect_unless_other_counts_show_a_stable_power_state() {
    let flags = |gpu, writes| {
        metric(gpu, launch("").counting(&[("FETCH_SIZE", 0.0), ("WRITE_SIZE", writes)]), "hbm_read_bytes")["flags"]
            .clone()
    };
    assert_eq!(flags(GFX1100, 0.0), json!(["FIELD_FLAG_SUSPECT_ZERO"]));
    assert_eq!([flags(GFX1100, 5.0), flags(GFX942, 0.0)], [json!([]), json!([])]);
}
