//! Each built-in finding, on made-up counts on both sides of each of its thresholds.

use rocpmc_analysis::report::Query;
use serde_json::{Value, json};

use crate::made_up::{CYCLES, GFX90A, GFX942, GFX950, GFX1100, Launch, PERCENT, launch, record};
use crate::support::{Sandbox, column, each};

/// What an MI300X can read in a millisecond, in percent, as requests of 64 bytes.
const PERCENT_OF_MEMORY: f64 = 5.3248e9 / 100.0 / 64.0;

/// The report of each of `launches`, each as a kernel of its own.
pub fn reports(gpu: &str, launches: impl IntoIterator<Item = Launch>) -> Vec<Value> {
    let named = |(number, launch): (usize, Launch)| Launch { name: format!("k{number:02}"), ..launch };
    let sandbox = Sandbox::new();
    record(&sandbox, "out", gpu, &launches.into_iter().enumerate().map(named).collect::<Vec<_>>());
    // Kernels that are picked out have their findings whatever their share of the time.
    let query = Query { kernel: Some("k".parse().unwrap()), ..Query::default() };
    let mut kernels: Vec<Value> = each(&sandbox.report("out", query)["kernels"]).cloned().collect();
    kernels.sort_by_key(|kernel| kernel["name"].to_string());
    kernels
}

/// `rule` finds fault with `faulty`, and with none of `sound`. Returns the finding.
#[track_caller]
pub fn tells_apart(rule: &str, gpu: &str, faulty: Launch, sound: &[Launch]) -> Value {
    let kernels = reports(gpu, [&[faulty], sound].concat());
    for kernel in &kernels[1..] {
        let found = column(&kernel["findings"], "id");
        assert!(!found.contains(&rule) && !each(&kernel["open_rules"]).any(|open| open == rule), "{kernel}");
    }
    let finding = each(&kernels[0]["findings"]).find(|finding| finding["id"] == rule).cloned();
    let finding = finding.unwrap_or_else(|| panic!("{}", kernels[0]));
    assert!(finding["advice"] != "" && each(&finding["evidence"]).all(|figure| figure["value"].is_number()));
    finding
}

/// The first field of the metric `id` for `launch`.
pub fn metric(gpu: &str, launch: Launch, id: &str) -> Value {
    each(&reports(gpu, [launch])[0]["metrics"]).find(|metric| metric["id"] == id).unwrap()["values"][0].clone()
}

fn gain_in_percent(finding: &Value) -> f64 {
    (100.0 * finding["most_gain"].as_f64().unwrap()).round()
}

pub fn busy() -> Launch {
    launch("").counting(&[("GRBM_GUI_ACTIVE", 8.0 * CYCLES)])
}

pub fn reading(launch: Launch, percent_of_peak: f64) -> Launch {
    let none = ["TCC_EA0_RDREQ_32B", "TCC_BUBBLE", "TCC_EA0_WRREQ", "TCC_EA0_WRREQ_64B"].map(|name| (name, 0.0));
    launch.counting(&none).counting(&[("TCC_EA0_RDREQ", percent_of_peak * PERCENT_OF_MEMORY)])
}

fn waiting(percent: f64) -> Launch {
    busy().counting(&[("SQ_WAVE_CYCLES", 100.0), ("SQ_WAIT_ANY", percent)])
}

#[test]
fn bank_conflicts_count_if_they_take_time_or_most_of_the_lds() {
    let lds = |conflicts: f64, active: f64| {
        busy().counting(&[("SQ_LDS_BANK_CONFLICT", conflicts * PERCENT), ("SQ_LDS_IDX_ACTIVE", active * PERCENT)])
    };
    let finding = tells_apart("lds_bank_conflicts", GFX942, lds(5.1, 60.0), &[lds(4.9, 60.0)]);
    assert_eq!(gain_in_percent(&finding), 5.0);
    tells_apart("lds_bank_conflicts", GFX942, lds(1.1, 4.0), &[lds(1.1, 4.5), lds(0.9, 1.0)]);
    // One workgroup has one CU's cycles to lose.
    let finding = tells_apart("lds_bank_conflicts", GFX942, lds(0.4, 0.5).of_workgroups(1), &[lds(0.4, 0.5)]);
    assert_eq!(gain_in_percent(&finding), 40.0);
    let rdna = |conflicts| launch("").counting(&[("SQC_LDS_BANK_CONFLICT", conflicts), ("SQC_LDS_IDX_ACTIVE", 100.0)]);
    tells_apart("lds_bank_conflicts", GFX1100, rdna(26.0), &[rdna(24.0)]);
}

