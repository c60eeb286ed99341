//! A program that ends well alone ends well under `run --once`, whatever it does and whichever ROCm it brings.
//!
//! The double aborts wherever the real SDK would crash or hang, so a status of 0 is half of each test.

use std::fs;

use rocpmc_double::{APP, Gpu, Install, Release};
use serde_json::json;

use crate::once::{EACH_SECOND, ONCE, assert_near, column, mi300x, profile};
use crate::report::value;
use crate::support::{Ran, Sandbox, definitions};

#[test]
fn kernels_that_are_in_flight_at_exit_are_waited_for_and_counted() {
    let sandbox = mi300x();
    profile(&sandbox, "async slow=100 k rounds=6 exit=3").exits(3);
    let report = sandbox.json("report out");
    assert_eq!(column(&report, "dispatches"), json!([6]));
    assert_near(value(&report, 0, "TCC_READ", "Total"), 6.0 * EACH_SECOND);
}

#[test]
fn workers_that_fork_before_they_use_a_gpu_each_have_all_their_dispatches() {
    let report = profile(&mi300x(), "push=worker fork k rounds=4").succeeds().json();
    assert_eq!(column(&report, "dispatches"), json!([4, 4]));
    assert_near(value(&report, 0, "TCC_READ", "Total"), 4.0 * EACH_SECOND);
}

#[test]
fn a_child_of_a_process_that_has_used_a_gpu_can_exit() {
    let report = profile(&mi300x(), "k rounds=4 fork-and-exit k rounds=2").succeeds().json();
    assert_eq!((column(&report, "dispatches"), &report["warnings"]), (json!([6]), &json!([])));
}

#[test]
fn a_signal_ends_the_program_as_it_would_alone_and_loses_no_dispatch() {
    for signal in [1, 2, 15] {
        let ran = profile(&mi300x(), &format!("k rounds=3000 raise={signal} k rounds=1")).exits(128 + signal);
        assert_eq!(column(&ran.json(), "dispatches"), json!([3000]));
        assert!(!ran.stderr.contains("last moments"), "{}", ran.stderr);
    }
    let ignoring = format!("{ONCE} --format json -- sh -c 'trap \"\" TERM; exec {APP} k rounds=2 raise=15 k rounds=2'");
    assert_eq!(column(&mi300x().run(&ignoring).succeeds().json(), "dispatches"), json!([4]));
}

#[test]
fn a_signal_handler_may_call_exit_in_the_middle_of_a_launch() {
    let ran = profile(&mi300x(), "first rounds=4 exit-after=300 slots=16 slow=1 threads=1 k rounds=100000000");
    assert_eq!(column(&ran.succeeds().json(), "name").as_array().unwrap().len(), 2);
}

#[test]
fn graphs_neither_delay_the_exit_nor_overtake_each_other_in_a_small_queue() {
    let report = profile(&mi300x(), "slots=32 graph slow=1 a:256:3 b:256:2 c:256:1 rounds=40").succeeds().json();
    assert_eq!((column(&report, "dispatches"), &report["warnings"]), (json!([40, 40, 40]), &json!([])));
}

#[test]
fn kernels_that_share_a_name_keep_their_own_registers() {
    let sandbox = mi300x();
    profile(&sandbox, "tuned:256:1:0:64 tuned:512:2:0:128 rounds=4").succeeds();
    let report = sandbox.json("report out --by shape vector_registers");
    assert_eq!(column(&report, "grid_size"), json!([512.0, 256.0]));
    assert_eq!(
        [0, 1].map(|kernel| report["kernels"][kernel]["metrics"][0]["values"][0]["value"].as_f64()),
        [Some(128.0), Some(64.0)]
    );
}

/// Runs the program with the ROCm in `wheel`, which `strip` has changed, while rocpmc has the sandbox's own.
fn with_own_rocm(release: Release, strip: &str, steps: &str) -> Ran {
    let sandbox = mi300x();
    let wheel = Install::new(definitions(&["gfx942"])).release(release).gpu(Gpu::mi300x()).rate("TCC_HIT", 9e6);
    wheel.write_to(sandbox.path("wheel")).unwrap();
    let stripped = sandbox.path("wheel").join(strip);
    fs::remove_dir_all(&stripped).or_else(|_| fs::remove_file(&stripped)).unwrap();
    let own = format!("ROCM_PATH={}", sandbox.path("wheel").display());
    sandbox.run(&format!("{ONCE} --format json -- env {own} {APP} {steps}"))
}

#[test]
fn a_program_is_counted_with_its_own_sdk_even_if_that_has_no_definitions() {
    for (release, steps) in
        [(Release::Rocm70, "k rounds=4"), (Release::Rocm714, "k rounds=4"), (Release::Rocm714, "linked-sdk k rounds=4")]
    {
        let report = with_own_rocm(release, "share", steps).succeeds().json();
        assert_near(value(&report, 0, "l2_hit_rate", "Value"), 90.0);
    }
}

#[test]
fn a_program_whose_runtime_has_no_sdk_runs_on_after_one_line() {
    let ran = with_own_rocm(Release::Rocm714, "lib/librocprofiler-sdk.so.1", "k rounds=4 packets exit=7");
    let ran = ran.exits(7).tells("wheel/lib, has no rocprofiler-sdk").tells("4\n");
    assert_eq!(ran.stderr.matches("counting is off").count(), 1, "{}", ran.stderr);
}

#[test]
fn the_sdk_that_the_user_names_is_kept() {
    let sandbox: Sandbox = mi300x();
    let sdk = sandbox.path("rocm/lib/librocprofiler-sdk.so.1");
    let mut command =
        sandbox.command(&format!("{ONCE} -- sh -c 'echo $ROCPROFILER_REGISTER_LIBRARY; exec {APP} k rounds=2'"));
    Ran::of(command.env("ROCPROFILER_REGISTER_LIBRARY", &sdk)).succeeds().prints(sdk.to_str().unwrap());
}
