//! Profilers that took no hold.

use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use rocpmc_double::Gpu;
use serde_json::json;

use crate::gpu_users::ROCPROFV3;
use crate::sampling_support::mi300x;
use crate::support::{Ran, Running, Sandbox, wait_until};

/// The watcher fails on any value that the profiler has disturbed.
#[test]
fn a_profiler_that_starts_100_times_at_random_moments_leads_to_no_wrong_value() {
    let on_one_host = |seed: u64| {
        let sandbox = Sandbox::sampling(&mi300x(1));
        let _daemon = sandbox.serve("");
        let mut random = fastrand::Rng::with_seed(seed);
        // Each new watcher renews the budget of restarts, which would otherwise make this take minutes.
        for _ in 0..5 {
            let watcher = sandbox.watch("SQ_WAVES");
            for pid in 100..104 {
                watcher.until("there is a value", |sample| sample["values"][0]["value"].is_number());
                thread::sleep(Duration::from_micros(random.u64(..100_000)));
                sandbox.start_profiler(pid, 0);
                watcher.until_status(0, "SQ_WAVES", "HELD", &format!("pid {pid}"));
                wait_until("the lock is free", || sandbox.machine().lock_is_free(0).unwrap());
                sandbox.end_profiler(pid, 0);
            }
        }
    };
    thread::scope(|scope| {
        for seed in 0..5 {
            scope.spawn(move || on_one_host(seed));
        }
    });
}

#[test]
fn only_a_tools_library_counts_and_only_on_the_card_with_its_queue() {
    let sandbox = Sandbox::sampling(&mi300x(1).partitioned_gpus(Gpu::mi300x(), 1));
    let _daemon = sandbox.serve("");
    sandbox.map_libraries(77, &["librocprofiler-sdk.so.1"]);
    sandbox.add_queue(77, 1, 5);
    let mut watcher = sandbox.watch("TCC_HIT --device 0,1");
    watcher.rates.clear();
    let until_counting = |gpu: u32| {
        watcher.until("it counts", |sample| sample["agent"] == gpu && sample["values"][0]["value"].is_number())
    };
    until_counting(1);

    // A profiler can attach to a program that is running.
    sandbox.map_libraries(77, &["librocprofiler-sdk.so.1", "librocprofiler-compute-tool.so (deleted)"]);
    watcher.until_status(1, "TCC_HIT", "HELD", "took no hold");
    until_counting(0);
    let devices: Vec<u32> = (1..=8).collect();
    assert_eq!(
        sandbox.json("status")["profilers"],
        json!([{"devices": devices, "uid": 1234, "pid": 77, "name": "gemm"}])
    );
    sandbox.run("status").prints("Profilers that took no hold").prints("gemm");
    assert_eq!(sandbox.workers(), [[0], [1]]);

    // The driver may list a process for a while after it has ended.
    std::fs::remove_dir_all(sandbox.path("host/proc/77")).unwrap();
    until_counting(1);
}

#[test]
fn no_worker_starts_beside_a_profiler_even_without_a_daemon() {
    let sandbox = Sandbox::sampling(&mi300x(1));
    sandbox.start_profiler(77, 0);
    let watcher = sandbox.watch("SQ_WAVES");
    watcher.until_status(0, "SQ_WAVES", "HELD", "pid 77");
    assert!(sandbox.workers().is_empty());
    sandbox.end_profiler(77, 0);
    watcher.until_right(0, "SQ_WAVES");
}

#[test]
fn a_process_whose_maps_never_come_costs_only_its_own_gpu_its_values() {
    let sandbox = Sandbox::sampling(&mi300x(2));
    sandbox.map_libraries(77, &[ROCPROFV3]);
    std::fs::remove_file(sandbox.path("host/proc/77/maps")).unwrap();
    Ran::of(Command::new("mkfifo").arg(sandbox.path("host/proc/77/maps"))).succeeds();
    sandbox.add_queue(77, 0, 0);
    sandbox.machine().start_quiet_rival(0).unwrap();
    let watcher = sandbox.watch("SQ_WAVES");
    watcher.until_status(0, "SQ_WAVES", "NOT_SCHEDULED", "could not be checked");
    watcher.until_right(1, "SQ_WAVES");
}

#[test]
fn a_real_process_is_found_by_what_the_kernel_says_of_it() {
    let sandbox = Sandbox::sampling(&mi300x(1));
    let _daemon = sandbox.serve("");
    let (source, library) = (sandbox.write("tool.c", "void tool(void) {}"), sandbox.path(ROCPROFV3));
    Ran::of(Command::new("cc").args(["-shared", "-fPIC", "-o"]).arg(&library).arg(source)).succeeds();
    let watcher = sandbox.watch("SQ_WAVES");
    let profiler = Running::start(Command::new("cat").env("LD_PRELOAD", library).stdin(Stdio::piped()));
    let pid = profiler.0.id();
    std::os::unix::fs::symlink(format!("/proc/{pid}"), sandbox.path(&format!("host/proc/{pid}"))).unwrap();
    sandbox.add_queue(pid, 0, 0);
    watcher.until_status(0, "SQ_WAVES", "HELD", &format!("pid {pid}"));
    assert_eq!(sandbox.json("status")["profilers"][0]["name"], "cat");
    drop(profiler);
    watcher.until_right(0, "SQ_WAVES");
}

#[test]
fn a_daemon_that_cannot_see_profilers_has_a_problem() {
    let sandbox = Sandbox::sampling(&mi300x(1));
    let _daemon = sandbox.serve("");
    assert_eq!(sandbox.json("status")["problems"], json!([]));
    std::fs::remove_file(sandbox.path("host/proc/1/maps")).unwrap();
    sandbox.run("status").prints("Problem: profilers that take no hold cannot be seen").prints("CAP_SYS_PTRACE");
    sandbox.write("host/proc/2/stat", "2 (sh) S 1");
    sandbox.run("status").prints("PID namespace");
}

#[test]
fn a_worker_cannot_trace_other_processes() {
    const CAP_SYS_PTRACE: u64 = 1 << 19;
    let sandbox = Sandbox::sampling(&mi300x(1));
    let _daemon = sandbox.serve("");
    let watcher = sandbox.watch("SQ_WAVES");
    watcher.until_right(0, "SQ_WAVES");
    let status = std::fs::read_to_string(format!("/proc/{}/status", sandbox.json("status")["worker"]["pid"])).unwrap();
    let permitted = status.lines().find_map(|line| line.strip_prefix("CapPrm:\t")).unwrap();
    assert_eq!(u64::from_str_radix(permitted, 16).unwrap() & CAP_SYS_PTRACE, 0);
}
