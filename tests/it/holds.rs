//! Lending GPUs to a profiler.

use std::process::{Command, Stdio};

use rocpmc_double::{Fault, Gpu, Install, Release, When};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::sampling_support::mi300x;
use crate::support::{ROCPMC, Ran, Running, Sandbox, definitions, wait_until};

/// A hold whose command has started, and lasts until the result is dropped.
pub fn hold(sandbox: &Sandbox, options: &str) -> Running {
    started(sandbox, sandbox.command(&format!("hold {options} -- {LASTING}")))
}

pub const LASTING: &str = "sh -c 'touch started; exec cat'";

/// Starts a command that ends in [`LASTING`].
pub fn started(sandbox: &Sandbox, mut command: Command) -> Running {
    std::fs::remove_file(sandbox.path("started")).ok();
    let held = Running::start(command.stdin(Stdio::piped()));
    wait_until("the command starts", || sandbox.path("started").exists());
    held
}

#[test]
fn a_second_process_gets_the_lock_during_a_hold_under_both_lock_lifetimes() {
    for release in [Release::Rocm70, Release::Rocm721] {
        let sandbox = Sandbox::sampling(&mi300x(2).release(release));
        let _daemon = sandbox.serve("");
        let watcher = sandbox.watch("GRBM_COUNT SQ_WAVES");
        watcher.until_right(0, "SQ_WAVES");
        assert!(!sandbox.machine().lock_is_free(0).unwrap());

        let held = hold(&sandbox, "--device 0");
        let profiler = sandbox.machine().take_lock(0).unwrap().expect("the lock is free once the command starts");
        watcher.until_right(1, "SQ_WAVES");
        watcher.until_status(0, "SQ_WAVES", "HELD", "held for a profiler");
        assert_eq!(sandbox.workers(), [[0], [1]]);
        let status = sandbox.json("status");
        assert_eq!((&status["holds"][0]["pid"], &status["holds"][0]["devices"]), (&json!(held.0.id()), &json!([0])));

        // It is not reaped, and a zombie holds nothing.
        drop(profiler);
        held.signal(Signal::KILL);
        watcher.until_right(0, "SQ_WAVES");
        assert_eq!(sandbox.json("status")["holds"], json!([]));
        assert!(sandbox.read("daemon.log").contains("hold taken"));
    }
}

#[test]
fn a_hold_outlasts_the_daemon() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("--mock mi300x:2");
    let held = hold(&sandbox, "--device 1");
    drop(daemon);
    let _daemon = sandbox.serve("--mock mi300x:2");
    let mut watcher = sandbox.watch("GRBM_COUNT --device 1");
    watcher.rates = vec![("GRBM_COUNT", 8.0 * 2.1e9)];
    assert_eq!(watcher.until_status(1, "GRBM_COUNT", "HELD", "")["sequence"], 1);
    drop(held);
    watcher.until_right(1, "GRBM_COUNT");
}

#[test]
fn a_hold_covers_all_partitions_of_its_gpu() {
    let sandbox = Sandbox::sampling(&Install::new(definitions(&["gfx942"])).partitioned_gpus(Gpu::mi300x(), 2));
    let _daemon = sandbox.serve("");
    let _held = hold(&sandbox, "--device 2");
    assert_eq!(sandbox.json("status")["holds"][0]["devices"], json!([0, 1, 2, 3, 4, 5, 6, 7]));
    sandbox.watch("TCC_HIT --device 7,8").until_status(7, "TCC_HIT", "HELD", "");
    assert_eq!(sandbox.workers(), [[8]]);
}