#[test]
fn unaligned_lds_accesses_are_a_finding_and_no_bandwidth() {
    let lds = |stalls: f64, active: f64| {
        let counts = [("SQ_LDS_UNALIGNED_STALL", stalls), ("SQ_LDS_BANK_CONFLICT", 0.0), ("SQ_LDS_IDX_ACTIVE", active)];
        busy().counting(&counts.map(|(name, percent)| (name, percent * PERCENT)))
    };
    let finding = tells_apart("lds_unaligned_access", GFX942, lds(50.0, 60.0), &[lds(4.9, 60.0), lds(0.9, 1.0)]);
    assert_eq!(gain_in_percent(&finding), 50.0);
    let bandwidth = |launch| metric(GFX942, launch, "lds_bandwidth");
    assert_eq!(bandwidth(lds(50.0, 60.0)), bandwidth(lds(0.0, 10.0)));
    let mut without_stalls = lds(0.0, 10.0);
    without_stalls.counts.retain(|(name, _)| !name.contains("UNALIGNED"));
    assert_eq!(bandwidth(without_stalls)["flags"], json!(["FIELD_FLAG_UPPER_BOUND"]));
}

#[test]
fn accesses_are_uncoalesced_beyond_what_wide_contiguous_ones_take() {
    let lookups = |each: f64, percent_of_peak: f64| {
        let lookups = percent_of_peak * PERCENT;
        launch("").counting(&[("TCP_TOTAL_CACHE_ACCESSES", lookups), ("TA_TOTAL_WAVEFRONTS", lookups / each)])
    };
    let sound = [lookups(23.0, 50.0), lookups(16.0, 50.0), lookups(64.0, 0.9)];
    tells_apart("uncoalesced_access", GFX942, lookups(25.0, 1.1), &sound);
}

#[test]
fn atomics_are_contended_if_they_take_twice_a_read() {
    let atomics = |latency: f64, in_flight: f64| {
        launch("").counting(&[
            ("TCC_EA0_RDREQ", 10.0),
            ("TCC_EA0_RDREQ_LEVEL", 4000.0),
            ("TCC_EA0_ATOMIC", 1000.0),
            ("TCC_EA0_ATOMIC_LEVEL", 1000.0 * latency),
            ("SQ_WAVE_CYCLES", 250.0 * latency / in_flight),
        ])
    };
    let none = launch("").counting(&[("TCC_EA0_ATOMIC", 0.0), ("TCC_EA0_ATOMIC_LEVEL", 0.0)]);
    tells_apart("atomic_contention", GFX942, atomics(810.0, 0.06), &[atomics(790.0, 9.0), atomics(9000.0, 0.04), none]);
}

#[test]
fn atomics_that_end_in_l2_are_contended_if_they_crowd_one_channel() {
    let atomics = |percent: f64, of_that: f64| {
        launch("").in_channels("TCC_ATOMIC", 32, percent * CYCLES / 100.0, of_that * percent * CYCLES / 100.0)
    };
    tells_apart("atomic_contention", GFX90A, atomics(2.1, 0.22), &[atomics(1.9, 0.0), atomics(50.0, 0.23)]);
}

#[test]
fn a_grid_is_too_small_if_a_quarter_of_the_compute_units_get_nothing_for_long() {
    let small = launch("").of_workgroups(74);
    let sound = [launch("").of_workgroups(75), reading(small.clone(), 65.0), small.clone().taking(19.0)];
    assert_eq!(gain_in_percent(&tells_apart("grid_too_small", GFX942, small, &sound)), 26.0);
    // No grid would get rid of the launch itself.
    let finding = tells_apart("grid_too_small", GFX942, launch("").of_workgroups(4).taking(20.0), &[]);
    assert_eq!(gain_in_percent(&finding), 72.0);
    tells_apart("grid_too_small", GFX1100, launch("").of_workgroups(35), &[launch("").of_workgroups(36)]);
}

#[test]
fn a_tail_leaves_compute_units_idle_in_a_kernel_that_could_fill_them() {
    let active = |percent: f64, microseconds: f64| {
        let counts = [("GRBM_GUI_ACTIVE", 8.0 * CYCLES), ("SQ_BUSY_CU_CYCLES", percent * PERCENT)];
        launch("").taking(microseconds).counting(&counts.map(|(name, count)| (name, count * microseconds / 1000.0)))
    };
    let sound = [active(76.0, 1000.0), active(50.0, 99.0), active(50.0, 1000.0).of_workgroups(99)];
    assert_eq!(gain_in_percent(&tells_apart("long_tail", GFX942, active(74.0, 101.0), &sound)), 26.0);
}

#[test]
fn registers_limit_occupancy_only_where_more_waves_would_help() {
    let with = |registers, launch| Launch { registers, ..launch };
    let sound = [
        with(96, waiting(90.0)),
        with(128, waiting(49.0)),
        with(128, waiting(90.0)).of_workgroups(400),
        with(128, waiting(90.0)).counting(&[("SQ_VALU_MFMA_BUSY_CYCLES", 4.0 * 61.0 * PERCENT)]),
        with(128, Launch { lds: 32768, ..waiting(90.0) }),
    ];
    let finding = tells_apart("occupancy_limited_by_registers", GFX942, with(104, waiting(51.0)), &sound);
    assert_eq!(gain_in_percent(&finding), 50.0);
    tells_apart("occupancy_limited_by_registers", GFX1100, with(176, waiting(90.0)), &[with(168, waiting(90.0))]);
}

