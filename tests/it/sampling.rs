//! Sampling through the test double, and through its faults. No wrong value may be published, and sampling must
//! resume by itself.

use std::collections::HashSet;
use std::process::Command;

use rocpmc_double::{Call, DEFAULT_RATE, Fault, Gpu, Install, Release, When};
use rustix::process::{Pid, Signal, kill_process};

use crate::sampling_support::{mi300x, value};
use crate::support::{Ran, Sandbox, definitions, wait_until};

const BOTH: &str = "GRBM_COUNT SQ_WAVES";
const START: &str = "rocprofiler_start_context";
const SAMPLE: &str = "rocprofiler_sample_device_counting_service";
/// Nine SQ counters, of which the last is in another pass than SQ_WAVES.
const TWO_PASSES: &str = "SQ_WAVES SQ_CYCLES SQ_BUSY_CYCLES SQ_INSTS_VALU SQ_INSTS_SALU SQ_INSTS_SMEM SQ_INSTS_LDS SQ_INSTS_FLAT SQ_WAVE_CYCLES";

/// Every call that a sampling worker makes and that can go wrong.
const CALLS: [&str; 14] = [
    "dlopen",
    "rocprofiler_load_counter_definition",
    "rocprofiler_query_available_agents",
    "rocprofiler_iterate_agent_supported_counters",
    "rocprofiler_query_counter_info",
    "rocprofiler_force_configure",
    "rocprofiler_create_context",
    "rocprofiler_configure_device_counting_service",
    "hsa_init",
    "rocprofiler_iterate_counter_dimensions",
    "rocprofiler_create_counter_config",
    START,
    SAMPLE,
    "rocprofiler_stop_context",
];

fn survives_in_each_call(fault: Fault, reason: &str) {
    let try_call = |call: &str| {
        let sandbox = Sandbox::sampling(&mi300x(1));
        let _daemon = sandbox.serve("--sdk-timeout 3s");
        wait_until("the GPUs are listed", || sandbox.run("agents").code == Some(0));
        sandbox.install(&mi300x(1).fault_when(call, When::default().first_processes(1), fault));
        let watcher = sandbox.watch("GRBM_COUNT SQ_WAVES SQ_INST_LEVEL_LDS_ACCUM");
        watcher.until_status(0, "SQ_WAVES", "FAILED", reason);
        watcher.until_right(0, "SQ_WAVES");
    };
    std::thread::scope(|scope| {
        for calls in CALLS.chunks(4) {
            scope.spawn(|| calls.iter().copied().for_each(try_call));
        }
    });
}

#[test]
fn an_abort_in_any_call_is_a_gap() {
    survives_in_each_call(Fault::Abort, "injected abort");
}

#[test]
fn a_hang_in_any_call_is_a_gap() {
    survives_in_each_call(Fault::Hang, "hung");
}

#[test]
fn zero_records_and_failed_starts_are_failures_and_not_zeros() {
    for (call, fault, reason) in
        [(SAMPLE, Fault::NoRecords, "without any records"), (START, Fault::FailedStartStaysActive(34), "status 34")]
    {
        let sandbox = Sandbox::sampling(&mi300x(1).fault_when(call, When::default().nth(1), fault));
        let watcher = sandbox.watch(BOTH);
        watcher.until_status(0, "GRBM_COUNT", "FAILED", reason);
        watcher.until_right(0, "GRBM_COUNT");
        assert_eq!(sandbox.workers().len(), 1);
    }
}

#[test]
fn no_gpu_is_touched_until_it_is_asked_for() {
    let sandbox = Sandbox::sampling(&mi300x(3));
    let _daemon = sandbox.serve("");
    sandbox.run("plan --set roofline").succeeds();
    assert!(sandbox.workers().is_empty() && sandbox.json("status").get("worker").is_none());

    let watcher = sandbox.watch(&format!("{TWO_PASSES} --device 1"));
    (0..5).for_each(|_| drop(watcher.until_right(1, "SQ_WAVES")));
    assert_eq!(sandbox.workers(), [[1]]);
    assert_eq!([0, 1, 2].map(|card| sandbox.machine().lock_is_free(card).unwrap()), [true, false, true]);
    let worker = sandbox.json("status")["worker"]["pid"].clone();
    let configs = sandbox
        .machine()
        .calls()
        .unwrap()
        .into_iter()
        .filter(|call| matches!(call, Call::Config { pid, .. } if worker == *pid));
    assert_eq!(configs.count(), 2, "each pass's config is made once");

    drop(watcher);
    wait_until("the lock is free", || sandbox.machine().lock_is_free(1).unwrap());
    wait_until("the worker is gone", || sandbox.json("status").get("worker").is_none());
}

