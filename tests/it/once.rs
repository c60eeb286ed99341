//! `rocpmc run --once`, with the real library file in a program of the test double.

use std::fs;

use rocpmc_double::{APP, Fault, Gpu, Install, Release, When};
use serde_json::{Value, json};

use crate::report::{field, value};
use crate::support::{Ran, Sandbox, definitions};
use crate::turns_simulation::{Case, Load, median_error, share_covered};

/// It takes two passes, of which the first has the metric.
pub const ONCE: &str = "run --once -d out l2_hit_rate --together TCC_READ,TCC_WRITE,TCC_ATOMIC,TCC_REQ";
/// What the 128 instances of a TCC counter count in a second.
pub const EACH_SECOND: f64 = 128e6;

pub fn host(change: impl FnOnce(Install) -> Install) -> Sandbox {
    let install = Install::new(definitions(&["gfx942", "gfx90a", "gfx1100"])).release(Release::Rocm714);
    let sandbox = Sandbox::new();
    sandbox.install(&change(install.rate("TCC_HIT", 3e6)));
    sandbox
}

pub fn mi300x() -> Sandbox {
    host(|install| install.gpu(Gpu::mi300x()))
}

pub fn profile(sandbox: &Sandbox, steps: &str) -> Ran {
    sandbox.run(&format!("{ONCE} --format json -- {APP} {steps}"))
}

pub fn column(report: &Value, name: &str) -> Value {
    report["kernels"].as_array().unwrap().iter().map(|kernel| kernel[name].clone()).collect()
}

#[track_caller]
pub fn assert_near(found: f64, expected: f64) {
    assert!((found / expected - 1.0).abs() < 1e-9, "{found} is not {expected}");
}

#[test]
fn a_loop_as_long_as_the_plan_shows_every_kernel_every_pass() {
    let report = profile(&mi300x(), "big:4096:4 small:1024:1 rounds=6").succeeds().json();
    assert_eq!((column(&report, "name"), column(&report, "dispatches")), (json!(["big", "small"]), json!([6, 6])));
    assert_eq!((column(&report, "seconds"), &report["warnings"]), (json!([24.0, 6.0]), &json!([])));
    for (kernel, seconds) in [(0, 24.0), (1, 6.0)] {
        assert_near(value(&report, kernel, "l2_hit_rate", "Value"), 75.0);
        assert_near(value(&report, kernel, "TCC_READ", "Total"), seconds * EACH_SECOND);
        let total = field(&report, kernel, "TCC_READ", "Total");
        assert!(total["error"].is_f64() && total["flags"] == json!(["FIELD_FLAG_SCALED"]), "{total}");
    }
}

#[test]
fn a_long_run_is_tallied_whole_and_its_shapes_keep_their_weights() {
    let sandbox = mi300x();
    let report = profile(&sandbox, "k:1024:1 rounds=50000 k:65536:100 rounds=10").succeeds().json();
    assert_eq!(column(&report, "dispatches"), json!([50_010]));
    assert_near(report["kernels"][0]["seconds"].as_f64().unwrap(), 51_000.0);
    assert!(report["kernels"][0]["seconds_error"].is_null());
    assert_near(value(&report, 0, "TCC_READ", "Total"), 51_000.0 * EACH_SECOND);
    assert_near(value(&report, 0, "TCC_READ", "Avg"), 51_000.0 * EACH_SECOND / 50_010.0);
    assert_near(value(&report, 0, "TCC_READ", "Max"), 100.0 * EACH_SECOND);
    assert_eq!(column(&sandbox.json("report out --by shape"), "dispatches"), json!([50_000, 10]));
    let counted = sandbox.json("report out --by dispatch l2_hit_rate");
    let numbers: Vec<u64> = serde_json::from_value(column(&counted, "dispatch")).unwrap();
    assert!(numbers.len() < 1000 && numbers.iter().any(|number| (45_000..50_000).contains(number)));
}

#[test]
fn a_kernel_with_too_few_dispatches_shows_the_pass_that_says_most() {
    let ran =
        profile(&mi300x(), "rare rounds=1").succeeds().tells("too few dispatches for every metric of rare (1 of 2");
    let report = ran.json();
    assert_eq!(value(&report, 0, "l2_hit_rate", "Value"), 75.0);
    assert!(field(&report, 0, "l2_hit_rate", "Value")["error"].is_null());
    assert_eq!(field(&report, 0, "TCC_READ", "Total")["status"], "FIELD_STATUS_NOT_COLLECTED");
}