#[test]
fn a_hold_is_its_command() {
    let sandbox = Sandbox::new();
    let _daemon = sandbox.serve("--mock mi300x");
    sandbox.run("hold -- sh -c 'echo \"$0\"; exit 9' 'a b;$c'").exits(9).prints("a b;$c");
    assert_eq!(sandbox.json("watch -n 1 --interval 50ms")["gap"], "");
    sandbox.run("hold -- ./missing").exits(127);
    sandbox.run("hold --device 5 -- touch ran").exits(2).tells("there is no GPU 5");
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn without_a_daemon_samplers_and_holds_honour_the_lock_file() {
    let sandbox = Sandbox::sampling(&mi300x(2));
    let first = sandbox.watch("SQ_WAVES --device 0");
    first.until_right(0, "SQ_WAVES");
    sandbox.run("hold --device 0 -- touch ran").exits(3).tells("another rocpmc is sampling");
    let held = hold(&sandbox, "--device 1");
    let second = sandbox.watch("SQ_WAVES");
    [0, 1].into_iter().for_each(|gpu| drop(second.until_status(gpu, "SQ_WAVES", "HELD", "another rocpmc process")));
    assert!(sandbox.workers() == [[0]] && !sandbox.path("ran").exists());
    drop((first, held));
    [0, 1].into_iter().for_each(|gpu| drop(second.until_right(gpu, "SQ_WAVES")));
}

#[test]
fn locking_the_file_takes_no_gpu_from_a_daemon_and_blocks_no_hold() {
    let sandbox = Sandbox::sampling(&mi300x(1));
    let _daemon = sandbox.serve("");
    let address = sandbox.json("agents")["agents"][0]["pci_address"].take();
    let file = sandbox.write(&format!("rocpmc-{}.lock", rocpmc_core::catalog::card_of(address.as_str().unwrap())), "");
    let file = std::fs::File::open(file).unwrap();
    file.try_lock().unwrap();
    sandbox.watch("SQ_WAVES").until_right(0, "SQ_WAVES");
    sandbox.run("hold -- true").succeeds();
}

#[test]
fn a_daemon_leaves_alone_a_hold_from_before_its_start() {
    let sandbox = Sandbox::sampling(&mi300x(1));
    let held = hold(&sandbox, "");
    let _daemon = sandbox.serve("");
    let watcher = sandbox.watch("SQ_WAVES");
    watcher.until_status(0, "SQ_WAVES", "HELD", "held for a profiler");
    assert_eq!(sandbox.json("status")["holds"][0]["pid"], held.0.id());
    drop(held);
    watcher.until_right(0, "SQ_WAVES");
}

#[test]
fn a_hold_that_cannot_list_the_gpus_starts_nothing() {
    let sandbox = Sandbox::sampling(&mi300x(1).fault("rocprofiler_query_available_agents", Fault::Abort));
    sandbox.run("hold -- touch ran").exits(3).tells("injected abort");
    assert!(!sandbox.path("ran").exists());
}

/// The GPUs that a hold with no `--device` takes, in these surroundings.
fn held_with(sandbox: &Sandbox, variables: &[(&str, &str)]) -> Value {
    let mut command = sandbox.command(&format!("hold -- {ROCPMC} status --format json"));
    Ran::of(command.envs(variables.iter().copied())).succeeds().json()["holds"][0]["devices"].take()
}

#[test]
fn a_hold_takes_the_gpus_that_its_command_can_use() {
    let sandbox = Sandbox::sampling(&mi300x(4));
    let _daemon = sandbox.serve("");
    let (hsa, hip, cuda) = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES");
    let uuid = sandbox.json("agents")["agents"][2]["uuid"].take();
    assert_eq!(held_with(&sandbox, &[]), json!([0, 1, 2, 3]));
    assert_eq!(held_with(&sandbox, &[(hsa, &format!("0, {},9,1", uuid.as_str().unwrap()))]), json!([0, 2]));
    assert_eq!(held_with(&sandbox, &[(hsa, "3,1"), (hip, "0"), (cuda, "1")]), json!([3]));
    assert_eq!(held_with(&sandbox, &[(hsa, "3"), (cuda, "3")]), json!([3]));
    Ran::of(sandbox.command("hold -- touch ran").env(hsa, "")).exits(2).tells("leaves the command no GPU");
    assert!(!sandbox.path("ran").exists());

    // In a job's cgroup the runtime counts only the GPUs that it can open.
    sandbox.write("host/dev/dri/renderD130", "");
    sandbox.write("host/dev/dri/renderD131", "");
    assert_eq!(held_with(&sandbox, &[]), json!([2, 3]));
    assert_eq!(held_with(&sandbox, &[(hsa, "0")]), json!([2]));
}

#[test]
fn a_hold_can_be_released_and_a_restart_does_not_bring_it_back() {
    let sandbox = Sandbox::sampling(&mi300x(1));
    let daemon = sandbox.serve("");
    let held = hold(&sandbox, "");
    let release = format!("hold --release {}", held.0.id());
    sandbox.run(&release).succeeds().prints("no longer holds GPU 0");
    sandbox.watch("SQ_WAVES").until_right(0, "SQ_WAVES");
    drop(daemon);
    let _daemon = sandbox.serve("");
    sandbox.watch("SQ_WAVES").until_right(0, "SQ_WAVES");
    sandbox.run(&release).exits(2).tells("has no hold");
}

#[tokio::test]
async fn a_client_releases_its_own_hold() {
    let sandbox = Sandbox::new();
    let _daemon = sandbox.serve("--mock mi300x:2");
    let mut client = rocpmc::api::v1::collector_client::CollectorClient::new(sandbox.channel().await);
    let _anothers = hold(&sandbox, "--device 1");
    client.hold(rocpmc::api::v1::HoldRequest::default()).await.unwrap();
    let released = client.release_hold(rocpmc::api::v1::ReleaseHoldRequest::default()).await.unwrap().into_inner();
    assert_eq!((released.holds.len(), &released.holds[0].devices[..]), (1, &[0, 1][..]));
    assert_eq!(sandbox.json("status")["holds"].as_array().unwrap().len(), 1);
}

#[test]
fn a_hold_ends_at_its_longest_age() {
    let sandbox = Sandbox::sampling(&mi300x(1));
    sandbox.write("rocpmc.toml", "[holds]\nmax_age = '500ms'");
    let _daemon = sandbox.serve("");
    let held = hold(&sandbox, "");
    sandbox.watch("SQ_WAVES").until_right(0, "SQ_WAVES");
    assert!(sandbox.read("daemon.log").contains(&format!("pid={} gpus=0000:10:00: it is older", held.0.id())));
}

/// A hold whose command leaves a child behind, whose pid is returned. Both last until their input is closed.
fn hold_with_child(sandbox: &Sandbox) -> (Running, u32) {
    let script = "exec 3<&0; cat <&3 & echo $! >child; touch started; exec cat";
    let held = started(sandbox, sandbox.command(&format!("hold -- sh -c '{script}'")));
    (held, sandbox.read("child").trim().parse().unwrap())
}

#[test]
fn a_stray_child_of_a_finished_hold_blocks_no_daemon_and_is_named_without_one() {
    let sandbox = Sandbox::sampling(&mi300x(1));
    let daemon = sandbox.serve("");
    let (held, child) = hold_with_child(&sandbox);
    held.signal(Signal::KILL);
    sandbox.watch("SQ_WAVES").until_right(0, "SQ_WAVES");
    drop(daemon);
    sandbox.watch("SQ_WAVES").until_status(0, "SQ_WAVES", "HELD", &format!("pid {child}"));
    let _daemon = sandbox.serve("");
    sandbox.watch("SQ_WAVES").until_right(0, "SQ_WAVES");
}

#[test]
fn a_child_that_uses_the_gpu_inherits_the_hold() {
    let sandbox = Sandbox::sampling(&mi300x(1));
    let _daemon = sandbox.serve("");
    let (held, child) = hold_with_child(&sandbox);
    sandbox.add_queue(child, 0, 0);
    held.signal(Signal::KILL);
    wait_until("the child has the hold", || sandbox.json("status")["holds"][0]["pid"] == child);
    drop(held);
    sandbox.watch("SQ_WAVES").until_right(0, "SQ_WAVES");
}

/// Had the hold waited for the worker's deadline, that would have been counted as a failure.
#[test]
fn a_hold_does_not_wait_out_a_hung_worker() {
    let hang = mi300x(1).fault_when("rocprofiler_sample_device_counting_service", When::default().nth(3), Fault::Hang);
    for holding in ["hold -- true", "job start 1 --gpu /dev/dri/renderD128 --owner 1 --hold"] {
        let sandbox = Sandbox::sampling(&hang);
        let _daemon = sandbox.serve_with("", &[("ROCPMC_LOG", "debug".as_ref())]);
        let watcher = sandbox.watch("SQ_WAVES");
        wait_until("the worker hangs", || sandbox.read("daemon.log").contains("injected hang"));
        sandbox.run(holding).succeeds();
        drop(watcher);
        assert_eq!(sandbox.json("status")["worker_failures"], 0);
    }
}

#[test]
fn a_hold_that_cannot_reach_the_daemon_says_so() {
    let sandbox = Sandbox::sampling(&mi300x(2));
    sandbox.write("host/proc/77/comm", "rocpmc-worker\n");
    sandbox.add_queue(77, 1, 0);
    sandbox.run("hold --device 0 -- true").succeeds().tells("no daemon listens").tells("mount the host's /run/rocpmc");
    sandbox.run("hold --device 1 -- touch ran").exits(3).tells("its worker is pid 77");
    assert!(!sandbox.path("ran").exists());
}