#[test]
fn definitions_that_the_sdk_lacks_are_loaded_on_every_release() {
    let old_shape = "SQ_LEVEL_WAVES: {description: '', architectures: {gfx942: {block: SQ, event: 5}}}\nGRBM_COUNT: {description: '', architectures: {gfx942: {block: GRBM, event: 0}}}";
    for (release, file) in [
        (Release::Rocm64, old_shape.into()),
        (Release::Rocm70, definitions(&["gfx942"])),
        (Release::Rocm714, definitions(&["gfx942"])),
    ] {
        let sandbox = Sandbox::sampling(
            &Install::new(file).release(release).gpu(Gpu::mi300x()).rate("SQ_LEVEL_WAVES_ACCUM", 7e6),
        );
        let mut watcher = sandbox.watch("SQ_LEVEL_WAVES_ACCUM SQ_LEVEL_WAVES");
        watcher.rates = vec![("SQ_LEVEL_WAVES_ACCUM", 32.0 * 7e6), ("SQ_LEVEL_WAVES", 32.0 * DEFAULT_RATE)];
        watcher.until_right(0, "SQ_LEVEL_WAVES_ACCUM");
        watcher.until_right(0, "SQ_LEVEL_WAVES");
    }
}

#[test]
fn without_the_capability_shader_values_are_withheld() {
    let sandbox = Sandbox::sampling(&mi300x(1).without_capability());
    sandbox.set_capable(false);
    let watcher = sandbox.watch(BOTH);
    watcher.until_status(0, "SQ_WAVES", "FAILED", "CAP_PERFMON");
    watcher.until_right(0, "GRBM_COUNT");
}

#[test]
fn a_gpu_whose_lock_a_profiler_has_is_left_alone_until_it_ends() {
    for release in [Release::Rocm70, Release::Rocm721] {
        let sandbox = Sandbox::sampling(&mi300x(2).release(release));
        let profiler = sandbox.machine().take_lock(0).unwrap().unwrap();
        let watcher = sandbox.watch(BOTH);
        watcher.until_status(0, "GRBM_COUNT", "HELD", "another profiler");
        watcher.until_right(1, "SQ_WAVES");
        let sampler = |call: &Call| if let Call::HsaInit { pid, .. } = call { Some(*pid) } else { None };
        let calls = sandbox.machine().calls().unwrap();
        let samplers: HashSet<u32> = calls.iter().filter_map(sampler).collect();
        assert!(!calls.iter().any(|call| matches!(call, Call::Config { pid, gpu: 0, .. } if samplers.contains(pid))));
        drop(profiler);
        watcher.until_right(0, "SQ_WAVES");
    }
}

#[test]
fn a_lock_that_is_lost_between_two_workers_is_noticed() {
    let sandbox = Sandbox::sampling(&mi300x(1));
    let _daemon = sandbox.serve("");
    let watcher = sandbox.watch(BOTH);
    watcher.until_right(0, "SQ_WAVES");
    let mut profiler = None;
    wait_until("a profiler gets in", || {
        let worker = sandbox.json("status")["worker"]["pid"].as_i64().and_then(|pid| Pid::from_raw(pid as i32));
        worker.into_iter().for_each(|worker| kill_process(worker, Signal::KILL).unwrap_or_default());
        std::thread::sleep(std::time::Duration::from_millis(20));
        profiler = sandbox.machine().take_lock(0).unwrap();
        profiler.is_some()
    });
    watcher.until_status(0, "SQ_WAVES", "HELD", "another profiler");
    drop(profiler);
    watcher.until_right(0, "SQ_WAVES");
}

#[test]
fn rdna_values_are_withheld_while_the_power_state_is_not_stable() {
    let level = "host/sys/class/drm/renderD128/device/power_dpm_force_performance_level";
    let install = Install::new(definitions(&["gfx1100"])).gpu(Gpu::rx7900xtx());
    let sandbox = Sandbox::sampling(&install.clone().unstable_power_state());
    sandbox.write(level, "auto\n");
    let mut watcher = sandbox.watch(BOTH);
    let hertz = f64::from(Gpu::rx7900xtx().max_engine_clk_fcompute) * 1e6;
    watcher.rates = vec![("GRBM_COUNT", hertz), ("SQ_WAVES", 48.0 * DEFAULT_RATE)];
    watcher.until_status(0, "SQ_WAVES", "FAILED", "amd-smi set -g 0 -l stable_std");
    watcher.until_right(0, "GRBM_COUNT");
    assert_eq!(sandbox.read(level), "auto\n");

    let rates = std::mem::take(&mut watcher.rates);
    drop(watcher);
    sandbox.install(&install);
    sandbox.write(level, "profile_standard\n");
    let mut watcher = sandbox.watch(BOTH);
    watcher.rates = rates;
    watcher.until_right(0, "SQ_WAVES");
}