#[test]
fn one_slow_dispatch_among_few_does_not_change_what_the_others_stand_for() {
    // Only the second pass has TCC_READ, and so it never sees the first dispatch. The double's waves follow time, so they are left out.
    let sandbox = host(|install| install.gpu(Gpu::mi300x()).rate("SQ_WAVES", 0.0));
    let report = profile(&sandbox, "k:1024:9 rounds=1 k:1024:1 rounds=5").succeeds().json();
    let mean = field(&report, 0, "TCC_READ", "Avg");
    assert!(mean["value"] == EACH_SECOND && mean["error"].as_f64().unwrap() > 0.0, "{mean}");
}

#[test]
fn a_change_within_the_error_of_estimates_has_not_moved_and_fails_no_gate() {
    // Each pass sees one dispatch, so nothing but the estimates' own error tells how little that says.
    let sandbox = mi300x();
    for (folder, seconds) in [("a", 10), ("b", 11)] {
        let command = ONCE.replace("-d out", &format!("-d {folder}"));
        sandbox.run(&format!("{command} -- {APP} k:1024:{seconds} rounds=2")).succeeds();
    }
    let error_in = |folder| field(&sandbox.json(&format!("report {folder}")), 0, "TCC_READ", "Avg")["error"].as_f64();
    let kernel = &sandbox.run("diff a b TCC_READ --fail-if TCC_READ>+5% --format json").exits(4).json()["kernels"][0];
    let metric = &kernel["metrics"][0];
    assert_near(metric["relative"].as_f64().unwrap(), 0.1);
    assert_near(metric["error"].as_f64().unwrap(), error_in("a").unwrap().hypot(error_in("b").unwrap()));
    assert_eq!([&metric["has_moved"], &kernel["judgements"][0]["is_undecided"]], [false, true]);
}

#[test]
fn only_the_named_gpu_and_kernels_are_reported_and_another_architecture_is_left_alone() {
    let sandbox = host(|install| install.gpus(Gpu::mi300x(), 2).gpu(Gpu::mi210()));
    let app = format!("--format json -- {APP} a:256:1:0 b:256:2:1 c:256:3:1 d:256:4:2 rounds=2");
    let report = sandbox.run(&format!("run --once SQ_WAVES --device 1 --kernel '[^c]' {app}")).succeeds().json();
    assert_eq!(column(&report, "name"), json!(["b"]));
    let ran = sandbox.run(&format!("run --once SQ_WAVES --arch gfx942 {app}")).succeeds();
    assert_eq!(column(&ran.tells("GPU 2 is not counted").json(), "name"), json!(["c", "b", "a"]));
}

#[test]
fn a_counter_that_the_sdk_lacks_is_defined_for_it() {
    let report = mi300x().run(&format!("run --once SQ_INST_LEVEL_LDS_ACCUM --format json -- {APP} k rounds=1"));
    assert!(value(&report.succeeds().json(), 0, "SQ_INST_LEVEL_LDS_ACCUM", "Total") > 0.0);
}

#[test]
fn a_failure_turns_counting_off_with_one_line_and_the_program_runs_on() {
    for call in [
        "rocprofiler_create_context",
        "rocprofiler_configure_callback_tracing_service",
        "rocprofiler_configure_callback_dispatch_counting_service",
        "rocprofiler_query_available_agents",
        "rocprofiler_iterate_agent_supported_counters",
        "rocprofiler_create_counter_config",
    ] {
        let sandbox = host(|install| install.gpu(Gpu::mi300x()).fault(call, Fault::Status(1)));
        let ran = sandbox.run(&format!("{ONCE} --mock mi300x -- {APP} k rounds=9 exit=7")).exits(7).tells(call);
        assert_eq!(ran.stderr.matches("counting is off").count(), 1, "{}", ran.stderr);
    }
    let ran = mi300x().run(&format!("{ONCE} -- sh -c 'rmdir out/once; exec {APP} k rounds=9'"));
    ran.exits(3).tells("cannot write in").tells("nothing was recorded");
}

#[test]
fn counts_that_never_come_are_not_zero() {
    let when = When::default().counter("TCC_READ");
    let sandbox = host(|install| install.gpu(Gpu::mi300x()).fault_when("records_of_dispatch", when, Fault::NoRecords));
    let report = profile(&sandbox, "k rounds=8").succeeds().json();
    assert_eq!(column(&report, "dispatches"), json!([8]));
    assert_eq!(field(&report, 0, "TCC_READ", "Total")["status"], "FIELD_STATUS_NOT_COLLECTED");
}