#[test]
fn lds_limits_occupancy_only_where_more_waves_would_help() {
    let with = |lds, launch| Launch { lds, ..launch };
    let sound = [with(12800, waiting(90.0)), with(32768, waiting(49.0)), with(32768, reading(waiting(90.0), 61.0))];
    tells_apart("occupancy_limited_by_lds", GFX942, with(13312, waiting(51.0)), &sound);
    tells_apart("occupancy_limited_by_lds", GFX950, with(32768, waiting(51.0)), &[with(32000, waiting(90.0))]);
    tells_apart("occupancy_limited_by_lds", GFX1100, with(26112, waiting(51.0)), &[with(25600, waiting(90.0))]);
}

#[test]
fn any_scratch_is_pointed_out() {
    tells_apart("scratch_spills", GFX942, Launch { scratch: 4, ..launch("") }, &[launch("")]);
}

#[test]
fn divergence_counts_if_the_idle_lanes_cost_time() {
    let lanes = |active: f64, utilisation: f64| {
        let cycles = utilisation * PERCENT;
        busy().counting(&[("SQ_ACTIVE_INST_VALU", cycles), ("SQ_THREAD_CYCLES_VALU", 0.64 * active * cycles)])
    };
    let finding = tells_apart("divergence", GFX942, lanes(74.0, 78.0), &[lanes(76.0, 90.0), lanes(74.0, 76.0)]);
    assert_eq!(gain_in_percent(&finding), 20.0);
}

#[test]
fn matrix_units_are_idle_beside_many_multiply_adds_on_reused_data() {
    let arithmetic = |fused: f64, matrix: f64| {
        busy().counting(&[
            ("SQ_INSTS_VALU_FMA_F16", 0.0),
            ("SQ_INSTS_VALU_FMA_F32", fused * PERCENT),
            ("SQ_INSTS_VALU_FMA_F64", 0.0),
            ("SQ_VALU_MFMA_BUSY_CYCLES", 4.0 * matrix * PERCENT),
            ("SQ_LDS_IDX_ACTIVE", 26.0 * PERCENT),
            ("TCP_TOTAL_CACHE_ACCESSES", 39.0 * PERCENT),
        ])
    };
    let in_registers = arithmetic(50.0, 0.0).counting(&[("SQ_LDS_IDX_ACTIVE", 24.0 * PERCENT)]);
    let sound = [arithmetic(9.0, 0.0), arithmetic(50.0, 1.1), reading(arithmetic(50.0, 0.0), 65.0), in_registers];
    tells_apart("matrix_units_idle", GFX942, arithmetic(11.0, 0.9), &sound);
}

#[test]
fn l2_channels_are_uneven_if_a_busy_one_has_twice_its_share() {
    let requests = |busiest: f64, others: f64| {
        launch("").in_channels("TCC_REQ", 128, busiest * CYCLES / 100.0, others * CYCLES / 100.0)
    };
    tells_apart("uneven_l2_channels", GFX942, requests(26.0, 12.5), &[requests(26.0, 13.0), requests(24.0, 1.0)]);
}

#[test]
fn the_share_of_the_flop_peak_agrees_with_the_peak_of_each_rate() {
    let kinds = ["ADD_F16", "ADD_F32", "ADD_F64", "MFMA_MOPS_BF16", "MFMA_MOPS_F16", "MFMA_MOPS_F32", "MFMA_MOPS_F64"];
    for (gpu, more) in [(GFX90A, &[][..]), (GFX942, &["MFMA_MOPS_F8"]), (GFX950, &["MFMA_MOPS_F8", "MFMA_MOPS_F6F4"])] {
        let only = |kind: &&str| {
            let mut launch = launch("").counting(&[(&format!("SQ_INSTS_VALU_{kind}"), PERCENT)]);
            if let Some(precision) = kind.strip_prefix("ADD_") {
                launch
                    .counts
                    .extend(["MUL", "TRANS", "FMA"].map(|other| (format!("SQ_INSTS_VALU_{other}_{precision}"), 0.0)));
            }
            launch
        };
        for kernel in reports(gpu, kinds.iter().chain(more).map(only)) {
            let is_the_rate = |metric: &&Value| metric["unit"] == "FLOP/s" && metric["values"][0]["value"].is_number();
            let rate = &each(&kernel["metrics"]).find(is_the_rate).unwrap()["values"];
            let expected = 100.0 * rate[0]["value"].as_f64().unwrap() / rate[1]["value"].as_f64().unwrap();
            assert!((kernel["figures"][0]["value"].as_f64().unwrap() / expected - 1.0).abs() < 1e-9, "{kernel}");
        }
    }
}