#[test]
fn a_saturated_register_spoils_only_the_values_that_read_it() {
    let sandbox =
        Sandbox::sampling(&Install::new(definitions(&["gfx1201"])).gpu(Gpu::rx9070xt()).rate("SQ_BUSY_CYCLES", 1e15));
    sandbox.write("host/sys/class/drm/renderD128/device/power_dpm_force_performance_level", "profile_peak");
    let mut watcher = sandbox.watch("SQ_BUSY_CYCLES SQ_WAVES TA_TA_BUSY");
    // TA gives four records for each of its sixteen ids, and all of them count.
    watcher.rates = vec![("SQ_WAVES", 32.0 * DEFAULT_RATE), ("TA_TA_BUSY", 64.0 * DEFAULT_RATE)];
    watcher.until_status(0, "SQ_BUSY_CYCLES", "SATURATED", "SQ_BUSY_CYCLES");
    watcher.until_right(0, "SQ_WAVES");
    watcher.until_right(0, "TA_TA_BUSY");
}

#[test]
fn a_pass_that_keeps_crashing_is_set_aside_while_the_others_go_on() {
    let sandbox =
        Sandbox::sampling(&mi300x(2).fault_when(SAMPLE, When::default().gpu(1).counter("TCC_EA0_WRREQ"), Fault::Abort));
    let watcher = sandbox.watch("FETCH_SIZE WRITE_SIZE");
    let is_isolated = |sample: &serde_json::Value| {
        value(sample, "FETCH_SIZE").get("value").is_some() && value(sample, "WRITE_SIZE")["status"] == "STATUS_FAILED"
    };
    watcher.until("GPU 1 has only its good pass", |sample| sample["agent"] == 1 && is_isolated(sample));
    watcher.until("GPU 0 has both", |sample| {
        sample["agent"] == 0
            && ["FETCH_SIZE", "WRITE_SIZE"].iter().all(|name| value(sample, name).get("value").is_some())
    });
    sandbox.install(&mi300x(2));
    watcher.until("the pass is tried again", |sample| {
        sample["agent"] == 1 && value(sample, "WRITE_SIZE").get("value").is_some()
    });
}

#[test]
fn a_card_whose_worker_cannot_start_restarts_no_other() {
    let call = "rocprofiler_configure_device_counting_service";
    let sandbox = Sandbox::sampling(&mi300x(3).fault_when(call, When::default().gpu(1), Fault::Abort));
    let watcher = sandbox.watch(BOTH);
    watcher.until_right(0, "SQ_WAVES");
    watcher.until_right(2, "SQ_WAVES");
    watcher.until_status(1, "SQ_WAVES", "FAILED", "injected abort");
    assert_eq!(Vec::from_iter(sandbox.workers().into_iter().filter(|gpus| gpus != &[1])), [[0], [2]]);
}

#[test]
fn a_worker_that_grows_is_replaced_and_can_leave_no_core_file() {
    let sandbox = Sandbox::sampling(&mi300x(1).fault("rocprofiler_stop_context", Fault::Leak(8 << 20)));
    sandbox.write("rocpmc.toml", "max_worker_mib = 100");
    let _daemon = sandbox.serve("");
    let watcher = sandbox.watch(BOTH);
    watcher.until_status(0, "SQ_WAVES", "FAILED", "past max_worker_mib");
    watcher.until("sampling resumes", |sample| value(sample, "SQ_WAVES")["value"].is_number());
    wait_until("a worker's limits can be read", || {
        let limits = std::fs::read_to_string(format!("/proc/{}/limits", sandbox.json("status")["worker"]["pid"]))
            .unwrap_or_default();
        limits.lines().any(|line| line.split_whitespace().eq("Max core file size 0 0 bytes".split(' ')))
    });
}

#[test]
fn one_partition_is_sampled_without_its_siblings() {
    let sandbox = Sandbox::sampling(&Install::new(definitions(&["gfx942"])).partitioned_gpus(Gpu::mi300x(), 2));
    let mut watcher = sandbox.watch("SQ_WAVES --device 3,9");
    watcher.rates = vec![("SQ_WAVES", 4.0 * DEFAULT_RATE)];
    watcher.until_right(9, "SQ_WAVES");
    assert_eq!(sandbox.workers(), [[3], [9]]);
}

#[test]
fn a_partition_without_the_lock_lacks_shader_counts_only_while_it_has_an_older_queue() {
    let sandbox = Sandbox::sampling(&Install::new(definitions(&["gfx942"])).partitioned_gpus(Gpu::mi300x(), 1));
    for partition in [0, 1] {
        sandbox.add_queue(4_000_000 + partition, 0, partition);
    }
    let mut watcher = sandbox.watch("SQ_WAVES --device 0,1,2");
    watcher.rates = vec![("SQ_WAVES", 4.0 * DEFAULT_RATE)];
    watcher.until_status(1, "SQ_WAVES", "FAILED", "already running");
    watcher.until_right(0, "SQ_WAVES");
    watcher.until_right(2, "SQ_WAVES");

    sandbox.add_queue(4_000_002, 0, 1);
    sandbox.remove_queues(4_000_001);
    watcher.until_right(1, "SQ_WAVES");
}