#[test]
fn each_channel_has_its_own_count_and_the_set_diagnose_finds_the_busiest() {
    let sandbox = host(|install| install.gpu(Gpu::mi300x()).rate("TCC_REQ[17]", 1e9).rate("TCC_REQ[127]", 5e6));
    let ran = sandbox.run(&format!("run --once -d out --set diagnose --format json -- {APP} k:1048576:2 rounds=8"));
    let report = ran.succeeds().json();
    assert_near(value(&report, 0, "l2_imbalance", "Value"), 1000.0 / (1131.0 / 128.0));
    assert!(report["kernels"][0]["findings"].to_string().contains("uneven_l2_channels"), "{report}");
    assert_eq!(report["kernels"][0]["open_rules"], json!([]));
    let channels = sandbox.json("report out 'TCC_REQ[1]' 'TCC_REQ[16]' 'TCC_REQ[17]' 'TCC_REQ[127]'");
    for (channel, each_second) in [(1, 1e6), (16, 1e6), (17, 1e9), (127, 5e6)] {
        assert_near(value(&channels, 0, &format!("TCC_REQ[{channel}]"), "Total"), 16.0 * each_second);
    }
}

#[test]
fn a_file_that_is_cut_short_opens_and_a_damaged_or_newer_one_is_refused() {
    let sandbox = mi300x();
    profile(&sandbox, "k rounds=8").succeeds();
    let path = fs::read_dir(sandbox.path("out/once")).unwrap().next().unwrap().unwrap().path();
    let whole = fs::read(&path).unwrap();
    fs::write(&path, &whole[..whole.len() - 9]).unwrap();
    assert_near(value(&sandbox.json("report out"), 0, "l2_hit_rate", "Value"), 75.0);
    fs::write(&path, String::from_utf8_lossy(&whole).as_bytes()).unwrap();
    sandbox.run("report out").exits(2).tells("damaged");
    // The tally's number of dispatches has eight bytes, and this makes it 2^62 more.
    let mut absurd = whole.clone();
    absurd[whole.windows(8).position(|bytes| bytes == 8_u64.to_le_bytes()).unwrap() + 7] = 0x40;
    fs::write(&path, absurd).unwrap();
    sandbox.run("report out").exits(2).tells("damaged");
    fs::write(&path, [&whole[..16], &[3], &whole[17..]].concat()).unwrap();
    sandbox.run("report out").exits(2).tells("version 3");
}

#[test]
fn an_unstable_power_state_is_told_before_the_program_runs() {
    let sandbox = host(|install| install.gpu(Gpu::rx7900xtx()));
    let level = "host/sys/class/drm/renderD128/device/power_dpm_force_performance_level";
    let command = format!("run --once SQ_WAVES -- {APP} k rounds=1");
    sandbox.write(level, "auto\n");
    sandbox.run(&command).tells("GPU 0: the GPU's power state is `auto`");
    sandbox.write(level, "profile_standard\n");
    assert!(!sandbox.run(&command).succeeds().stderr.contains("power state is"));
}

#[test]
fn what_the_library_cannot_do_is_refused_before_the_program_runs() {
    let sandbox = mi300x();
    sandbox.write("job.yaml", "jobs:\n- {pmc: [SQ_WAVES], kernel_iteration_range: '[1-2]'}");
    sandbox.run("run --once -i job.yaml -- touch ran").exits(2).tells("kernel_iteration_range");
    sandbox.run("run --once -d a:b -- touch ran").exits(2).tells("colon");
    sandbox.run("run --once -d dry --dry-run -- touch ran").succeeds().prints("ROCP_TOOL_LIBRARIES=");
    assert!(!sandbox.path("ran").exists() && !sandbox.path("dry").exists());
}

#[test]
fn estimates_are_close_and_their_errors_cover_the_truth() {
    for (load, dispatches, limit) in [
        (Load::Varied, 130, 0.028),
        (Load::Varied, 12, 0.11),
        (Load::Periodic, 130, 0.11),
        (Load::Independent, 130, 0.1),
        (Load::Drifting, 1000, 0.028),
    ] {
        let outcome = Case { load, dispatches, gpus: 1 }.simulate(40);
        assert!(median_error(&outcome.means) < limit, "{dispatches}: {}", median_error(&outcome.means));
        for estimates in [&outcome.means, &outcome.means_of_hits, &outcome.percentages] {
            assert!(share_covered(estimates) >= 0.9, "{dispatches}: {}", share_covered(estimates));
        }
        assert_eq!((outcome.impossible_percentages(), outcome.dropped_kernels), (0, 0));
    }
}
