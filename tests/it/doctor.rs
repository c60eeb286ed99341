//! `rocpmc doctor`, on hosts that each lack one thing.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use rocpmc_double::{Gpu, Install, Release};
use serde_json::Value;

use crate::sampling_support::{mi300x, value};
use crate::support::{Ran, Sandbox, definitions};

fn host(install: &Install) -> Sandbox {
    let sandbox = Sandbox::sampling(install);
    sandbox.write("host/dev/kfd", "");
    sandbox
}

/// Asserts the verdict of one check, that it has `words` in it and a fix, and the exit status that follows.
#[track_caller]
fn finds(sandbox: &Sandbox, check: &str, verdict: &str, words: &str) {
    let diagnosis = sandbox.run("doctor --format json").exits((verdict == "FAILURE").into()).json();
    let finding = diagnosis["findings"].as_array().unwrap().iter().find(|finding| finding["check"] == check).unwrap();
    assert!(finding["verdict"] == format!("VERDICT_{verdict}") && finding.to_string().contains(words), "{diagnosis:#}");
    assert_eq!(finding["fix"] == "", verdict == "OK");
}

#[test]
fn each_fault_of_the_install_is_named_with_a_fix() {
    finds(&host(&mi300x(1)), "device lock", "OK", "2 values measured on 1 GPU");
    finds(&Sandbox::new(), "library", "FAILURE", "not installed");
    finds(&host(&mi300x(1).release(Release::Rocm63)), "library", "FAILURE", "ROCm 6.3");
    finds(&host(&mi300x(1).without_definitions()), "definitions", "FAILURE", "counter_defs.yaml");
    let restricted = definitions(&["gfx942"])
        + "  firmware_restrictions: [{firmware_type: CP, min_version: 1000, affected_architectures: [gfx942]}]";
    finds(
        &host(&Install::new(restricted).release(Release::Rocm714).gpu(Gpu::mi300x())),
        "firmware",
        "WARNING",
        "asks for 1000",
    );
}

#[test]
fn each_fault_of_the_host_is_named_with_a_fix() {
    finds(&Sandbox::sampling(&mi300x(1)), "devices", "FAILURE", "/dev/kfd is missing");
    for release in [Release::Rocm70, Release::Rocm714] {
        let install = mi300x(1).release(release).gpu(Gpu::mi300x().with_unreadable_render_node());
        finds(&host(&install), "GPUs", "WARNING", "renderD129");
    }
    finds(
        &host(&Install::new(definitions(&["gfx1100"])).gpu(Gpu::rx7900xtx())),
        "power state",
        "FAILURE",
        "stable_std",
    );
    finds(&host(&mi300x(0).partitioned_gpus(Gpu::mi300x(), 1)), "partitions", "WARNING", "8 partitions");
    let sandbox = host(&mi300x(1));
    fs::remove_file(sandbox.path("host/proc/1/maps")).unwrap();
    finds(&sandbox, "profilers", "WARNING", "CAP_SYS_PTRACE");
    sandbox.write("host/proc/1/maps", "");
    sandbox.write("host/proc/2/stat", "2 (sh) S 1");
    finds(&sandbox, "profilers", "WARNING", "PID namespace");
    sandbox.write("host/proc/2/stat", "2 (kthreadd) S 0");
    finds(&sandbox, "profilers", "OK", "is given the GPU");
    let profiler = sandbox.machine().take_lock(0).unwrap();
    finds(&sandbox, "device lock", "WARNING", "another profiler");
    drop(profiler);
    sandbox.set_capable(false);
    finds(&sandbox, "CAP_PERFMON", "FAILURE", "systemctl");
}

#[test]
fn a_partitioned_host_passes_with_one_partition_of_each_gpu() {
    let sandbox = host(&mi300x(0).release(Release::Rocm714).partitioned_gpus(Gpu::mi300x(), 2));
    finds(&sandbox, "device lock", "OK", "on 2 GPUs");
    assert_eq!(sandbox.workers(), [[0], [8]]);
    let _daemon = sandbox.serve("");
    sandbox.run("doctor --self-test").succeeds();
}

#[test]
fn the_install_that_is_checked_is_the_services() {
    let sandbox = host(&mi300x(1));
    mi300x(1).release(Release::Rocm714).write_to(sandbox.path("configured")).unwrap();
    sandbox.write("rocpmc.toml", "rocm_path = 'configured'");
    let version = |arguments: &str| sandbox.json(&format!("doctor {arguments}"))["findings"][0]["detail"].to_string();
    assert!(version("--config rocpmc.toml").contains("1.3.2"));
    assert!(version("--config rocpmc.toml --rocm-path rocm").contains("1.0.0"));
    sandbox.run("doctor --config absent.toml").exits(2).tells("absent.toml");
    let _daemon = sandbox.serve("--rocm-path configured");
    assert!(version("").contains("1.3.2"));
}

#[test]
fn the_self_test_samples_every_builtin_set_and_names_no_gpu() {
    let sandbox = host(&mi300x(2));
    sandbox.run("doctor --self-test").succeeds().prints("self-test");
    let text = sandbox.read("rocpmc-self-test.json");
    let report: Value = serde_json::from_str(&text).unwrap();
    assert!(report["version"] == 1 && report["agents"][1]["arch"] == "gfx942" && !text.contains("GPU-"));
    for name in ["occupancy", "mfma_f8_rate", "vector_l1_hit_rate", "lds_utilisation", "arithmetic_intensity"] {
        assert!(value(&report["samples"][1], name)["value"].is_number(), "{name}");
    }
}

#[test]
fn with_no_daemon_it_is_the_installed_unit_that_must_see_profilers() {
    let sandbox = host(&mi300x(1));
    // Like root's maps on an older kernel, this file opens for root and not for CAP_PERFMON alone.
    fs::set_permissions(sandbox.path("host/proc/1/maps"), Permissions::from_mode(0o000)).unwrap();
    let verdict_with = |capabilities: &str| {
        let shown =
            format!("LoadState=loaded\nAmbientCapabilities={capabilities}\nCapabilityBoundingSet={capabilities}");
        let systemctl = sandbox.write("bin/systemctl", format!("#!/bin/sh\necho '{shown}'"));
        fs::set_permissions(systemctl, Permissions::from_mode(0o755)).unwrap();
        let diagnosis = Ran::of(sandbox.command("doctor --format json").env("PATH", sandbox.path("bin"))).json();
        let findings = diagnosis["findings"].as_array().unwrap();
        findings.iter().find(|finding| finding["check"] == "profilers").unwrap()["verdict"].clone()
    };
    assert_eq!(verdict_with("cap_perfmon"), "VERDICT_WARNING");
    assert_eq!(verdict_with("cap_sys_ptrace cap_perfmon"), "VERDICT_OK");
}