#[test]
fn a_gpu_that_cannot_be_opened_does_not_shift_those_after_it() {
    let install = mi300x(0).release(Release::Rocm714).gpu(Gpu::mi300x().with_unreadable_render_node());
    let sandbox = Sandbox::sampling(&install.partitioned_gpus(Gpu::mi300x(), 1));
    let mut watcher = sandbox.watch("SQ_WAVES --device 3");
    watcher.rates = vec![("SQ_WAVES", 4.0 * DEFAULT_RATE)];
    watcher.until_right(3, "SQ_WAVES");
    assert_eq!(sandbox.workers(), [[3]]);
}

#[test]
fn an_sdk_that_would_confuse_the_gpus_after_such_a_one_samples_only_those_before_it() {
    let sandbox = Sandbox::sampling(&mi300x(1).gpu(Gpu::mi300x().with_unreadable_render_node()).gpu(Gpu::mi300x()));
    let watcher = sandbox.watch("SQ_WAVES --device 0,2");
    watcher.until_status(2, "SQ_WAVES", "FAILED", "would take another GPU for /dev/dri/renderD130");
    watcher.until_right(0, "SQ_WAVES");
}

#[test]
fn an_accumulator_that_the_release_defines_is_not_defined_again() {
    let counters = [
        ("SQ_LEVEL_WAVES", "block: SQ, event: 5"),
        ("SQ_LEVEL_WAVES_ACCUM", "expression: 'accumulate(SQ_LEVEL_WAVES,HIGH_RES)'"),
    ];
    let install = Install::new(crate::plans::definition_file("gfx942", &counters)).release(Release::Rocm102);
    let sandbox = Sandbox::sampling(&install.gpu(Gpu::mi300x()).rate("SQ_LEVEL_WAVES_ACCUM", 7e6));
    let mut watcher = sandbox.watch("SQ_LEVEL_WAVES_ACCUM");
    watcher.rates = vec![("SQ_LEVEL_WAVES_ACCUM", 32.0 * 7e6)];
    watcher.until_right(0, "SQ_LEVEL_WAVES_ACCUM");
}

#[test]
fn a_device_lock_that_the_driver_lacks_or_the_sdk_misses_is_noticed() {
    let sandbox = Sandbox::sampling(&mi300x(1));
    let (source, library) =
        (sandbox.write("driver.c", include_str!("../stand_in/driver.c")), sandbox.path("driver.so"));
    Ran::of(Command::new("cc").args(["-shared", "-fPIC", "-o"]).arg(&library).arg(source)).succeeds();
    let _daemon = sandbox.serve_with("", &[("LD_PRELOAD", &library)]);
    let watch_with = |driver: &str| {
        wait_until("the last worker is gone", || sandbox.json("status").get("worker").is_none());
        sandbox.write("host/dev/kfd", driver);
        sandbox.watch(BOTH)
    };
    let old_mainline = watch_with("18 ff 0");
    old_mainline.until_status(0, "SQ_WAVES", "FAILED", "has no device lock");
    old_mainline.until_right(0, "GRBM_COUNT");
    drop(old_mainline);
    let (busy, already) = (16, 114);
    for with_lock in ["18 86 0".into(), "23 28 0".into(), format!("23 28 {already}")] {
        watch_with(&with_lock).until_right(0, "SQ_WAVES");
    }
    watch_with(&format!("23 28 {busy}")).until_status(0, "SQ_WAVES", "HELD", "another profiler");
}

#[test]
fn the_real_runtimes_queues_are_no_growth_and_its_handler_thread_sleeps_between_calls() {
    let sandbox = Sandbox::sampling(&mi300x(1).real_runtime());
    sandbox.write("rocpmc.toml", "max_worker_mib = 100");
    let _daemon = sandbox.serve("");
    let watcher = sandbox.watch("SQ_WAVES");
    (0..5).for_each(|_| drop(watcher.until_right(0, "SQ_WAVES")));
    let status = sandbox.json("status");
    assert!(status["worker"]["resident_bytes"].as_f64() > Some(354.0 * 1048576.0), "{status}");
    assert_eq!(status["worker_starts"], 1);
    // A thread that spins is always runnable, however busy the machine is.
    wait_until("all of the worker's threads sleep", || {
        let mut threads = std::fs::read_dir(format!("/proc/{}/task", status["worker"]["pid"])).unwrap();
        threads.all(|thread| std::fs::read_to_string(thread.unwrap().path().join("stat")).unwrap().contains(") S "))
    });
}
